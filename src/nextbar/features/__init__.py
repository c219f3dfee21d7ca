"""Prices to causal inputs and dated labels. Nothing here is fitted."""
