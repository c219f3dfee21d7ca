"""Forecast the S&P 500 a month ahead, ask about risk, and write the report."""

from arch.data import sp500

import nextbar

prices = sp500.load().assign(Symbol="S&P 500")  # or the path of a price file
model = nextbar.Forecaster(horizon=21).fit(prices)
forecast = model.predict()

print(forecast)
print(forecast.risk(above=2600)[["time", "var_95", "above_2600"]].tail(1))
print(model.evidence.verdict)
forecast.report("out/sp500.html", above=2600)
