import pandas as pd
import pytest

from nextbar.data.read_options import ReadOptions
from nextbar.data.reader import load


@pytest.fixture
def read(tmp_path):
    """Save text, bytes or a frame as a file, and load it."""

    def save_and_load(content, name="sample.csv", **options):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load(tmp_path / name, ReadOptions(**options))

    return save_and_load


@pytest.fixture(params=["as a small file", "as a large file"])
def at_either_size(request, monkeypatch):
    """Large files take a quicker way through the reader, which must give the same answers."""
    if request.param == "as a large file":
        monkeypatch.setattr("nextbar.data.parse.grid._LARGE", 0)
