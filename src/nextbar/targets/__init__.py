"""What can be forecast: the labels, networks, baselines, loss and table of each target."""
