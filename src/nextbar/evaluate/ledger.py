"""What scoring needs to remember of each forecast: twelve bytes in place of all its quantiles.

Everything is in moves, which are log returns. Origins are on the last axis of every array.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nextbar.data.bars import as_slice
from nextbar.evaluate.losses import losses
from nextbar.features.asset import Asset
from nextbar.pipeline.blocks import Block
from nextbar.settings import LEVELS

RANGES = {80: (0.1, 0.9), 95: (0.025, 0.975)}
_ENDS = RANGES | {90: (0.05, 0.95)}  # which stands in where a file has neither of those
BOUNDS = (0.025, 0.1, 0.9, 0.975)
_BY_STEP = ("outcome", "bounds", "median", "pinball", "rise", "under", "up_to")
_BY_ORIGIN = ("time", "bar", *_BY_STEP)


@dataclass(frozen=True)
class ForecastLosses:
    """One series' forecasts, oldest first. The first model is the one being judged."""

    models: tuple[str, ...]
    steps: tuple[int, ...]
    levels: tuple[float, ...]  # of the quantiles; 0.5 alone for point forecasts
    usual_move: float  # the mean size of a one-bar move up to the first origin
    time: NDArray[np.datetime64]  # [origin]
    bar: NDArray[np.int32]  # [origin]: its place in the series' history
    outcome: NDArray[np.float32]  # [step origin]; NaN where there is nothing to score
    bounds: NDArray[np.float32]  # [step bound origin], of the first model
    median: NDArray[np.float32]  # [step model origin], like the four parts of `Losses` below
    pinball: NDArray[np.float32]
    rise: NDArray[np.float16]
    under: NDArray[np.uint8]
    up_to: NDArray[np.uint8]
    totals: dict[str, NDArray[np.float64]]  # [step model]: CRPS and widths, summed over the origins

    def at(self, step: int, chosen: NDArray[np.bool_] | None = None) -> "ForecastLosses":
        """The origins that have an outcome at one step, without the step axis. `chosen` keeps fewer."""
        row = self.steps.index(step)
        settled = ~np.isnan(self.outcome[row])
        kept = as_slice(np.flatnonzero(settled if chosen is None else settled & chosen))
        arrays: dict[str, Any] = {name: getattr(self, name)[row][..., kept] for name in _BY_STEP}
        totals = {name: total[row] for name, total in self.totals.items()} if chosen is None else {}
        return replace(self, steps=(step,), time=self.time[kept], bar=self.bar[kept], totals=totals, **arrays)

    def __len__(self) -> int:
        return len(self.time)

    @property
    def ranges(self) -> list[int]:
        given = [size for size, ends in _ENDS.items() if set(ends) <= set(self.levels)]
        return [size for size in given if size in RANGES] or given

    @property
    def overlap(self) -> int:
        """How many origins in a row share some of an outcome: the step, unless bars are skipped."""
        if self.bar[-1] - self.bar[0] < len(self):
            return self.steps[-1]
        return math.ceil(np.mean(self.bar.searchsorted(self.bar + self.steps[-1]) - np.arange(len(self))))

    def missed(self, size: int) -> NDArray[np.bool_]:
        """Whether the outcome fell outside a range. Its ends belong to it."""
        low, high = map(self.levels.index, _ENDS[size])
        return (self.up_to <= low) | (self.under > high)


LossesBySeries = Mapping[str, ForecastLosses]


def keep_ledgers(blocks: Iterable[Block]) -> dict[str, ForecastLosses]:
    parts: dict[str, list[ForecastLosses]] = {}
    for block in blocks:
        for asset, origins, rows in block.by_series():
            quantiles = {model: moves[rows] for model, moves in block.quantiles.items()}
            part = open_ledger(asset, origins, block.fold.steps, quantiles)
            parts.setdefault(asset.history.name, []).append(part)
    # A series' parts are let go as soon as they are joined, so that nothing is held twice.
    return {name: _joined(parts.pop(name)) for name in list(parts)}


def open_ledger(
    asset: Asset,
    origins: NDArray[np.int64],
    steps: tuple[int, ...],
    quantiles: Mapping[str, NDArray[Any]],
    levels: tuple[float, ...] = LEVELS,
) -> ForecastLosses:
    """From each model's quantiles [origin step level]. Where one model has NaN, none is scored."""
    stacked = np.stack([moves.swapaxes(0, 1) for moves in quantiles.values()], axis=1, dtype=np.float32)
    outcome = np.ascontiguousarray(asset.outcomes(origins, np.array(steps)).T, np.float32)
    loss = losses(stacked, np.broadcast_to(outcome[:, None], stacked.shape[:-1]), levels)
    settled = np.isfinite(loss.pinball.sum(axis=1))
    column = dict(zip(levels, np.moveaxis(stacked, -1, 0), strict=True))
    summed = {"crps": loss.crps} if levels == LEVELS else {}
    for size, (low, high) in RANGES.items():
        if low in column and high in column:
            summed[f"width_{size}"] = column[high] - column[low]
    bounds = [column[level][:, 0] if level in column else outcome * np.nan for level in BOUNDS]
    return ForecastLosses(
        tuple(quantiles),
        steps,
        levels,
        usual_move=float(np.abs(asset.change[1 : origins[0] + 1]).sum() / max(origins[0], 1)),
        time=asset.history.time[origins],
        bar=origins.astype(np.int32),
        outcome=np.where(settled, outcome, np.nan),
        bounds=np.stack(bounds, axis=1),
        median=column[0.5].copy(),
        pinball=loss.pinball.copy(),
        rise=loss.rise.astype(np.float16),
        under=loss.under,
        up_to=loss.up_to,
        totals={name: own.sum(axis=-1, dtype=float, where=settled[:, None]) for name, own in summed.items()},
    )


def at_step(
    ledgers: LossesBySeries, step: int, chosen: Mapping[str, NDArray[np.bool_]] | None = None
) -> dict[str, ForecastLosses]:
    """The series that have outcomes at a step, each without the step axis."""
    cut = {
        name: ledger.at(step, None if chosen is None else chosen[name])
        for name, ledger in ledgers.items()
        if step in ledger.steps and (chosen is None or name in chosen)
    }
    return {name: ledger for name, ledger in cut.items() if len(ledger)}


def all_steps(ledgers: LossesBySeries) -> list[int]:
    return sorted({step for ledger in ledgers.values() for step in ledger.steps})


def _joined(parts: list[ForecastLosses]) -> ForecastLosses:
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts], axis=-1) for name in _BY_ORIGIN
    }
    totals = {name: np.sum([part.totals[name] for part in parts], axis=0) for name in parts[0].totals}
    return replace(parts[0], totals=totals, **arrays)
