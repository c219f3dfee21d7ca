"""Which inputs mattered: how the networks' loss changes, on bars they never saw, when one group is blanked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nextbar.engine.cpu.threads import map_groups
from nextbar.evaluate.scores import ratio
from nextbar.evaluate.significance import diebold_mariano, holm
from nextbar.features.groups.view import InputName
from nextbar.features.panel import Origins, Panel
from nextbar.pipeline.walk_forward import Fit, origins_served
from nextbar.settings import LEVELS
from nextbar.support.arrays import Floats32
from nextbar.targets.pinball import pinball_losses

_MOST_DATES, _MOST_SERIES, _MOST_FOLDS = 750, 12, 3


@dataclass(frozen=True)
class Importance:
    table: pd.DataFrame  # by `group`: the `rise` in loss as a share, its 95% `margin`, and a corrected `p`
    step: int
    forecasts: int
    series: int


def input_importance(fits: Sequence[Fit], panel: Panel) -> Importance | None:
    """From the latest origins of the scored `fits`, at the shortest step, which has the most evidence."""
    if not fits or not (samples := _samples(fits, panel)):
        return None
    groups, step = panel.inputs.present_by(fits[-1].fold.cutoff), fits[-1].fold.steps[0]
    series = pd.Series([name for _, origins in samples for name, bars in origins.items() for _ in bars])
    panel = panel.only(series.unique())

    def work(blanked: Sequence[InputName | None]) -> list[Floats32]:
        return [_loss(samples, panel, group) for group in blanked]

    loss = np.array(map_groups(work, [None, *groups], len(groups) + 1))  # [blanked origin]
    sampled = (pair for _, origins in samples for pair in origins.items())
    times = np.concatenate([panel.series[name].history.time[bars] for name, bars in sampled])
    by_series = series.groupby(series).indices.values()
    # As a share of each series' own loss, so that none dominates.
    rises = [ratio(loss[1:, rows] - loss[0, rows], loss[0, rows].mean()) for rows in by_series]
    if not groups or not all(np.isfinite(rise).all() for rise in rises):
        return None
    test = diebold_mariano([times[rows] for rows in by_series], rises, step)
    columns = {"group": groups, "rise": test.mean, "margin": test.margin(), "p": holm(test.p_value)}
    table = pd.DataFrame(columns)
    return Importance(table.sort_values("rise", ascending=False), step, len(times), len(rises))


def _samples(fits: Sequence[Fit], panel: Panel) -> list[tuple[Fit, Origins]]:
    """Each fit with recent origins that it served. Earlier fits help out where the last served few."""
    since, step, samples = panel.times[-_MOST_DATES:][0], fits[-1].fold.steps[0], list[tuple[Fit, Origins]]()
    current = [name for name in fits[-1].fold.series if panel.series[name].history.time[-1] > since]
    for fit, served in origins_served(fits[-_MOST_FOLDS:], panel):
        origins = {}
        for name in filter(served.__contains__, current[:: len(current) // (_MOST_SERIES + 1) + 1]):
            asset, bars = panel.series[name], served[name]
            if len(bars := bars[(asset.history.time[bars] >= since) & (bars + step < len(asset))]):
                origins[name] = bars
        samples += [(fit, origins)] if origins else []
    return samples


def _loss(samples: list[tuple[Fit, Origins]], panel: Panel, blanked: InputName | None) -> Floats32:
    """An input is zero at its usual level, so blanking it says that nothing is unusual."""
    inputs, losses = panel.inputs, []
    panel = replace(panel, inputs=inputs._replace(values=inputs.values * ~inputs.of_group(blanked)))
    for fit, origins in samples:
        model = next(model for model in fit.models if model.uses_inputs)
        fold = replace(fit.fold, steps=fit.fold.steps[:1])
        outcomes = [panel.series[name].outcomes(bars, fold.steps) for name, bars in origins.items()]
        quantiles = model.forecast(fit.states[model.name], panel, fold, origins)
        losses.append(pinball_losses(quantiles, np.concatenate(outcomes), LEVELS).pinball[:, 0])
    return np.concatenate(losses)
