"""`nextbar fetch`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from nextbar.cli.console import progress_bars, results
from nextbar.cli.flags import AsJson, with_flags
from nextbar.data.fetch.downloads import FetchOptions
from nextbar.report.terminal.text import plain
from nextbar.support.options import validate


@with_flags(FetchOptions)
def fetch(
    symbols: Annotated[
        list[str],
        typer.Argument(metavar="SYMBOL...", help="Yahoo's, such as AAPL, or FRED's, as fred:DGS10."),
    ],
    out: Annotated[
        Path,
        typer.Option(metavar="DIR", help="A folder for a file per symbol, or one FILE.csv for them all."),
    ] = Path(),
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Download prices from Yahoo, or economic series from FRED."""
    from nextbar.api.fetching import download_all
    from nextbar.report.terminal.results import times_as_text
    from nextbar.support.phrases import count

    with progress_bars():
        downloads = download_all(symbols, out, validate(FetchOptions, options))
    saved = []
    for name, path in downloads.files.items():
        times = downloads.tables[name]["time"]
        first, last = times_as_text(times.iloc[[0, -1]])
        saved.append({"series": name, "bars": len(times), "first": first, "last": last, "file": str(path)})
        if not as_json:
            line = f"{name}: {count(len(times), 'bar')} from {first} to {last}, in {path}"
            results.print(plain(line), soft_wrap=True)
    if as_json:
        failed = {name: str(error) for name, error in downloads.failures.items()}
        print(json.dumps({"saved": saved, "failed": failed}, indent=2))
    downloads.check()
