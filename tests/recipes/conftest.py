import numpy as np
import pandas as pd
import pytest
from samples import SHARED


@pytest.fixture(scope="session")
def walk():
    def make(bars=300, seed=0, freq="B", start="2015-01-01"):
        rng = np.random.default_rng(seed)
        close = 50 * np.exp(rng.normal(0.001, 0.01, bars).cumsum())
        opening = np.append(50, close[:-1]) * np.exp(rng.normal(0, 0.002, bars))
        prices = {"Open": opening, "High": close * 1.1, "Low": close * 0.9, "Close": close}
        return pd.DataFrame({"Date": pd.date_range(start, periods=bars, freq=freq), **prices}).round(
            dict.fromkeys(prices, 4)
        )

    return make


@pytest.fixture(scope="session")
def tiny():
    """Settings under which each recipe trains in a moment."""
    own = {
        "window-lstm": {"num_steps": 5, "lstm_size": 4, "max_epoch": 2},
        "stacked-lstm": {"t_step": 5, "units": 4, "epochs": 2},
        "house-rnn": {"n_steps": 5, "n_neurons": 4, "n_iter": 10, "runs": 2},
        "linear": {"sgd_epochs": 2, "adam_epochs": 2},
    }
    return {name: settings | {"compare": False} for name, settings in own.items()}


@pytest.fixture
def seeds():
    folder = SHARED / "seeds"
    if not folder.is_dir():
        pytest.skip("needs the real price files")
    return folder
