"""`nextbar recipe NAME`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nextbar.cli.console import progress_bars, results, say
from nextbar.cli.flags import AsJson, Folder, with_flags
from nextbar.cli.results import check_out, print_json
from nextbar.data.read_options import ReadOptions
from nextbar.recipes.hyperparameters import HouseRnn, Linear, Run, StackedLstm, WindowLstm
from nextbar.report.terminal.text import plain
from nextbar.support.errors import InputError
from nextbar.support.options import names, validate

if TYPE_CHECKING:
    from nextbar.recipes import Result

recipes = typer.Typer(
    name="recipe",
    help="Reproduce a classic tutorial, and score it honestly.",
    no_args_is_help=True,
    # The posts spell their flags with underscores.
    context_settings={"token_normalize_func": lambda name: name.replace("_", "-")},
)

Files = Annotated[list[Path] | None, typer.Argument(metavar="PRICES...", help="Price files, or a folder.")]
TwoFiles = Annotated[
    list[Path], typer.Argument(metavar="PRICES [TEST]", help="One file, or a training and a test file.")
]
AnyTable = Annotated[
    list[Path] | None, typer.Argument(metavar="FILE", help="Prices, or any table with --x and --y.")
]
Saved = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Use this saved model, or an earlier --out, without training."),
]
Symbol = Annotated[str | None, typer.Option(metavar="SYMBOL", help="Without PRICES, read data/SYMBOL.csv.")]
Train = Annotated[
    bool, typer.Option("--train", help="Without PRICES, train and save under models/ instead of loading.")
]

_DATA, _MODELS = Path("data"), Path("models")
_NOT_PRICES = ("constituents", ".")  # the post keeps its list of companies beside their prices
_SHOWN_ROWS = 12  # of the forecast


@recipes.command("window-lstm")
@with_flags(WindowLstm, Run, ReadOptions)
def window_lstm(
    sources: Files = None,
    out: Folder = None,
    as_json: AsJson = False,
    model: Saved = None,
    stock_symbol: Symbol = None,
    train: Train = False,
    **options: Any,
) -> None:
    """An LSTM on windows of prices, each relative to the one before; one stock or many."""
    if train and model:
        raise InputError("--train makes a new model and --model uses an old one.\nLeave one out.")
    if sources:
        chosen = {"series": [stock_symbol]} if stock_symbol else {}
        _run("window-lstm", sources, out, as_json, model, chosen | options)
        return
    files, model_file = _original_layout(stock_symbol, options)
    if not train and not model and not model_file.exists():
        raise InputError(f"there is no saved model at {model_file}.\nAdd --train to make it.")
    load_from, save_as = (None, model_file) if train else (model or model_file, None)
    _run("window-lstm", files, out, as_json, load_from, options, save_as)


@recipes.command("stacked-lstm")
@with_flags(StackedLstm, Run, ReadOptions)
def stacked_lstm(
    sources: TwoFiles, out: Folder = None, as_json: AsJson = False, model: Saved = None, **options: Any
) -> None:
    """Two LSTM layers on the last 60 opening prices, min-max scaled."""
    _run("stacked-lstm", sources, out, as_json, model, options)


@recipes.command("house-rnn")
@with_flags(HouseRnn, Run, ReadOptions)
def house_rnn(
    sources: Files = None, out: Folder = None, as_json: AsJson = False, model: Saved = None, **options: Any
) -> None:
    """A ReLU RNN of 1,000 units on monthly house prices, trained to an error threshold."""
    _run("house-rnn", sources, out, as_json, model, options)


@recipes.command("linear")
@with_flags(Linear, Run, ReadOptions)
def linear(
    sources: AnyTable = None, out: Folder = None, as_json: AsJson = False, model: Saved = None, **options: Any
) -> None:
    """A straight line by gradient descent, on a file or on generated points."""
    _run("linear", sources, out, as_json, model, options)


def _original_layout(symbol: str | None, options: dict[str, Any]) -> tuple[list[Path], Path]:
    """The files under data/, and where the model of this shape is kept."""
    if symbol is not None and Path(f"{symbol}.csv").name != f"{symbol}.csv":
        raise InputError(f"--stock-symbol {symbol!r} is not a symbol.\nGive a file's path as PRICES instead.")
    if symbol:
        files = [_DATA / f"{symbol}.csv"]
    else:
        files = sorted(path for path in _DATA.glob("*.csv") if not path.name.startswith(_NOT_PRICES))
    if not files:
        raise InputError("there are no prices.\nGive PRICES, or put SYMBOL.csv files in a folder named data.")
    asked = validate(WindowLstm, {name: options[name] for name in names(WindowLstm) if name in options})
    shape = f"lstm{asked.lstm_size}_step{asked.num_steps}_input{asked.input_size}_embed{asked.embed_size}"
    return files, _MODELS / f"{symbol or f'{asked.stock_count}_stocks'}_{shape}.nextbar"


def _run(
    name: str,
    sources: list[Path] | None,
    out: Path | None,
    as_json: bool,
    model: Path | None,
    options: dict[str, Any],
    save_as: Path | None = None,
) -> None:
    from nextbar.recipes import run
    from nextbar.support.ownership import MODEL
    from nextbar.support.serialise import records
    from nextbar.support.writing import check_file

    # A line's data may have no dates.
    tables = [] if name == "linear" else ["predictions.csv", "forecast.csv"]
    check_out(out, ["summary.json", "report.html", "model.nextbar", *tables], sources)
    if save_as:
        check_file(save_as, MODEL)
    with progress_bars():
        result = run(name, sources or None, model=model, **options)
    if as_json:
        print_json(result.summary | {"forecast": [] if result.forecast is None else records(result.forecast)})
    else:
        _show(result)
    if save_as:
        result.model.save(save_as)
        say(f"Saved the model as {save_as}.")
    if out:
        result.save(out)
        say(f"Wrote {out / 'report.html'}, with the tables and the model beside it.")


def _show(result: "Result") -> None:
    from nextbar.report.terminal.renderables import terminal_table

    tables = dict(result.shown_tables)
    if result.forecast is not None:
        ahead = result.forecast
        if ahead["series"].nunique() > 1:
            ahead = ahead[ahead["step"] == ahead["step"].max()].drop(columns="step")
        else:
            ahead = ahead.drop(columns=["series", "step", "base"])
        tables["The forecast"] = _condensed(ahead.drop(columns="origin").head(_SHOWN_ROWS))
    for title, table in tables.items():
        results.print(terminal_table(title, table))
    for sentence in result.verdict:
        results.print(plain(sentence), soft_wrap=True)


def _condensed(ahead: Any) -> Any:
    """Several runs as their mean at each threshold, and the default model without its range."""
    runs = ahead.filter(regex=r"^run\d+_")
    means = runs.T.groupby(lambda name: f"mean of runs, MSE {name.split('_mse')[1]}", sort=False).mean().T
    return ahead.drop(columns=[*runs, *ahead.filter(like="nextbar_q")]).join(means)
