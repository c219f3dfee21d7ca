import json
from pathlib import Path

import pytest

from nextbar.cli.main import app
from nextbar.support.errors import InputError

ORIGINAL = ["--stock_symbol=SP500", "--input_size=1", "--lstm_size=4", "--no-compare"]


@pytest.fixture
def recipe(tmp_path, monkeypatch, capsys, walk):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    walk().to_csv("data/SP500.csv", index=False)

    def call(*arguments):
        app(["recipe", *arguments], standalone_mode=False)
        return capsys.readouterr().out

    return call


def test_the_original_spelling_trains_and_then_loads(recipe):
    with pytest.raises(InputError, match="Add --train"):
        recipe("window-lstm", *ORIGINAL)
    trained = json.loads(recipe("window-lstm", *ORIGINAL, "--train", "--max_epoch=1", "--json"))
    assert json.loads(recipe("window-lstm", *ORIGINAL, "--json")) == trained
    with pytest.raises(InputError, match="trained with --max-epoch 1, not 2"):
        recipe("window-lstm", *ORIGINAL, "--max_epoch=2")
    with pytest.raises(InputError, match="is of window-lstm, not linear"):
        recipe("linear", "--model", str(next(Path("models").iterdir())))


def test_a_symbol_never_becomes_a_path(recipe):
    with pytest.raises(InputError, match="not a symbol"):
        recipe("window-lstm", "--stock_symbol=../data/SP500", "--train")


def test_names_stay_text_in_the_terminal_the_page_and_the_tables(recipe, walk):
    names = ["<script>alert(1)</script>", "=1+1", "[red]x"]
    for number, name in enumerate(names):
        walk(seed=number).assign(Symbol=name).to_csv(f"{number}.csv", index=False)
    shown = recipe("window-lstm", "0.csv", "1.csv", "2.csv", *ORIGINAL[1:], "--max-epoch=1", "--out=out")
    assert "[red]x" in shown
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert names[0] not in page
    assert "&lt;script&gt;alert(1)" in page
    assert "<script src" not in page
    assert "\n'=1+1," in Path("out/forecast.csv").read_text()


def test_the_results_never_replace_the_prices(recipe):
    Path("data/SP500.csv").rename("data/forecast.csv")
    with pytest.raises(InputError, match="read as input"):
        recipe("linear", "data/forecast.csv", "--out", "data")
