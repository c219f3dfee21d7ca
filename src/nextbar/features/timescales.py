"""The defaults that follow from a series' frequency, and from nothing else in the file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Timescale:
    """All in bars."""

    steps: tuple[int, ...]  # scored by default; the last is the default horizon
    warm_up: int  # before the trailing estimates mean anything
    halflife: float  # of the trailing volatility
    window: int  # of a training sequence
    centre_gain: float  # how freely the networks may move the median: slow series have momentum

    def bars_needed(self, horizon: int) -> int:
        """The shortest history that holds a few separate outcomes of this horizon."""
        return 3 * self.warm_up + 4 * horizon


TIMESCALES = {
    "intraday": Timescale((1, 6, 24), warm_up=12, halflife=30, window=128, centre_gain=0.0),
    "daily": Timescale((1, 5, 21), warm_up=12, halflife=30, window=128, centre_gain=0.0),
    "weekly": Timescale((1, 4, 13), warm_up=6, halflife=20, window=64, centre_gain=0.1),
    "monthly": Timescale((1, 3, 12), warm_up=4, halflife=18, window=48, centre_gain=1.0),
    "quarterly": Timescale((1, 2, 4), warm_up=3, halflife=10, window=24, centre_gain=1.0),
    "yearly": Timescale((1, 2, 3), warm_up=2, halflife=8, window=12, centre_gain=1.0),
    "irregular": Timescale((1, 3, 6), warm_up=6, halflife=20, window=48, centre_gain=0.3),
}
