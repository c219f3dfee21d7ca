"""A linear path from the inputs to the centre of the forecast, beside the recurrent one.

Left free, a network moves the centre to fit noise. So the centre is a regression, solved before the
networks train. Slow series get a ridge regression on every directional input. Faster ones keep only
inputs whose effect is beyond doubt, which for most prices is none.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from nextbar.engine.population import affine
from nextbar.features.labels import Labels
from nextbar.features.panel import Panel
from nextbar.features.trailing import Floats
from nextbar.models.protocol import Fold

_MEMORY, _HALFLIFE = 3000, 500  # bars; what moved fast markets long ago no longer does
_MOST_ROWS = 150_000
_PROOF, _SHRINKAGE, _MOST_INPUTS = 3.6, 2.5, 5  # t statistics: to enter, and the part put down to luck
_PENALTY = 10.0  # in dates' worth of evidence for a slope of zero, at one step
_EXTREME = 4.0
_TYPICAL_SIZE = 0.78  # the mean absolute value of the networks' untrained shape
_DOUBT = 10.0  # separate outcomes before a spread is trusted as much as that of the step before
_GROWTH = 0.22  # with momentum, spreads grow by this further power of the step, until the data says otherwise


class Shortcut(NamedTuple):
    slopes: NDArray[np.float32]  # [input+1 label]; the last row is the intercept
    spreads: NDArray[np.float32]  # [label]: the size of what is left

    def centres(self, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        """[origin label]"""
        return affine(torch.from_numpy(inputs)[None, None], torch.from_numpy(self.slopes)[None])[0, 0].numpy()

    def restore(self, quantiles: NDArray[np.float32], inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        """From the networks' quantiles [origin label level] of what is left, to those of the labels."""
        return self.centres(inputs)[..., None] + quantiles * self.spreads[:, None]

    def only(self, labels: list[int]) -> "Shortcut":
        return Shortcut(self.slopes[:, labels], self.spreads[labels])


def fit_shortcut(panel: Panel, labels: Labels, fold: Fold, steps: Sequence[int]) -> Shortcut:
    """The first labels are the moves at `steps`. Any others pass through unchanged."""
    inputs, timescale = panel.inputs, panel.timescale
    rows, age, sizes = _recent_rows(panel, fold)
    columns = np.append(np.flatnonzero(inputs.directional), len(inputs.directional))
    x = np.column_stack([inputs.values[rows][:, inputs.directional], np.ones(len(rows), np.float32)])
    slopes = np.zeros((len(inputs.directional) + 1, labels.values.shape[1]), np.float32)
    spreads, expected, previous = np.ones(labels.values.shape[1], np.float32), 1.0, 1
    for label, step in enumerate(steps):
        y = labels.values[rows, label].astype(float)
        usable = np.isfinite(y) & (labels.known[rows, label] <= fold.cutoff.astype(np.int64))
        if not usable.any():
            continue
        own, y, ages = x[usable], y[usable] - timescale.drift * step**0.5, age[usable]
        dates = len(np.unique(ages))
        if timescale.slow:
            # Wild times and wild series make most of the error, so they count for more.
            emphasis = (sizes[usable] / sizes[usable].mean()).clip(0.2, 4) ** 2
            fitted = _ridge(own, y, emphasis, _PENALTY * step * (len(y) / dates) ** 0.75)
        else:
            fitted = _proven(
                own, y.clip(-_EXTREME, _EXTREME), 0.5 ** (ages / _HALFLIFE), ages // (2 * step - 1)
            )
        slopes[columns, label] = fitted
        expected *= (step / previous) ** (_GROWTH * timescale.slow)
        size = np.abs(y - own @ fitted).clip(0, 2 * _EXTREME * expected).mean() / _TYPICAL_SIZE
        outcomes = np.sqrt(dates * len(y)) / step
        spreads[label] = (outcomes * size + _DOUBT * expected) / (outcomes + _DOUBT)
        expected, previous = spreads[label], step
    return Shortcut(slopes, spreads)


def _recent_rows(panel: Panel, fold: Fold) -> list[NDArray[Any]]:
    """Rows up to the cut-off, newest first; how many of the panel's dates before it each lies; its volatility."""
    now, parts = int(panel.times.searchsorted(fold.cutoff)), []
    stride = math.ceil(len(fold.series) * min(now + 1, _MEMORY) / _MOST_ROWS)
    for name in fold.series[::stride]:
        asset = panel.series[name]
        bars = np.arange(asset.known_by(fold.cutoff))[-_MEMORY:]
        ages = now - panel.times.searchsorted(asset.history.time[bars])
        parts.append((panel.starts[name] + bars, ages, asset.volatility[bars]))
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = columns[1].argsort(kind="stable")
    return [column[order] for column in columns]


def _ridge(inputs: NDArray[np.float32], y: Floats, emphasis: Floats, penalty: float) -> Floats:
    """With Huber's weights, and no intercept: a trend must show in the recent moves to be continued."""
    x, weights = inputs[:, :-1].astype(float), emphasis / np.maximum(1, np.abs(y) / 20)
    for _ in range(3):
        slopes = np.linalg.solve((x.T * weights) @ x + penalty * np.eye(x.shape[1]), (x.T * weights) @ y)
        weights = emphasis / np.maximum(1, np.abs(y - x @ slopes))
    return np.append(slopes, 0)


def _proven(x: NDArray[np.float32], y: Floats, weights: Floats, period: NDArray[np.int64]) -> Floats:
    """Add inputs one by one. Rows of one period, which overlap or share a market, count as one outcome."""
    firsts = np.flatnonzero(np.diff(period, prepend=-1))
    chosen: list[int] = []
    trust: list[float] = []
    slopes, left = np.zeros(x.shape[1]), y
    while len(chosen) < _MOST_INPUTS:
        evidence = np.add.reduceat(x * (weights * left).astype(np.float32)[:, None], firsts).astype(float)
        strength = np.abs(evidence.sum(axis=0)) / np.sqrt((evidence**2).sum(axis=0) + 1e-12)
        if strength.max() < _PROOF:
            break
        chosen.append(int(strength.argmax()))
        trust.append(1 - (_SHRINKAGE / strength.max()) ** 2)
        root = np.sqrt(weights)
        slopes[chosen] = np.linalg.lstsq(x[:, chosen] * root[:, None], y * root)[0]
        left = y - x[:, chosen] @ slopes[chosen]
    slopes[chosen] *= trust
    return slopes
