"""Train variants of the settings on the same folds, and say which is better."""
