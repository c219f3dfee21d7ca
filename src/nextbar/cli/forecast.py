"""The commands that train or forecast."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nextbar.cli.console import messages, progress_bars
from nextbar.cli.flags import AsJson, Config, Folder, Sources, with_flags
from nextbar.cli.results import (
    backtest_files,
    check_out,
    deliver_backtest,
    deliver_forecast,
    forecast_files,
    show_evidence,
)
from nextbar.data.read_options import ReadOptions
from nextbar.report.terminal.text import plain
from nextbar.settings import Questions, Settings, make_settings
from nextbar.support.options import take, validate


@with_flags(Questions, Settings, ReadOptions)
def forecast(
    sources: Sources, out: Folder = None, as_json: AsJson = False, config: Config = None, **options: Any
) -> None:
    """Backtest, fit, forecast and report."""
    _forecast(sources, out, as_json, config, options)


@with_flags(Questions, Settings)
def demo(out: Folder = None, as_json: AsJson = False, config: Config = None, **options: Any) -> None:
    """Forecast the S&P 500, from the prices that arch ships."""
    from arch.data import sp500

    _forecast(sp500.load().assign(Symbol="S&P 500"), out, as_json, config, options)


@with_flags(Settings, ReadOptions)
def backtest(
    sources: Sources, out: Folder = None, as_json: AsJson = False, config: Config = None, **options: Any
) -> None:
    """Forecast from every past bar, and score the models."""
    import nextbar

    reading = take(ReadOptions, options)
    settings = make_settings(options, config)
    check_out(out, backtest_files(settings), sources, settings.covariates, settings.events)
    with progress_bars():
        result = nextbar.backtest(sources, config=config, **options, **reading)
    deliver_backtest(result, out, as_json)


@with_flags(Settings, ReadOptions)
def train(
    sources: Sources,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The file to write.")] = Path("model.nextbar"),
    as_json: AsJson = False,
    config: Config = None,
    **options: Any,
) -> None:
    """Backtest and fit, and save the model for `predict`."""
    from nextbar import Forecaster
    from nextbar.support.ownership import MODEL
    from nextbar.support.writing import check_file

    check_file(out, MODEL)
    reading = take(ReadOptions, options)
    with progress_bars():
        model = Forecaster(config=config, **options).fit(sources, **reading)
    model.save(out)
    assert model.evidence
    show_evidence(model.evidence.summary, as_json)
    messages.print(plain(f"Saved the model as {out}."), soft_wrap=True)


@with_flags(
    Questions,
    (Settings, "features", "covariates", "events", "device"),
    ReadOptions,
)
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `train` wrote.")],
    sources: Sources,
    out: Folder = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Forecast from newer prices with a saved model, without training."""
    import nextbar

    questions, reading = validate(Questions, take(Questions, options)), take(ReadOptions, options)
    saved = nextbar.load(model, **options)
    settings = saved.settings
    check_out(out, forecast_files(settings, questions), sources, settings.covariates, settings.events)
    deliver_forecast(saved.predict(sources, **reading), questions, out, as_json)


def _forecast(
    prices: Any, out: Path | None, as_json: bool, config: Path | None, options: dict[str, Any]
) -> None:
    from nextbar import Forecaster
    from nextbar.features.groups.covariates import amounts, read_covariates

    questions, reading = validate(Questions, take(Questions, options)), take(ReadOptions, options)
    model = Forecaster(config=config, **options)
    settings = model.settings
    names = [*forecast_files(settings, questions), *backtest_files(settings)]
    check_out(out, names, prices, settings.covariates, settings.events)
    covariates = read_covariates(settings) if questions.what_if else {}
    for change in questions.what_if:
        amounts(change, covariates, "--what-if")  # a slip is better found before the training than after
    with progress_bars():
        model.fit(prices, **reading)
    deliver_forecast(model.predict(), questions, out, as_json)
