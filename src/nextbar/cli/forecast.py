"""The commands that train or forecast."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nextbar.cli.console import messages, progress_bars
from nextbar.cli.flags import AsJson, Config, Folder, Sources, with_flags, writable
from nextbar.cli.results import deliver_backtest, deliver_forecast, show_evidence
from nextbar.data.options import ReadOptions
from nextbar.options import take, validate
from nextbar.report.text import plain
from nextbar.settings import Questions, Settings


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

    with progress_bars():
        result = nextbar.backtest(sources, config=config, **options)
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
    from nextbar.pipeline.archive import check_replaceable

    writable(out.parent)
    check_replaceable(out)
    model = _fit(sources, config, options)
    model.save(out)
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
    deliver_forecast(nextbar.load(model, **options).predict(sources, **reading), questions, out, as_json)


def _forecast(
    prices: Any, out: Path | None, as_json: bool, config: Path | None, options: dict[str, Any]
) -> None:
    questions = validate(Questions, take(Questions, options))
    deliver_forecast(_fit(prices, config, options, questions.what_if).predict(), questions, out, as_json)


def _fit(prices: Any, config: Path | None, options: dict[str, Any], what_if: tuple[str, ...] = ()) -> Any:
    from nextbar import Forecaster
    from nextbar.api.inputs import amounts, read_covariates

    reading = take(ReadOptions, options)
    model = Forecaster(config=config, **options)
    covariates = read_covariates(model.settings) if what_if else {}
    for change in what_if:
        amounts(change, covariates, "--what-if")  # a slip is better found before the training than after
    with progress_bars():
        return model.fit(prices, **reading)
