import json
import os

import pandas as pd
import pytest
from typer.testing import CliRunner

import nextbar
from data.fetch.conftest import chart, days
from nextbar.cli.main import app

ODD = ["../x", "^GSPC", "EURUSD=X", "=1+1", "<script>", "[red]", "M&M.NS", "CON.DE", "NA", "0700", "a?b#c"]


@pytest.mark.parametrize("symbol", ODD)
@pytest.mark.parametrize("source", ["yahoo", "fred"])
def test_a_symbol_names_the_series_and_never_a_path(services, tmp_path, symbol, source):
    if source == "yahoo":
        services.replies[symbol.upper()] = chart(days())
    else:
        services.replies[symbol] = "date,x\n2024-01-01,1.5\n2024-02-01,2.5\n2024-03-01,2\n"
    for _ in range(2):  # the second time, it must know its own file
        table = nextbar.fetch(symbol, tmp_path / "in" / "here", source=source)
    (file,) = (path for path in tmp_path.rglob("*") if path.is_file())
    assert file.parent == tmp_path / "in" / "here"
    assert not file.name.startswith((".", "CON."))
    assert "\n=" not in file.read_text()
    assert set(table["series"]) == {symbol}
    pd.testing.assert_frame_equal(nextbar.read(file.parent), table, check_dtype=False)


def test_a_newer_download_replaces_an_older_one(services):
    services.replies["AAPL"] = chart(days(last="2024-03-01"))
    nextbar.fetch("AAPL", ".")
    services.replies["AAPL"] = chart(days())
    nextbar.fetch("AAPL", ".")
    assert len(nextbar.read("AAPL.csv")) == len(days())


@pytest.mark.parametrize(
    ("edit", "options", "message"),
    [
        (str, {"since": "2024-01-03"}, "1 bar of AAPL"),
        (str, {"interval": "1wk"}, "bars of AAPL"),
        (lambda text: text.replace("AAPL", "MSFT"), {}, "holds MSFT"),
        (lambda text: text.replace("volume", "my_signal"), {}, "lacks its my_signal"),
        (lambda text: "Date,Close\n1990-01-02,1\n", {}, "not an earlier download"),
    ],
)
def test_data_that_the_download_lacks_is_not_overwritten(services, tmp_path, edit, options, message):
    services.replies["AAPL"], file = chart(days()), tmp_path / "AAPL.csv"
    nextbar.fetch("AAPL", ".")
    file.write_text(earlier := edit(file.read_text()))
    with pytest.raises(nextbar.InputError, match=message):
        nextbar.fetch("AAPL", ".", **options)
    assert file.read_text() == earlier
    nextbar.fetch("AAPL", ".", overwrite=True, **options)
    assert file.read_text() != earlier


def test_an_empty_file_is_filled(services, tmp_path):
    services.replies["AAPL"] = chart(days())
    (tmp_path / "AAPL.csv").touch()
    nextbar.fetch("AAPL", ".")
    assert len(nextbar.read("AAPL.csv")) == len(days())


@pytest.mark.skipif(os.name != "posix", reason="makes a named pipe")
@pytest.mark.parametrize("out", [".", "AAPL.csv"])
def test_a_pipe_is_refused_before_the_download_even_with_overwrite(services, tmp_path, out):
    os.mkfifo("AAPL.csv")
    with pytest.raises(nextbar.InputError, match="a pipe or a device"):
        nextbar.fetch("AAPL", out, overwrite=True)
    assert (tmp_path / "AAPL.csv").is_fifo() and not services.asked


def test_one_file_is_written_whole_or_not_at_all(services, tmp_path):
    services.replies |= {"A": chart(days()), "B": chart(days())}
    with pytest.raises(nextbar.InputError, match="Nothing was saved"):
        nextbar.fetch(["A", "TYPO"], "all.csv")
    assert not list(tmp_path.iterdir())
    nextbar.fetch(["A", "B", "a"], "all.csv")
    assert nextbar.read("all.csv")["series"].value_counts().to_dict() == dict.fromkeys("AB", len(days()))


def test_the_command_lists_what_it_saved_and_what_failed(services):
    services.replies["[RED]"] = chart(days())
    shown = CliRunner().invoke(app, ["fetch", "[red]", "--until", "2024-01"])
    assert shown.stdout == "[red]: 22 bars from 2024-01-02 to 2024-01-31, in _red_.csv\n"
    mixed = CliRunner().invoke(app, ["fetch", "TYPO", "[red]", "--json"])
    assert isinstance(mixed.exception, nextbar.InputError)
    report = json.loads(mixed.stdout)
    assert (list(report["failed"]), report["saved"][0]["last"]) == (["TYPO"], "2024-06-28")


def test_the_currency_is_recorded_as_yahoo_writes_it(services, tmp_path):
    services.replies["LSC.L"] = reply = chart(days())
    reply["chart"]["result"][0]["meta"]["currency"] = "GBp"
    services.replies["RATE"] = "date,x\n2024-01-01,1.5\n2024-02-01,2.5\n2024-03-01,2\n"
    table = nextbar.fetch(["LSC.L", "fred:RATE"], tmp_path / "both.csv")
    assert table.attrs["currency"] == {"LSC.L": "GBp"}
    assert set(pd.read_csv(tmp_path / "both.csv")["currency"].dropna()) == {"GBp"}
    assert set(nextbar.read(tmp_path / "both.csv")["series"]) == {"LSC.L", "RATE"}
