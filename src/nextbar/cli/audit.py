"""`nextbar audit`."""

import json
from typing import Annotated, Any

import typer

from nextbar.cli.console import progress_bars, results
from nextbar.cli.flags import AsJson, Config, Sources, with_flags
from nextbar.data.read_options import ReadOptions
from nextbar.report.terminal.text import plain
from nextbar.settings import Settings


@with_flags(Settings, ReadOptions)
def audit(
    sources: Sources,
    cut: Annotated[
        str | None, typer.Option(metavar="DATE", help="Tamper with everything after this.")
    ] = None,
    as_json: AsJson = False,
    config: Config = None,
    **options: Any,
) -> None:
    """Check that no forecast changes when later data does. Exits 1 if one does."""
    import nextbar
    from nextbar.support.serialise import records

    with progress_bars():
        found = nextbar.audit(sources, cut=cut, config=config, **options)
    if as_json:
        checks = records(found.checks)
        print(json.dumps({"passed": found.passed, "leaks": found.leaks, "checks": checks}, indent=2))
    else:
        results.print(plain(found))
    raise typer.Exit(0 if found.passed else 1)
