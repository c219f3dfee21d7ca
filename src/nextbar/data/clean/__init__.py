"""Repairs, each from a bar and earlier ones."""
