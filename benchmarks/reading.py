"""Time the reader beside `pandas.read_csv` and its date parsing.

    python benchmarks/reading.py [--check] [--rows N] [FILE_OR_FOLDER ...]

nextbar's side gives the tidy table and every history, with all its checks. pandas is told the date
format. The two sides take turns, and each keeps its best round. Files and folders given as arguments
are timed too; they need their dates in the first column.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nextbar.data.reader import load

TARGET = 2.0  # times pandas, on the large files
ROUNDS = 2


class Case(NamedTuple):
    name: str
    rows: int
    series: int
    step: str
    pattern: str


def write(case: Case, path: Path) -> None:
    random, length = np.random.default_rng(0), case.rows // case.series
    times = pa.array(pd.date_range("2000-01-03", periods=length, freq=case.step, unit="s"))
    close = 100 * np.exp(random.normal(0, 1e-4, (case.series, length)).cumsum(axis=1)).ravel()
    prices = {"Open": close * 1.001, "High": close * 1.004, "Low": close * 0.996, "Close": close}
    columns = {"Date": pa.concat_arrays([pc.strftime(times, case.pattern)] * case.series)}
    columns |= {name: values.round(4) for name, values in prices.items()}
    columns["Volume"] = random.integers(1_000, 1_000_000, len(close))
    if case.series > 1:
        columns["Symbol"] = np.repeat([f"S{number}" for number in range(case.series)], length)
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def with_pandas(source: Path, pattern: str | None) -> None:
    for path in sorted(source.glob("*.csv*")) if source.is_dir() else [source]:
        pd.to_datetime(pd.read_csv(path).iloc[:, 0], format=pattern)


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def compare(name: str, source: Path, pattern: str | None) -> float:
    rounds = [
        (seconds(lambda: load(source).table), seconds(lambda: with_pandas(source, pattern)))
        for _ in range(ROUNDS)
    ]
    ours, theirs = np.min(rounds, axis=0)
    print(f"{name:<48}{ours:>9.3f}{theirs:>9.3f}{ours / theirs:>7.2f}", flush=True)
    return ours / theirs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--check", action="store_true", help=f"fail above {TARGET}x on a large file")
    arguments = parser.parse_args()
    rows, missed = arguments.rows, False
    cases = [
        Case("daily bars", 2_500, 1, "B", "%Y-%m-%d"),
        Case("minute bars", rows, 1, "min", "%Y-%m-%d %H:%M:%S"),
        Case("minute bars, month first", rows, 1, "min", "%m/%d/%Y %H:%M"),
        Case("daily bars of 1,000 series", rows, 1_000, "B", "%Y-%m-%d"),
    ]
    print(f"{'seconds':<48}{'nextbar':>9}{'pandas':>9}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            write(case, path := Path(folder, "prices.csv"))
            ratio = compare(f"{case.rows:,} {case.name}", path, case.pattern)
            missed |= case.rows == rows and ratio > TARGET
    for source in arguments.sources:
        compare(source.name, source, None)
    return int(arguments.check and missed)


if __name__ == "__main__":
    sys.exit(main())
