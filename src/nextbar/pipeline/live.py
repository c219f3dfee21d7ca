"""The walk-forward's last fold, which forecasts past the end of the data."""

import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextbar.features.asset import Asset
from nextbar.features.panel import Panel
from nextbar.models.networks import Networks
from nextbar.models.protocol import Origins, Quantiles
from nextbar.pipeline.blending import Blender
from nextbar.pipeline.blocks import Block, in_blocks
from nextbar.pipeline.walk_forward import Fitted

_MARKED_BARS = 60
_REVISION = 0.4  # of the spread of the changes; an unrelated series differs by three times this
_TRIAL_BARS = 1000  # of a new series, on which its ranges are calibrated


class Mark(NamedTuple):
    """Where a fitted series ended, and how to know it again without keeping its prices."""

    time: np.datetime64
    rose: NDArray[np.int8]  # the signs of its last changes
    changes: NDArray[np.float16]  # and roughly their sizes; NaN if the model did not keep them

    @classmethod
    def of(cls, asset: Asset, bars: int | None = None) -> "Mark":
        changes = np.append(np.zeros(_MARKED_BARS), asset.change[1:bars])[-_MARKED_BARS:]
        return cls(
            asset.history.time[:bars][-1],
            np.sign(changes).astype(np.int8),
            (100 * changes).astype(np.float16),
        )

    def matches(self, asset: Asset) -> bool:
        """Allows for revised figures, and for another vendor's."""
        known = asset.known_by(self.time)
        if not known or asset.history.time[known - 1] != self.time:
            return False
        other, shared = Mark.of(asset, known), slice(-max(1, known - 1), None)
        if (other.rose == self.rose)[shared].mean() < 0.85:
            return False
        ours, theirs = (mark.changes[shared].astype(float) for mark in (self, other))
        moved = (ours != 0) | (theirs != 0)
        if np.isnan(ours).any() or not moved.any():
            return True
        # Any two series that keep rising have the same signs, so their ups and downs about that must agree too.
        usual = np.abs(ours[moved] - np.median(ours[moved])).mean() + 0.02 * np.abs(ours[moved]).mean()
        return bool(np.median(np.abs(ours - theirs)[moved]) <= _REVISION * usual)

    @property
    def distinctive(self) -> bool:
        """Whether a match is enough to know the series under another name."""
        return not np.isnan(self.changes).any() or np.bincount(self.rose + 1).max() <= 0.7 * len(self.rose)


@dataclass(frozen=True)
class Live:
    fitted: Fitted  # for every step up to the longest
    blender: Blender  # with every origin before each series' last bar in its record
    marks: dict[str, Mark]  # of the fitted series
    bars_needed: int

    def continues(self, asset: Asset) -> bool:
        mark = self.marks.get(asset.history.name)
        return mark is not None and mark.matches(asset) and asset.known_by(mark.time) >= self.bars_needed

    def renamed(self, name: str) -> "Live":
        """With its only series under another name."""
        (old,) = self.fitted.fold.series
        blender = copy.copy(self.blender)
        blender.records = {name: self.blender.record(old)}
        states = {model: dict(state) for model, state in self.fitted.states.items()}
        networks = states[Networks.name]
        networks["series"] = np.where(networks["series"] == old, name, networks["series"])
        fitted = Fitted(self.fitted.models, replace(self.fitted.fold, series=(name,)), states)
        return Live(fitted, blender, {name: self.marks[old]}, self.bars_needed)

    def forecast(self, panel: Panel) -> Block:
        """From the last bar of each series that is long enough, after catching up on any newer bars.

        A series that does not continue a fitted one has no baselines, so it gets the networks alone.
        """
        continued, new = {}, {}
        for name, asset in panel.series.items():
            if self.continues(asset):
                continued[name] = np.arange(asset.known_by(self.marks[name].time) - 1, len(asset))
            elif len(asset) >= self.bars_needed:
                new[name] = np.arange(max(self.bars_needed - 1, len(asset) - _TRIAL_BARS), len(asset))
        networks = replace(self.fitted, models=self.fitted.models[:1])
        alone = Blender({Networks.name: 1.0}, self.blender.steps, self.blender.pace)
        latest = _latest(self.fitted, copy.deepcopy(self.blender), panel, continued)
        latest |= _latest(networks, alone, panel, new)
        origins = {
            name: np.array([len(asset) - 1]) for name, asset in sorted(panel.series.items()) if name in latest
        }
        return Block(
            panel, self.fitted.fold, origins, {"nextbar": np.concatenate([latest[name] for name in origins])}
        )


def _latest(fitted: Fitted, blender: Blender, panel: Panel, origins: Origins) -> dict[str, Quantiles]:
    recorded, latest = [fitted.fold.steps.index(step) for step in blender.steps], {}
    for chunk in in_blocks(origins.items(), len(fitted.fold.steps)):
        block = fitted.forecast(panel, chunk)
        for asset, own, rows in block.by_series():
            quantiles = {model: moves[rows] for model, moves in block.quantiles.items()}
            blender.advance(asset, own, {model: moves[:, recorded] for model, moves in quantiles.items()})
            last = {model: moves[-1:] for model, moves in quantiles.items()}
            latest[asset.history.name] = blender.extend(asset.history.name, fitted.fold.steps, last)
    return latest
