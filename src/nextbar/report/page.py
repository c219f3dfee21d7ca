"""The HTML report."""

import pandas as pd
from jinja2 import Template

from nextbar.data.prices import Prices
from nextbar.evaluate.verdict import Verdict
from nextbar.report.charts import fan_chart

_PAGE = """<!doctype html><meta charset="utf-8"><title>nextbar</title>
<body style="font-family: sans-serif; max-width: 60rem; margin: auto">
{{ chart | safe }}{% for sentence in verdict.sentences %}<p>{{ sentence }}</p>{% endfor %}{{ scores | safe }}"""


def render_page(prices: Prices, forecast: pd.DataFrame | None, scores: pd.DataFrame, verdict: Verdict) -> str:
    chart = (
        ""
        if forecast is None
        else fan_chart(prices, forecast, forecast["series"].iloc[0]).to_html(full_html=False)
    )
    return Template(_PAGE, autoescape=True).render(
        chart=chart, verdict=verdict, scores=scores.to_html(index=False)
    )
