"""The defaults that follow from a series' frequency, and from nothing else in the file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Timescale:
    """Lengths are in bars."""

    unit: str
    steps: tuple[int, ...]  # scored by default; the last is the default horizon
    warm_up: int  # before the trailing estimates mean anything
    halflife: float  # of the trailing volatility
    window: int  # of a training sequence
    season: int = 1  # the length of a yearly pattern
    slow: bool = False  # momentum is expected, rather than needing proof
    drift: float = 0.0  # expected before any data is seen, in volatilities per bar

    def bars_needed(self, horizon: int) -> int:
        """The shortest history that holds a few separate outcomes of this horizon."""
        return 3 * self.warm_up + 4 * horizon

    @property
    def daily_or_faster(self) -> bool:
        """Daily or faster: the last few bars say a lot about the size of the next move."""
        return self.unit in ("intraday", "daily")


TIMESCALES = {
    timescale.unit: timescale
    for timescale in (
        Timescale("intraday", (1, 6, 24), warm_up=12, halflife=30, window=128),
        Timescale("daily", (1, 5, 21), warm_up=12, halflife=30, window=128, drift=0.025),
        Timescale("weekly", (1, 4, 13), warm_up=6, halflife=20, window=64, season=52, drift=0.04),
        Timescale("monthly", (1, 3, 12), warm_up=4, halflife=18, window=48, season=12, slow=True),
        Timescale("quarterly", (1, 2, 4), warm_up=3, halflife=10, window=24, season=4, slow=True),
        Timescale("yearly", (1, 2, 3), warm_up=2, halflife=8, window=12, slow=True),
        Timescale("irregular", (1, 3, 6), warm_up=6, halflife=20, window=48),
    )
}
