"""Judging forecasts: scores, significance and the verdict."""
