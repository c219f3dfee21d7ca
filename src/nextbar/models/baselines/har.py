"""Corsi's HAR: coming volatility as a weighted sum of the last bar's, week's and month's.

The series' own long-run volatility stands in for the constant, so that one fit serves a whole panel.
"""

import numpy as np
import pandas as pd

from nextbar.features.trailing import Floats
from nextbar.features.volatility import VolatilityForecast

_TEXTBOOK, _DOUBT = np.array([0.1, 0.3, 0.3, 0.2]), 1.0
_QUIETEST = 0.05  # of the long-run volatility


def har_terms(scale: VolatilityForecast) -> Floats:
    """[bar 4]. Bars are measured as for the networks: by their highs and lows, where they have them."""
    sizes, long_run = pd.Series(scale.size), scale.spans[:, -1]
    means = [sizes.rolling(bars, min_periods=1).mean() for bars in scale.asset.timescale.steps]
    return np.column_stack([*np.fmax(means, _QUIETEST * long_run), long_run])


def fit_har(terms: Floats, outcomes: Floats) -> Floats:
    """Weights that are never negative, by least squares. Divide each row by its expected size first."""
    from scipy.optimize import nnls  # slow to import, and not needed to forecast

    x, y = np.vstack([terms, _DOUBT * np.eye(len(_TEXTBOOK))]), np.append(outcomes, _DOUBT * _TEXTBOOK)
    return np.maximum(nnls(x, y)[0], 1e-6)
