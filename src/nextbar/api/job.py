"""From what a user passes to what the pipeline takes."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nextbar.data.findings import some
from nextbar.data.options import ReadOptions
from nextbar.data.prices import Prices
from nextbar.data.selection import _bound as moment
from nextbar.features.panel import Panel
from nextbar.features.timescales import TIMESCALES
from nextbar.options import names
from nextbar.pipeline.plan import Plan, make_plan
from nextbar.settings import Settings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    prices: Prices
    panel: Panel
    settings: Settings
    plan: Plan
    notes: list[str]

    @classmethod
    def of(cls, prices: Prices, settings: Settings) -> "Job":
        panel = Panel.of(prices.histories, TIMESCALES[prices.frequency.unit])
        start = None if settings.start is None else moment(settings.start, "--start", prices.timezone)
        plan = make_plan(panel, settings, start, prices.frequency.label)
        notes = []
        if short := [name for name in panel.series if name not in set(plan.live.series)]:
            notes.append(f"Left out for having fewer than {plan.bars_needed} bars: {some(short)}.")
            logger.info(notes[-1])
        return cls(prices, panel, settings, plan, prices.notes + notes)


def separate(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options about reading, then all the others."""
    reading = {name: value for name, value in options.items() if name in names(ReadOptions)}
    return reading, {name: value for name, value in options.items() if name not in reading}
