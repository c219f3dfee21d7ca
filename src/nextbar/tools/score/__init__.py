"""Judge anyone's forecasts as a backtest is judged."""
