"""The walk-forward."""
