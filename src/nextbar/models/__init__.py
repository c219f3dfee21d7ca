"""What is fitted on a fold: networks and baselines."""
