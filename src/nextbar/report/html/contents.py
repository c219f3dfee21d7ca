"""What a report shows, before it is drawn or worded."""

from dataclasses import dataclass, field

import pandas as pd

from nextbar.data.prices import Prices
from nextbar.evaluate.importance import Importance
from nextbar.evaluate.ledger import ForecastLosses
from nextbar.evaluate.verdict import Verdict
from nextbar.features.asset import Asset
from nextbar.features.trailing import Floats


@dataclass(frozen=True)
class Ahead:
    """The forecast, and what was asked of it."""

    table: pd.DataFrame
    risk: pd.DataFrame
    scenario: pd.DataFrame | None  # with its `changes` in `attrs`
    targets: dict[str, pd.DataFrame]
    unseen: list[str]  # series that the model was not fitted on, of which the verdict says nothing


@dataclass(frozen=True)
class Record:
    """The parts of a backtest that a saved model does not keep."""

    series: dict[str, tuple[ForecastLosses, Asset]]
    scores: pd.DataFrame
    by_phase: pd.DataFrame
    advantage: pd.DataFrame
    calibration: pd.DataFrame
    importance: Importance | None
    refits: int


@dataclass(frozen=True)
class Contents:
    prices: Prices
    assets: dict[str, Asset]  # every series that was forecast or scored
    steps: list[int]
    verdict: Verdict
    overall: pd.DataFrame
    target_scores: pd.DataFrame
    training: dict[str, Floats]  # each fit's losses, by the date on which its data ends
    notes: list[str]
    command: str
    versions: dict[str, str]
    ahead: Ahead | None = None
    record: Record | None = None
    chosen: list[str] = field(default_factory=list)  # the series to chart, if not the first few
