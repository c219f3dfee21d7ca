"""What trading on past forecasts would have made."""
