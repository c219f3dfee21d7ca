"""`nextbar inspect`."""

import json
import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from nextbar.cli.console import results
from nextbar.cli.flags import AsJson, Sources, with_flags
from nextbar.data.read_options import ReadOptions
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
        print(json.dumps(describe(prices), indent=2))
        return
    results.print(render(prices, everything))
    for note in prices.remarks:
        logging.getLogger("nextbar").info(note)
