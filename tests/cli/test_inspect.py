"""The `inspect` command."""

import json
import subprocess
import sys

import pytest
from data.samples import candles, with_split

from nextbar.cli.main import main


@pytest.fixture
def path(tmp_path):
    frame = with_split(candles(), 60, 4).assign(Symbol="[red]ACME")
    frame.loc[10:19, "Close"] = None
    frame.to_csv(tmp_path / "acme.csv", index=False)
    return tmp_path / "acme.csv"


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["inspect", *map(str, arguments)])
    return stop.value.code, *capsys.readouterr()


def test_it_shows_the_span_the_columns_and_what_was_done(capsys, path):
    code, shown, notes = run(capsys, path)
    assert code == 0 and "stale" in notes
    for text in ("[red]ACME", "2021-06-18", "daily", "weekdays", "close = Close", "2021-03-29 (4:1)"):
        assert text in " ".join(shown.split())
    assert "Dropped 10 rows with no price" in shown and "2021-01-29" not in shown
    assert "2021-01-29" in run(capsys, path, "--all")[1]


def test_json_and_the_clean_file(capsys, path):
    clean = path.with_name("clean.csv")
    report = json.loads(run(capsys, path, "--json", "--since", "2021-01-05", "--out", clean)[1])
    assert (report["series"][0]["bars"], report["series"][0]["columns"]["series"]) == (109, "Symbol")
    assert [len(finding["at"]) for finding in report["findings"] if finding["action"] == "dropped"] == [10]
    header, first, *_ = clean.read_text().splitlines()
    assert header == "series,time,close,open,high,low,volume" and first.startswith("[red]ACME,2021-01-05,")


def test_it_never_overwrites_its_input(capsys, path):
    before = path.read_bytes()
    code, _, error = run(capsys, path, "--out", path)
    assert (code, path.read_bytes()) == (2, before) and "would replace" in error


def test_it_loads_no_network_libraries(path):
    command = [sys.executable, "-X", "importtime", "-m", "nextbar", "inspect", str(path)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.split("|")[-1].strip() for line in lines}
    assert "pandas" in imported and not imported & {"torch", "numba", "arch"}
