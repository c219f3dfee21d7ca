"""Tables to terminal text, plots, pages and files."""
