"""Which inputs mattered: how the networks' loss changes, on bars they never saw, when one group is blanked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nextbar.engine.threads import map_groups
from nextbar.evaluate.losses import losses
from nextbar.evaluate.scores import ratio
from nextbar.evaluate.significance import diebold_mariano, holm
from nextbar.features.panel import Panel
from nextbar.models.networks import Networks
from nextbar.models.protocol import Origins
from nextbar.pipeline.walk_forward import Fitted
from nextbar.settings import LEVELS

_MOST_DATES, _MOST_SERIES, _MOST_FOLDS = 750, 12, 3


@dataclass(frozen=True)
class Importance:
    table: pd.DataFrame  # by `group`: the `rise` in loss as a share, its 95% `margin`, and a corrected `p`
    step: int
    forecasts: int
    series: int


def input_importance(fits: Sequence[Fitted], panel: Panel) -> Importance | None:
    """From the latest origins of the scored `fits`, at the shortest step, which has the most evidence."""
    if not fits or not (samples := _samples(fits, panel)):
        return None
    labels, informed = np.array(panel.inputs.groups), fits[-1].states[Networks.name]["informed"]
    groups = list(dict.fromkeys(labels[informed].tolist()))
    kept = [np.full(len(labels), True), *(labels != group for group in groups)]

    def work(masks: Sequence[NDArray[np.bool_]]) -> list[NDArray[np.float32]]:
        return [np.hstack([_loss(fitted, panel, own, mask) for fitted, own in samples]) for mask in masks]

    loss = np.array(map_groups(work, kept, len(kept)))  # [mask origin]
    each = [(panel.series[name], own) for _, origins in samples for name, own in origins.items()]
    owners = np.concatenate([np.full(len(own), asset.history.name, object) for asset, own in each])
    times = np.concatenate([asset.history.time[own] for asset, own in each])
    rows = pd.DataFrame({"series": owners}).groupby("series").indices.values()
    # As a share of each series' own loss, so that none dominates.
    rises = [ratio(loss[1:, own] - loss[0, own], loss[0, own].mean()) for own in rows]
    step = fits[-1].fold.steps[0]
    if not groups or not all(np.isfinite(own).all() for own in rises):
        return None
    test = diebold_mariano([times[own] for own in rows], rises, step)
    table = pd.DataFrame(
        {"group": groups, "rise": test.mean, "margin": test.margin(), "p": holm(test.p_value)}
    )
    return Importance(table.sort_values("rise", ascending=False), step, len(times), len(rises))


def _samples(fits: Sequence[Fitted], panel: Panel) -> list[tuple[Fitted, Origins]]:
    """Each fit with the origins that it served. Earlier fits help out where the last served few."""
    since = panel.times[-_MOST_DATES:][0]
    current = [name for name in fits[-1].fold.series if panel.series[name].history.time[-1] > since]
    chosen = current[:: len(current) // (_MOST_SERIES + 1) + 1]
    ends = [*(fitted.fold.cutoff for fitted in fits[1:]), panel.times[-1]]
    samples: list[tuple[Fitted, Origins]] = []
    for fitted, until in list(zip(fits, ends, strict=True))[-_MOST_FOLDS:]:
        span, step = np.array([max(fitted.fold.cutoff, since), until]), fitted.fold.steps[0]
        origins = {
            name: own
            for name in chosen
            if name in fitted.fold.series
            and len(own := np.arange(*panel.series[name].history.time[:-step].searchsorted(span)))
        }
        if origins:
            samples.append((fitted, origins))
    return samples


def _loss(fitted: Fitted, panel: Panel, origins: Origins, kept: NDArray[np.bool_]) -> NDArray[np.float32]:
    """An input is zero at its usual level, so blanking it says that nothing is unusual."""
    state, fold = fitted.states[Networks.name], replace(fitted.fold, steps=fitted.fold.steps[:1])
    blanked = {
        "informed": state["informed"] & kept,
        "slopes": state["slopes"] * np.append(kept, True)[:, None],
    }
    quantiles = fitted.models[0].forecast(state | blanked, panel, fold, origins)
    outcomes = [panel.series[name].outcomes(own, np.array(fold.steps)) for name, own in origins.items()]
    return losses(quantiles, np.concatenate(outcomes), LEVELS).pinball[:, 0]
