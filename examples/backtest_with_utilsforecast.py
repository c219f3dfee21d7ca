"""Backtest one model of two indices, and score it with utilsforecast (pip install utilsforecast)."""

import pandas as pd
from arch.data import nasdaq, sp500
from utilsforecast.evaluation import evaluate
from utilsforecast.losses import coverage, mae

import nextbar

prices = pd.concat([sp500.load().assign(Symbol="S&P 500"), nasdaq.load().assign(Symbol="NASDAQ")])
result = nextbar.backtest(prices, steps=[5], start="2015-01-02")
print(result.verdict)
result.report("out/indices.html")

table = result.to_utilsforecast().drop(columns="cutoff")  # with it, each origin is scored apart
print(evaluate(table, metrics=[mae, coverage], level=[80]))
