"""The Theta method on the log level: simple smoothing plus half the long-run slope, seasonally adjusted."""

import numpy as np

from nextbar.models.baselines import smoothing
from nextbar.models.baselines.smoothing import ALPHA, LEVEL, PHI, SEASON, TREND, Smoother, straight_line
from nextbar.support.arrays import Floats, Integers

_ALPHAS = (0.02, 0.2, 0.5, 0.9)
_CRITICAL = 1.645  # a two-sided test at 10%
_LARGEST_LOG = 100.0  # keeps its exponential finite


class Theta(Smoother):
    name, label = "theta", "Theta"

    def choose(self, values: Floats, seasons: Integers) -> tuple[Floats, int]:
        indices = smoothing.seasonal_indices(values, seasons, self.period)
        estimated = 3 + self.period - 1
        if indices is None or not is_seasonal(values, self.period):
            indices, estimated = np.zeros(self.period), 3
        adjusted = values - indices[seasons]
        guesses = np.zeros((len(_ALPHAS), SEASON + self.period))
        guesses[:, ALPHA], guesses[:, PHI] = _ALPHAS, 1
        guesses[:, LEVEL] = adjusted[0]
        model, _ = smoothing.estimate(guesses, [ALPHA, LEVEL], adjusted, seasons)
        # Hyndman and Billah (2003) showed that the method is simple smoothing with this fixed drift.
        drift = _slope(adjusted, smoothing.smooth(model, adjusted, seasons, (1,))[-1, 0]) / 2
        model[LEVEL], model[TREND], model[SEASON:] = model[LEVEL] - drift, drift, indices
        return model, estimated


def _slope(logs: Floats, latest: float) -> float:
    """The slope of the prices as a share of the latest level, or that of their logs if it is gentler.

    The first is the method's own. After a collapse it would lead to zero within a few bars.
    """
    prices = np.exp(np.minimum(logs - latest, _LARGEST_LOG))
    return min(straight_line(prices)[1], straight_line(logs)[1], key=abs)


def is_seasonal(values: Floats, period: int) -> bool:
    """Whether the autocorrelation at one year stands out, by Bartlett's standard error."""
    centred = values - values.mean()
    covariances = np.correlate(np.append(centred, np.zeros(period)), centred, "valid") ** 2
    return bool(len(values) * covariances[-1] > _CRITICAL**2 * (covariances[0] + 2 * covariances[1:-1].sum()))
