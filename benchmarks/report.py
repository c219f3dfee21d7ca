"""How long the report takes to write, and how large it is.

python benchmarks/report.py DATA [--check]

DATA is a folder with panel/, which holds 70 daily stocks.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import nextbar

MOST_SECONDS = {"panel/AAPL.csv.gz": 0.5, "panel": 3.0}
MOST_MEGABYTES = 15


def measure(data: Path, name: str) -> bool:
    forecast = nextbar.Forecaster().fit(data / name).predict()
    # The command works these out for its tables, with or without the report.
    _ = forecast.summary, forecast.evidence.scores, forecast.evidence.by_phase
    with tempfile.TemporaryDirectory() as folder:
        path, start = Path(folder, "report.html"), time.perf_counter()
        forecast.report(path)
        seconds, megabytes = time.perf_counter() - start, path.stat().st_size / 1e6
    print(
        f"{name}: {seconds:.2f} s (at most {MOST_SECONDS[name]}), {megabytes:.1f} MB (at most {MOST_MEGABYTES})"
    )
    return seconds <= MOST_SECONDS[name] and megabytes <= MOST_MEGABYTES


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--check", action="store_true", help="Exit with 1 on a miss.")
    arguments = parser.parse_args()
    met = [measure(arguments.data, name) for name in MOST_SECONDS]
    sys.exit(arguments.check and not all(met))
