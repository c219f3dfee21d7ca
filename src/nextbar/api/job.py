"""From what a user passes to what the pipeline takes."""

import logging
from dataclasses import dataclass

from nextbar.api.inputs import column_lags, load_covariates, make_panel, timing_notes
from nextbar.data.prices import Prices
from nextbar.data.selection import moment_of
from nextbar.features.drivers import Covariate
from nextbar.features.panel import Panel
from nextbar.pipeline.lineup import Lineup
from nextbar.pipeline.plan import Plan, make_plan
from nextbar.settings import Settings
from nextbar.support.phrases import some

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """All that is settled before any fitting: the inputs, the folds and the models."""

    prices: Prices
    panel: Panel
    covariates: dict[str, Covariate]
    settings: Settings
    plan: Plan
    lineup: Lineup
    notes: list[str]

    @classmethod
    def of(cls, prices: Prices, settings: Settings) -> "Job":
        covariates = load_covariates(prices, settings)
        panel = make_panel(prices, settings, covariates)
        start = None if settings.start is None else moment_of(settings.start, "--start", prices.timezone)
        plan = make_plan(panel, settings, start, prices.frequency.label)
        notes, joined = [], set(plan.live.series)
        if short := [name for name in panel.series if name not in joined]:
            notes.append(f"Left out for having fewer than {plan.bars_to_join} bars: {some(short)}.")
        notes += timing_notes(panel, covariates, column_lags(prices, settings.lag))
        for note in notes:
            logger.info(note)
        return cls(
            prices,
            panel,
            covariates,
            settings,
            plan,
            Lineup.of(settings, panel.timescale, plan.steps[-1]),
            prices.notes + notes,
        )
