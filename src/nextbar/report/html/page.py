"""The HTML report: which tables, charts and sentences fill the slots of its template."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nextbar.features.phases import Phases
from nextbar.report import wording
from nextbar.report.charts import evidence_charts
from nextbar.report.charts import price_charts as charts
from nextbar.report.html import sheets
from nextbar.report.html.contents import Contents
from nextbar.report.html.data_notes import data_notes
from nextbar.report.html.shell import packed, render, templates
from nextbar.report.html.target_sheets import target_sheets
from nextbar.report.terminal.answers import chance_as_text

MOST_CHARTED, MOST_LISTED, MOST_STEPS = 100, 2000, 4

Slots = dict[str, Any]  # each is HTML, a figure, or a dict of those by step


def render_page(contents: Contents) -> str:
    return _Page(contents).html()


def few_steps(steps: Sequence[int]) -> list[int]:
    return [steps[place] for place in charts.spaced(len(steps), MOST_STEPS)]


class _Page:
    def __init__(self, contents: Contents) -> None:
        self.contents, self.ahead, self.record = contents, contents.ahead, contents.record
        self.unit, self.zone = contents.prices.frequency.unit, contents.prices.timezone
        self.parts: Any = templates().get_template("parts.html").module
        self.names = sorted(contents.assets, key=str.casefold)
        self.charted = (contents.chosen or self.names)[:MOST_CHARTED]
        self.horizon = int(self.ahead.table["step"].max()) if self.ahead else contents.steps[-1]
        self.coming = few_steps([step for step in contents.steps if step <= self.horizon])
        self.scored = few_steps(sorted(set(contents.overall["step"].tolist())))
        self.scores = self.record.scores[self.record.scores["model"] == "nextbar"] if self.record else None

    def html(self) -> str:
        contents, shared = self.contents, self._shared()
        series = [self._forecast(name) | self._evidence(name) for name in self.charted]
        times = [asset.history.time for asset in contents.assets.values()]
        return render(
            "report.html",
            {"shared": shared, "series": series},
            contents=contents,
            first=shared | series[0],
            slots={*shared, *(slot for own in series for slot in own)},
            names=self.names,
            charted=self.charted,
            overview=self._overview(),
            steps={str(step): wording.span(step, self.unit) for step in self.scored},
            left_out_steps=contents.overall["step"].nunique() - len(self.scored),
            horizon=wording.span(self.horizon, self.unit),
            period=self._period(times),
            tested=self._period([own.time for own, _ in self.record.series.values()])
            if self.record
            else None,
            bars=sum(map(len, times)),
            notes=data_notes(contents.prices, contents.notes),
            limits={"latest": charts.LATEST, "dots": charts.MOST_DOTS, "points": charts.MOST_POINTS},
            span=lambda step: wording.span(step, self.unit),
        )

    def _shared(self) -> Slots:
        contents, record = self.contents, self.record
        slots: Slots = defaultdict(dict)
        if contents.training:
            slots["training"] = evidence_charts.training_chart(contents.training)
        if len(contents.target_scores):
            slots["target_scores"] = self.parts.table(
                sheets.target_score_sheet(contents.target_scores, self.unit)
            )
        for step in self.scored:
            slots["scores"][step] = self.parts.table(sheets.model_sheet(_at(contents.overall, step)))
            if record:
                advantage = evidence_charts.advantage_chart(_at(record.advantage, step), self.unit, self.zone)
                slots["advantage"][step] = packed(advantage)
                slots["calibration"][step] = evidence_charts.calibration_chart(_at(record.calibration, step))
                rows = _at(record.by_phase[record.by_phase["model"] == "nextbar"], step)
                phases = {"Phase when made": [phase.capitalize() for phase in rows["phase"]]}
                slots["by_phase"][step] = self.parts.table(sheets.score_sheet(rows, phases))
        if record and record.importance:
            slots["inputs"] = evidence_charts.inputs_chart(record.importance.table)
            slots["inputs_finding"] = self.parts.text(wording.importance_sentence(record.importance))
        return dict(slots)

    def _forecast(self, name: str) -> Slots:
        asset, slots = self.contents.assets[name], {"name": self.parts.text(name)}
        if chart := charts.phase_chart(asset, self.zone):
            phases = Phases.of(asset)
            chance = chance_as_text(max(phases.turbulent[-1], 1 - phases.turbulent[-1]))
            now = f"At its last bar, {name} was {phases.names[-1]} ({chance} likely)."
            slots |= {"phases": packed(chart), "phase_now": self.parts.text(now)}
        if not (ahead := self.ahead):
            return slots
        rows = np.flatnonzero(ahead.table["series"] == name)
        own, few = ahead.table.iloc[rows], rows[np.array(self.coming) - 1]
        numbers = sheets.forecast_sheet(ahead.table.iloc[few], self.unit)
        origin = charts.time_labels(asset.history.time[-1:], self.zone)[0]
        slots |= {
            "fan": packed(charts.fan_chart(asset, own, self.zone)),
            "headline": self.parts.headline(numbers.cells, origin, name in ahead.unseen),
            "numbers": self.parts.table(sheets.Sheet({**numbers.cells, "Last": []}, numbers.words)),
        }
        if (risk := sheets.risk_sheet(ahead.risk.iloc[few], self.unit)).cells:
            slots["risk"] = self.parts.table(risk)
        if ahead.scenario is not None:
            scenario = sheets.scenario_sheet(ahead.table.iloc[few], ahead.scenario.iloc[few], self.unit)
            slots["scenario"] = self.parts.table(scenario)
        if ahead.targets:
            slots["targets"] = self.parts.titled_tables(target_sheets(ahead.targets, name, self.unit))
        return slots

    def _evidence(self, name: str) -> Slots:
        if not self.record or self.scores is None or name not in self.record.series:
            return {}
        if self.ahead and name in self.ahead.unseen:  # it only shares a tested series' name
            return {}
        ledger, asset = self.record.series[name]
        slots: Slots = defaultdict(dict)
        for step in self.scored:
            if len(own := ledger.at(step)):
                slots["past"][step] = packed(charts.past_chart(own, asset, self.zone))
                slots["returns"][step] = charts.returns_chart(own)
                slots["correlation"][step] = self.parts.text(wording.returns_sentence(own))
        if len(self.record.series) > 1:
            rows = self.scores[(self.scores["series"] == name) & self.scores["step"].isin(self.scored)]
            steps = {"Ahead": [wording.span(step, self.unit) for step in rows["step"]]}
            slots["own_scores"] = self.parts.table(sheets.score_sheet(rows, steps))
        return slots

    def _overview(self) -> sheets.Sheet | None:
        if len(self.names) == 1:
            return None
        listed = list(dict.fromkeys([*self.charted, *self.names]))[:MOST_LISTED]
        ahead = _at(self.ahead.table, self.horizon) if self.ahead else None
        scores = None if self.scores is None else _at(self.scores, self.horizon)
        return sheets.overview_sheet(listed, ahead, scores)

    def _period(self, times: Sequence[Any]) -> list[str]:
        ends = np.array([min(own[0] for own in times), max(own[-1] for own in times)])
        return charts.time_labels(ends, self.zone)


def _at(table: pd.DataFrame, step: int) -> pd.DataFrame:
    return table[table["step"] == step]
