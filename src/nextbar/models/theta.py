"""The Theta method on the log level: simple smoothing plus half the long-run slope, seasonally adjusted."""

import numpy as np

from nextbar.features.trailing import Floats
from nextbar.models.smoother import Smoother, seasonal_indices, straight_line
from nextbar.models.smoothing import ALPHA, LEVEL, PHI, SEASON, TREND, Integers, estimate

_ALPHAS = (0.02, 0.2, 0.5, 0.9)
_CRITICAL = 1.645  # a two-sided test at 10%


class Theta(Smoother):
    name, label = "theta", "Theta"

    def choose(self, values: Floats, seasons: Integers) -> tuple[Floats, int]:
        indices = seasonal_indices(values, seasons, self.period)
        estimated = 3 + self.period - 1
        if indices is None or not is_seasonal(values, self.period):
            indices, estimated = np.zeros(self.period), 3
        adjusted = values - indices[seasons]
        guesses = np.zeros((len(_ALPHAS), SEASON + self.period))
        guesses[:, ALPHA], guesses[:, PHI] = _ALPHAS, 1
        guesses[:, LEVEL], guesses[:, SEASON:] = adjusted[0], indices
        model, _ = estimate(guesses, [ALPHA, LEVEL], values, seasons)
        # Hyndman and Billah (2003) showed that the method is simple smoothing with this fixed drift.
        model[TREND] = straight_line(adjusted)[1] / 2
        model[LEVEL] -= model[TREND]
        return model, estimated


def is_seasonal(values: Floats, period: int) -> bool:
    """Whether the autocorrelation at one year stands out, by Bartlett's standard error."""
    centred = values - values.mean()
    covariances = np.correlate(np.append(centred, np.zeros(period)), centred, "valid") ** 2
    return bool(len(values) * covariances[-1] > _CRITICAL**2 * (covariances[0] + 2 * covariances[1:-1].sum()))
