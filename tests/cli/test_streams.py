"""The command, when its standard streams are closed or full."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from samples import bars

pytestmark = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a shell and /dev/full")

FULL = "error: cannot write to standard output: No space left on device.\n       Redirect it elsewhere.\n"
INSPECT = "inspect prices.csv --out tidy.csv"
QUICK = "--sgd-epochs 1 --adam-epochs 1"


@pytest.fixture(autouse=True)
def prices(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bars(days=200).to_csv("prices.csv", index=False)


def shell(line, stdout=subprocess.DEVNULL):
    """The exit status and standard error without its notes."""
    arguments = ["sh", "-c", f'"$0" -m nextbar {line}', sys.executable]
    run = subprocess.run(arguments, stdout=stdout, stderr=subprocess.PIPE, text=True)
    return run.returncode, re.sub(r"note: .*\n", "", run.stderr)


@pytest.mark.parametrize("line", [INSPECT, f"{INSPECT} --json", "--help"])
def test_a_full_output_is_an_error(line):
    assert shell(f"{line} > /dev/full") == (2, FULL)


@pytest.mark.parametrize("line", [INSPECT, f"{INSPECT} --json"])
def test_a_closed_output_is_not_an_error(line):
    assert shell(f"{line} >&-") == (0, "")
    assert Path("tidy.csv").exists()


@pytest.mark.parametrize("flag", ["", "--json"])
def test_files_are_written_after_the_reader_of_a_pipe_has_left(flag):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        status, errors = shell(f"recipe linear prices.csv --no-compare --out out {QUICK} {flag}", pipe)
    assert status == 0, errors
    assert Path("out/report.html").exists()


@pytest.mark.parametrize("redirect", ["< /dev/null 2>&-", "< /dev/null 2> /dev/full", "<&- >&- 2>&-"])
def test_bad_input_exits_2_without_a_standard_error(redirect):
    assert shell(f"inspect - {redirect}")[0] == 2
