"""How often `compare` finds what was planted, and what multivariate inputs are worth on real prices.

    python benchmarks/compare.py [--check] [--seeds 20] [--only NAME ...] [--panel FOLDER]

Each simulated series has 2,500 daily bars and gets the whole `features` study, so the planted input must
stand out after allowing for all the others that are tried.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import nextbar

BARS = 2500
CORRELATION = 0.25  # of a return with the driver's last change, or with the last return
# Calm, then turbulent: the daily volatility, the drift, and the chance of staying.
PHASES = np.array([[0.008, 0.02], [0.0005, -0.001], [0.99, 0.98]])
# By case: the input that is judged, the base's groups, and the least and most finds in 20.
CASES = {
    "driver": ("driver", (), 16, 20),
    "noise": ("driver", (), 0, 3),
    # Each base lacks the groups that would find the same thing by other means.
    "momentum": ("returns", ("volatility", "calendar"), 16, 20),
    "phases": ("phases", ("returns", "calendar"), 16, 20),
}


def simulate(case: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The prices, and an outside series that matters only to the case `driver`."""
    random = np.random.default_rng([seed, list(CASES).index(case)])
    shocks, news = random.standard_normal((2, BARS))
    changes, own, phase = 0.01 * shocks, np.sqrt(1 - CORRELATION**2), 0
    for bar in range(1, BARS):
        if case == "driver":
            changes[bar] = own * changes[bar] + CORRELATION * 0.01 * news[bar - 1]
        elif case == "momentum":
            changes[bar] = own * changes[bar] + CORRELATION * changes[bar - 1]
        elif case == "phases":
            phase ^= random.random() > PHASES[2, phase]
            changes[bar] = PHASES[0, phase] * shocks[bar] + PHASES[1, phase]
    dates = pd.bdate_range("2010-01-04", periods=BARS)
    return (
        pd.DataFrame({"series": "price", "time": dates, "close": 100 * np.exp(np.cumsum(changes))}),
        pd.DataFrame({"series": "driver", "time": dates, "close": 100 * np.exp(0.01 * np.cumsum(news))}),
    )


def trial(case: str, seed: int, **settings: int) -> tuple[bool, float]:
    """Whether the input was called useful, and the share of the loss that it saved."""
    (prices, driver), (subject, features, *_) = simulate(case, seed), CASES[case]
    covariates = [driver] if subject == "driver" else []
    result = nextbar.compare(
        prices, "features", features=features, covariates=covariates, seed=seed, **settings
    )
    ratios = result.table.set_index("variant")["vs_base"]
    ratio = 1 / ratios["without driver"] if covariates else ratios[f"with {subject}"]
    return result.inputs[subject] == "useful", 1 - ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--check", action="store_true", help="exit 1 if a target is missed")
    parser.add_argument("--seeds", type=int, default=20, help="series of each case")
    parser.add_argument("--only", nargs="*", choices=CASES, default=list(CASES), help="these cases, or none")
    parser.add_argument("--panel", type=Path, help="real prices for univariate against multivariate")
    arguments = parser.parse_args()
    seeds, missed = arguments.seeds, False
    for case in arguments.only:
        found, gains = np.transpose([trial(case, seed) for seed in range(seeds)])
        least, most = CASES[case][2:]
        met = least * seeds <= 20 * found.sum() <= most * seeds
        missed |= not met
        print(
            f"{case:9} useful in {found.sum():2.0f} of {seeds}, median gain {np.median(gains):+.2%}  "
            f"target {least} to {most} in 20{'' if met else '  MISSED'}",
            flush=True,
        )
    if arguments.panel:
        started = time.perf_counter()
        result = nextbar.compare(arguments.panel)
        seconds, summary = time.perf_counter() - started, result.summary
        print(f"\n{len(summary['series'])} series, {result.forecasts:,} forecasts, {seconds:.0f} s")
        print(f"Scored from {summary['refits'][0][:10]}, at steps {summary['steps']}")
        print(result.table.drop(columns="role").to_string(index=False, float_format="%.4f"))
        print(result.verdict)
    sys.exit(arguments.check and missed)


if __name__ == "__main__":
    main()
