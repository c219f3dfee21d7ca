"""From prices to forecasts: plan the folds, build features, fit, forecast, combine and calibrate."""
