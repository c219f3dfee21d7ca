"""The S&P 500 backtest as a whole process: nextbar beside NeuralForecast's LSTM on the same folds.

    pip install ".[peers]"
    python benchmarks/peers.py SP500.csv [--check] [--rounds 3]

Each side starts Python, reads the file, refits every 1,008 bars from 1998-11-02, and forecasts quantiles
up to 21 bars ahead from every bar. nextbar has its defaults, so it also fits every baseline and scores
them all. The "small" peer has one layer of 32 units and is fed returns; "trimmed" is the same with a
tenth of the library's default training; "defaults" is the library's own model, fed prices, and runs once.
Beside each peer is its pinball loss at one bar as a ratio to GARCH's.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

START, REFIT_EVERY, HORIZON = "1998-11-02", 1008, 21
SMALL = {"input_size": 64, "encoder_hidden_size": 32, "encoder_n_layers": 1, "decoder_hidden_size": 32}
PEERS = {"small": SMALL, "trimmed": SMALL | {"max_steps": 200, "windows_batch_size": 64}, "defaults": {}}
GARCH_LOSS = 0.002473  # at one bar, on these folds
TARGETS = {"small": 3, "trimmed": 0, "defaults": 20}


def run_peer(path, kind):
    import numpy as np
    import pandas as pd
    from neuralforecast import NeuralForecast
    from neuralforecast.losses.pytorch import MQLoss
    from neuralforecast.models import LSTM

    prices = pd.read_csv(path, parse_dates=["Date"])
    values = 100 * np.log(prices["Close"]).diff().fillna(0) if kind != "defaults" else prices["Close"]
    table = pd.DataFrame({"unique_id": 0, "ds": np.arange(len(prices)), "y": values})
    origins = int((prices["Date"] >= START).sum()) - HORIZON
    quiet = {
        "logger": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "accelerator": "cpu",
    }
    model = LSTM(HORIZON, loss=MQLoss(level=[20, 40, 60, 80, 90, 95]), **quiet, **PEERS[kind])
    # One fit, then one pass over the fold's origins: its own `refit` would predict them one call at a time.
    errors = []
    for first in range(len(table) - HORIZON - origins, len(table) - HORIZON, REFIT_EVERY):
        known = table[: first + REFIT_EVERY + HORIZON]
        found = NeuralForecast([model], freq=1).cross_validation(
            known, n_windows=len(known) - HORIZON - first, step_size=1
        )
        found = found[found["ds"] == found["cutoff"] + 1]
        quantiles, actual = np.sort(found.filter(like="LSTM")), found[["y"]].to_numpy()
        errors.append(
            (actual - quantiles) / 100 if kind != "defaults" else np.log(actual / quantiles.clip(1e-9))
        )
    errors, levels = np.concatenate(errors), np.array([0.025, 0.05, *np.arange(1, 10) / 10, 0.95, 0.975])
    print(np.mean(errors * (levels - (errors < 0))) / GARCH_LOSS)


def timed(*arguments):
    """Seconds, and the last line printed."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        run = subprocess.run(
            [sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True, cwd=folder
        )
        return time.perf_counter() - started, run.stdout.splitlines()[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("prices", type=lambda text: Path(text).resolve())
    parser.add_argument("--check", action="store_true", help="exit 1 if a target is missed")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=TARGETS)
    parser.add_argument("--peer", choices=TARGETS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer:
        return run_peer(arguments.prices, arguments.peer)
    command = ["-m", "nextbar", "backtest", arguments.prices, "--start", START, "--refit-every", REFIT_EVERY]
    ours, missed = min(timed(*command, "--out", "out")[0] for _ in range(arguments.rounds + 1)), False
    print(f"nextbar                   {ours:6.1f} s", flush=True)
    for kind in [arguments.only] if arguments.only else TARGETS:
        peer = [Path(__file__).resolve(), arguments.prices, "--peer", kind]
        theirs, loss = min(timed(*peer) for _ in range(1 if kind == "defaults" else arguments.rounds))
        missed |= (miss := theirs / ours < TARGETS[kind])
        target = f"target {TARGETS[kind]}x {'MISSED' * miss}" * bool(TARGETS[kind])
        print(
            f"NeuralForecast, {kind:9} {theirs:6.1f} s {theirs / ours:6.1f}x  loss {float(loss):.3f}  {target}",
            flush=True,
        )
    return sys.exit(arguments.check and missed)


if __name__ == "__main__":
    main()
