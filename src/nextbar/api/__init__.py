"""What users hold: the forecaster, the backtest and their results."""
