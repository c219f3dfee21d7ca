"""`nextbar compare`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from nextbar.cli.console import messages, progress_bars, results
from nextbar.cli.flags import AsJson, Config, Sources, with_flags
from nextbar.cli.results import check_out
from nextbar.data.read_options import ReadOptions
from nextbar.report.terminal.text import plain
from nextbar.settings import Settings

_STUDY = (
    "multivariate (the default: against univariate), features (each input left out or added), "
    "cells or bidirectional. Repeat for more."
)
_VARY = (
    "Values to try for any setting, as hidden=16,64. Put ; between values that have commas. Repeat for more."
)


@with_flags(Settings, ReadOptions)
def compare(
    sources: Sources,
    study: Annotated[list[str] | None, typer.Option(metavar="NAME", help=_STUDY)] = None,
    vary: Annotated[list[str] | None, typer.Option(metavar="SETTING=A,B", help=_VARY)] = None,
    grid: Annotated[bool, typer.Option("--grid", help="Try every combination of the --vary values.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the ranking and best.toml here.")
    ] = None,
    as_json: AsJson = False,
    config: Config = None,
    **options: Any,
) -> None:
    """Rank variants of the settings on the same folds."""
    import nextbar
    from nextbar.tools.compare.sentences import comparison_lines

    check_out(out, ["comparison.csv", "summary.json", "best.toml"], sources)
    with progress_bars():
        result = nextbar.compare(sources, study or (), vary=vary or (), grid=grid, config=config, **options)
    if as_json:
        print(json.dumps(result.summary, indent=2))
    else:
        results.print(comparison_lines(result.table, result.sentences, result.forecasts, result.least_gain))
    if out:
        result.save(out)
        messages.print(
            plain(f"Wrote the ranking to {out}. Use --config {out / 'best.toml'}."), soft_wrap=True
        )
