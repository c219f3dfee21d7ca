"""Plotly figures."""

from html import escape

import pandas as pd
import plotly.graph_objects as go

from nextbar.data.prices import Prices


def fan_chart(prices: Prices, forecast: pd.DataFrame, series: str) -> go.Figure:
    ahead = forecast[forecast["series"] == series]
    past = prices.table[prices.table["series"] == series].tail(max(60, 4 * len(ahead)))
    figure = go.Figure(go.Scatter(x=past["time"], y=past["close"], name="Close", line={"color": "#222"}))
    for label, low, high in (("95% range", "q0.025", "q0.975"), ("80% range", "q0.1", "q0.9")):
        x, y = pd.concat([ahead["time"], ahead["time"][::-1]]), pd.concat([ahead[high], ahead[low][::-1]])
        figure.add_scatter(x=x, y=y, name=label, fill="toself", mode="none", fillcolor="rgba(37,99,235,.2)")
    figure.add_scatter(x=ahead["time"], y=ahead["q0.5"], name="Median", line={"color": "#2563eb"})
    return figure.update_layout(title=escape(series), template="plotly_white")
