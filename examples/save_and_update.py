"""Train once and save the model, then forecast from newer prices without training again."""

from arch.data import nasdaq

import nextbar

prices = nasdaq.load().assign(Symbol="NASDAQ")
model = nextbar.Forecaster(horizon=5).fit(prices, until="2018-06-29")
print(model.evidence.verdict)
model.save("out/nasdaq.nextbar")

forecast = nextbar.load("out/nasdaq.nextbar").predict(prices)
print(forecast)
forecast.report("out/nasdaq.html")
