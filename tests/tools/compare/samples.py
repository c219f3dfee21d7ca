import runpy
from pathlib import Path

BENCHMARK = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "compare.py"))
QUICK = {"members": 1, "iterations": 3, "hidden": 8}


def planted(case="driver", seed=0, bars=700):
    """Prices and an outside series."""
    return tuple(table.head(bars) for table in BENCHMARK["simulate"](case, seed))
