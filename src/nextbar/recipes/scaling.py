"""From prices to what a network sees, and back. Prices come as windows: [... window price]."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nextbar.features.trailing import Floats
from nextbar.support.errors import InputError


@dataclass(frozen=True)
class MinMax:
    """Maps `low` to 0 and `high` to 1. The default changes nothing."""

    low: float = 0.0
    high: float = 1.0

    @classmethod
    def fit(cls, prices: Floats) -> Self:
        """Give it only the training prices. As in scikit-learn, a constant is given a range of one."""
        low, high = float(prices.min()), float(prices.max())
        return cls(low, high if high > low else low + max(1.0, abs(low)))

    def scale(self, windows: Floats) -> Floats:
        return (windows - self.low) / (self.high - self.low)

    def restore(self, outputs: Floats, base: Floats) -> Floats:
        """`base` is the last price before each output."""
        return self.low + outputs * (self.high - self.low)


@dataclass(frozen=True)
class Relative:
    """Each window over the last price of the one before, less one. The first uses its own first price."""

    def scale(self, windows: Floats) -> Floats:
        bases = np.concatenate([windows[..., :1, :1], windows[..., :-1, -1:]], axis=-2)
        if not bases.all():
            raise InputError(
                "a price of zero leaves nothing to divide the next window by.\n"
                "Leave it out with --since or --until, or pass --no-normalize."
            )
        return windows / bases - 1

    def restore(self, outputs: Floats, base: Floats) -> Floats:
        return base * (1 + outputs)


Scaler = MinMax | Relative
SCALERS: dict[str, type[Scaler]] = {"min_max": MinMax, "relative": Relative}
