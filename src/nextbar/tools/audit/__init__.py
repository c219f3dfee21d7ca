"""The look-ahead test, on a user's own prices, settings and features."""
