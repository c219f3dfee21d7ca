"""The inputs that could be to blame when a result is too good to be true."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextbar.api.inputs import COLUMN, FUNCTION, WITH, column_lags
from nextbar.data.prices import Prices
from nextbar.evaluate.ledger import LossesBySeries
from nextbar.evaluate.plausibility import Plausibility, examine
from nextbar.features.asset import Asset
from nextbar.features.drivers import Covariate
from nextbar.features.panel import Panel
from nextbar.settings import Settings


def examine_backtest(
    ledgers: LossesBySeries,
    prices: Prices,
    panel: Panel,
    covariates: Mapping[str, Covariate],
    settings: Settings,
) -> Plausibility:
    def inputs(asset: Asset) -> dict[str, NDArray[Any]]:
        rows = panel.inputs.values[panel.starts[asset.history.name] :][: len(asset)]
        groups = np.array(panel.inputs.groups)
        return {_in_words(group): rows[:, groups == group] for group in dict.fromkeys(panel.inputs.groups)}

    lags = {WITH + name: own.lag for name, own in covariates.items()}
    lags |= {COLUMN + name: days for name, days in column_lags(prices, settings.lag).items()}
    vouched = [_in_words(group) for group in lags if lags[group] is not None]
    added = [_in_words(group) for group in panel.groups if group.startswith((WITH, COLUMN, FUNCTION))]
    return examine(ledgers, panel.series, inputs, added, vouched)


def _in_words(group: str) -> str:
    for prefix, kind in ((WITH, "covariate"), (COLUMN, "column"), (FUNCTION, "feature")):
        if group.startswith(prefix):
            return f"the {kind} {group.removeprefix(prefix)}"
    return f"the {group} group of inputs"
