"""What a forecast and a backtest show in a notebook."""

from typing import TYPE_CHECKING

from nextbar.api.reporting import verdict_in
from nextbar.evaluate.tables import advantage_table
from nextbar.report.charts.evidence_charts import advantage_chart
from nextbar.report.charts.price_charts import fan_chart
from nextbar.report.html.notebook import render_cell
from nextbar.report.html.page import few_steps
from nextbar.report.html.sheets import forecast_sheet, score_sheet
from nextbar.report.wording import span

if TYPE_CHECKING:
    from nextbar.api.backtesting import Backtest
    from nextbar.api.forecast import Forecast


def forecast_cell(forecast: "Forecast") -> str:
    name, *others = sorted(forecast.block.origins)
    rows, prices = forecast.table[forecast.table["series"] == name], forecast.prices
    steps = few_steps([step for step in forecast.model.live.blender.steps if step <= len(rows)])
    return render_cell(
        f"{name}: forecast {span(len(rows), prices.frequency.unit)} ahead",
        fan_chart(forecast.panel.series[name], rows, prices.timezone, candles=False),
        forecast_sheet(rows[rows["step"].isin(steps)], prices.frequency.unit),
        verdict_in(forecast.summary),
        [f"This is the first of {len(others) + 1:,} series: .plot(name) draws another."] if others else [],
    )


def backtest_cell(result: "Backtest") -> str:
    prices, overall = result.job.prices, result.overall
    unit, steps = prices.frequency.unit, few_steps(sorted(set(overall["step"])))
    rows = overall[(overall["model"] == "nextbar") & overall["step"].isin(steps)]
    title, figure = "Backtest", None
    if steps:
        advantage = advantage_table(result.ledgers)
        figure = advantage_chart(advantage[advantage["step"] == steps[0]], unit, prices.timezone)
        title += f": the loss saved so far against each baseline, {span(steps[0], unit)} ahead"
    return render_cell(
        title,
        figure,
        score_sheet(rows, {"Ahead": [span(step, unit) for step in rows["step"]]}),
        result.verdict,
        ["A ratio below 1 beats the baseline, and ★ means by more than luck."] if steps else [],
    )
