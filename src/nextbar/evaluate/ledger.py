"""What scoring needs to remember of each forecast: a few numbers in place of all its quantiles."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nextbar.pipeline.blocks import Block
from nextbar.settings import LEVELS

_LEVELS = np.array(LEVELS, np.float32)


@dataclass(frozen=True)
class Ledger:
    """One series' forecasts, oldest first. Moves are log returns."""

    models: tuple[str, ...]
    steps: tuple[int, ...]
    time: NDArray[np.datetime64]  # [origin]
    outcome: NDArray[np.float32]  # [origin step]; NaN past the end of the data
    pinball: NDArray[np.float32]  # [origin step model], over the levels from 0.025 to 0.975
    rank: NDArray[np.uint8]  # [origin step model]: how many quantiles lie below the outcome


def keep_ledgers(blocks: Iterable[Block]) -> dict[str, Ledger]:
    parts: dict[str, list[Ledger]] = {}
    for block in blocks:
        for name, part in zip(block.origins, _entries(block), strict=True):
            parts.setdefault(name, []).append(part)
    arrays = ("time", "outcome", "pinball", "rank")
    return {
        name: Ledger(
            own[0].models, own[0].steps, *(np.concatenate([getattr(part, a) for part in own]) for a in arrays)
        )
        for name, own in parts.items()
    }


def _entries(block: Block) -> Iterator[Ledger]:
    for asset, origins, rows in block.by_series():
        outcome = asset.outcomes(origins, np.array(block.fold.steps)).astype(np.float32)
        errors = outcome[..., None, None] - np.stack(
            [moves[rows] for moves in block.quantiles.values()], axis=2
        )
        pinball = (errors * (_LEVELS - (errors < 0)))[..., 1:-1].mean(axis=3)
        rank = (errors > 0).sum(axis=3, dtype=np.uint8)
        yield Ledger(
            tuple(block.quantiles), block.fold.steps, asset.history.time[origins], outcome, pinball, rank
        )
