"""The commands that read and download prices: inspect and fetch."""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from nextbar.cli.console import progress_bars, results
from nextbar.cli.flags import AsJson, Sources, with_flags
from nextbar.cli.results import print_json
from nextbar.data.fetch.downloads import FetchOptions
from nextbar.data.read_options import ReadOptions
from nextbar.report.terminal.text import plain
from nextbar.support.options import validate


@with_flags(ReadOptions)
def inspect(
    sources: Sources,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the tidy table as CSV.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="List every row, not the first few.")] = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Show how the prices were read, and what is odd in them."""
    from nextbar.data.parse.sources import input_files
    from nextbar.data.reader import load
    from nextbar.data.vocabulary import GIVEN_SPLIT, ROLES
    from nextbar.report.terminal.inspection import describe, render
    from nextbar.support.ownership import TIDY_TABLE, tidy_table
    from nextbar.support.serialise import write_csv
    from nextbar.support.writing import check_file, write_file

    if out:
        check_file(out, TIDY_TABLE, input_files(sources))
    prices = load(sources, validate(ReadOptions, options))
    if out:
        expected = tidy_table([*ROLES, GIVEN_SPLIT, *prices.table], prices.bars)
        write_file(out, lambda path: write_csv(prices.table, path), expected)
    if as_json:
        print_json(describe(prices))
        return
    results.print(render(prices, everything))
    for note in prices.remarks:
        logging.getLogger("nextbar").info(note)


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
    from nextbar.report.formatting import times_as_text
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
        print_json({"saved": saved, "failed": failed})
    downloads.check()
