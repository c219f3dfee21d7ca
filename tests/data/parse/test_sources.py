"""Files, folders, archives, workbooks, standard input and frames."""

import bz2
import datetime
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest

from data.samples import assert_same_bars, candles, days, minutes, with_split
from nextbar.data import limits
from nextbar.data.read_options import ReadOptions
from nextbar.data.reader import load
from nextbar.support.errors import InputError
from nextbar.support.serialise import write_csv

CSV = candles().to_csv(index=False).encode()


def zipped(**members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(f"{name}.csv", content)
    return packed.getvalue()


def workbook(**sheets):
    packed = io.BytesIO()
    with pd.ExcelWriter(packed) as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False, startrow=2, startcol=1)
    return packed.getvalue()


PACKED = {
    "BRK.B.csv.gz": gzip.compress(CSV),
    "BRK.B.CSV.bz2": bz2.compress(CSV),
    "BRK.B.csv.xz": lzma.compress(CSV),
    "any.zip": zipped(**{"inner/BRK.B": CSV, "__MACOSX/._BRK.B": b"\0"}),
    "BRK.B.xlsx": workbook(About=pd.DataFrame({"Note": ["hello"]}), Data=candles()),
    "BRK.B.parquet": candles().set_index("Date").to_parquet(),
    "BRK.B.xls": CSV,
}


@pytest.mark.parametrize("name", PACKED)
def test_formats(read, name):
    (history,) = read(PACKED[name], name).histories
    assert history.name == "BRK.B"
    assert_same_bars(history, read(CSV).histories[0])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_encodings(read, encoding):
    text = "Date;Société Générale\n2024-01-15;£1,5\n2024-01-16;£2,5\n"
    (history,) = read(text.encode(encoding)).histories
    assert (history.name, history.close.tolist()) == ("Société Générale", [1.5, 2.5])


def test_valid_utf8_is_never_taken_for_a_code_page(read):
    (history,) = read("observation_date,€\n2024-04-15,5061.82\n2024-04-16,5051.41\n").histories
    assert history.name == "€"


def test_a_named_encoding(read):
    content = "Дата;Открытие;Закрытие\n15.01.2024;1,5;2,5\n".encode("cp1251")
    assert read(content, encoding="cp1251").histories[0].close.tolist() == [2.5]
    with pytest.raises(InputError, match="no encoding 'klingon'"):
        read(content, encoding="klingon")


def test_sheets(read):
    content = workbook(Volumes=candles(level=5), Prices=candles(level=100))
    assert read(content, "a.xlsx").histories[0].open[0] == pytest.approx(100, rel=0.02)
    assert read(content, "a.xlsx", sheet="volumes").histories[0].open[0] == pytest.approx(5, rel=0.02)
    with pytest.raises(InputError, match="--sheet one of Volumes, Prices"):
        read(content, "a.xlsx", sheet="other")


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CSV))))
    assert load("-").histories[0].close.tolist() == candles()["Close"].tolist()


def test_a_folder_gives_its_own_tables(tmp_path):
    (tmp_path / "inner").mkdir()
    for name in ("B.csv", "A.txt", "inner/C.csv", "notes.md", ".hidden.csv", "README.txt"):
        (tmp_path / name).write_bytes(CSV)
    assert [history.name for history in load(tmp_path).histories] == ["A", "B"]


def test_files_with_one_symbol_join_and_files_with_one_heading_do_not(read):
    frame = candles().assign(Symbol="ACME")
    parts = zipped(new=frame[50:].to_csv(index=False), old=frame[:60].to_csv(index=False))
    assert_same_bars(read(parts).histories[0], read(frame).histories[0])
    rates = zipped(uk="Date,Rate\n2024-01-15,5\n", us="Date,Rate\n2024-01-15,4\n")
    assert [(h.name, h.close[0]) for h in read(rates).histories] == [("uk", 5), ("us", 4)]


def yfinance_download(frame):
    wide = pd.concat({"ACME": frame.set_index("Date")}, axis=1, names=["Ticker", "Price"])
    return wide.swaplevel(axis=1)


@pytest.mark.parametrize(
    "shape",
    [
        lambda frame: frame,
        lambda frame: frame.set_index("Date").rename_axis(None),
        lambda frame: frame.set_index("Date").tz_localize("Asia/Tokyo"),
        lambda frame: frame.set_index("Date").to_period("D"),
        lambda frame: frame.assign(Date=frame["Date"].dt.date),
        lambda frame: frame.assign(Ticker="ACME").set_index(["Ticker", "Date"]),
        lambda frame: frame.astype(str),
        lambda frame: frame.astype(object),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.sample(frac=1, random_state=0),
        lambda frame: frame.set_axis(range(6), axis=1),
        lambda frame: pl.from_pandas(frame).with_columns(pl.col("Date").cast(pl.Date)),
        yfinance_download,
        lambda frame: yfinance_download(frame).reset_index(),
        lambda frame: pd.read_csv(io.StringIO(yfinance_download(frame).to_csv())),
    ],
)
def test_frames(read, shape):
    assert_same_bars(load(shape(candles())).histories[0], read(CSV).histories[0])


def test_series_and_nixtla_frames():
    close = candles().set_index("Date")["Close"]
    assert [load(close.rename(name)).histories[0].name for name in (None, "Close", "Gold")] == [
        *["prices"] * 2,
        "Gold",
    ]
    long = pd.DataFrame({"unique_id": np.repeat([1, 2], 120), "ds": np.tile(close.index, 2), "y": 5.5})
    assert [(history.name, len(history)) for history in load(long).histories] == [("1", 120), ("2", 120)]


def test_a_frame_shares_no_memory_with_the_result():
    frame = candles().astype({"Volume": float})
    prices = load(frame)
    prices.table.loc[0, "close"] = prices.histories[0].close[1] = prices.histories[0].volume[1] = -1
    pd.testing.assert_frame_equal(frame, candles().astype({"Volume": float}))
    assert prices.histories[0].close[0] > 0


def test_an_intraday_frame_keeps_its_zone():
    times = pd.date_range("2024-01-16 09:30", periods=30, freq="5min", tz="America/New_York")
    prices = load(candles(times))
    assert (prices.timezone, minutes(prices.histories[0].time)[0]) == ("America/New_York", "2024-01-16T14:30")
    assert prices.table["time"].tolist() == times.tolist()


@pytest.mark.parametrize(
    "times", [120, pd.date_range("2021-01-04", periods=120, freq="1D1h", tz="Europe/Paris")]
)
def test_reading_the_tidy_table_again_changes_nothing(tmp_path, times):
    frames = [
        with_split(candles(times), 40, 1.1).assign(Symbol="=1+1", Vol=0),
        with_split(candles(times, seed=1), 60, 4).assign(Symbol="NA"),
        candles(pd.date_range("2021-01-04", periods=50, freq="h", tz="UTC")).assign(Symbol="2020"),
    ]
    first = load(frames, ReadOptions(split=f"=1+1:{frames[0]['Date'][40]:%Y-%m-%d}:1.1"))
    assert [history.adjustment.max() for history in first.histories] == [1, 1.1, 4]
    write_csv(first.table, tmp_path / "clean.csv")
    for again in (load(first.table), load(tmp_path / "clean.csv")):
        pd.testing.assert_frame_equal(again.table, first.table)
        for one, other in zip(again.histories, first.histories, strict=True):
            assert_same_bars(one, other)


def test_choosing_series_and_dates():
    frames = [candles().assign(Symbol=name) for name in ("A", "B", "C, Inc")]
    options = ReadOptions(series=("c, inc", "A"), since=datetime.date(2021, 2, 1), until="2021-02")
    prices = load(frames, options)
    assert [history.name for history in prices.histories] == ["A", "C, Inc"]
    assert days(prices.histories[0].time[[0, -1]]) == ["2021-02-01", "2021-02-26"]
    assert list(load(frames, ReadOptions(series="A,B")).bars) == ["A", "B"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"series": "other"}, "no series 'other'"),
        ({"column": "other"}, "--column one of: Open, High"),
        ({"since": "01/02/2021"}, "--since cannot be"),
        ({"until": "2021-13-01"}, "--until cannot be"),
        ({"since": "2030"}, "run from 2021-01-04"),
        ({"split": "4:1"}, "--split cannot be"),
        ({"split": "2021-02-01:0"}, "--split cannot be"),
        ({"calendar": "XNYZ"}, "Try .*XNYS"),
    ],
)
def test_bad_options(read, options, message):
    with pytest.raises(InputError, match=message):
        read(CSV, **options)


@pytest.mark.parametrize(
    ("source", "message"),
    [("nowhere.csv", "does not exist"), ([], "no prices"), (42, "from a int"), (pd.DataFrame(), "is empty")],
)
def test_bad_sources(source, message):
    with pytest.raises(InputError, match=message):
        load(source)


@pytest.mark.parametrize(
    ("unit", "limit", "name"),
    [
        *(("bytes", 4000, name) for name in PACKED),
        ("rows", 100, "BRK.B.csv.gz"),
        ("rows", 100, "BRK.B.parquet"),
        ("cells", 700, "BRK.B.xlsx"),
        ("columns", 5, "BRK.B.csv.gz"),
    ],
)
def test_limits(read, monkeypatch, unit, limit, name):
    monkeypatch.setitem(limits.LIMITS, unit, limit)
    with pytest.raises(InputError, match=f"limit of {limit:,} {unit}"):
        read(PACKED[name], name)


def test_too_many_series_can_be_narrowed(read):
    text = "Date,Symbol,Close\n" + "".join(f"2024-01-15,S{number},1.5\n" for number in range(10_001))
    with pytest.raises(InputError, match="limit of 10,000 series"):
        read(text)
    assert list(read(text, series="S7").bars) == ["S7"]


def test_too_many_series_across_can_be_narrowed(read, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "series", 2)
    text = "Date,A,B,C\n2024-01-15,1.5,2.5,3.5\n"
    with pytest.raises(InputError, match="limit of 2 series"):
        read(text)
    assert [(h.name, h.close[0]) for h in read(text, series="b").histories] == [("B", 2.5)]


def test_a_timestamp_out_of_all_reason_drops_its_row():
    frame = candles().astype({"Date": "datetime64[us]"})
    frame.loc[3, "Date"] = np.datetime64("30000-01-01", "us")
    prices = load(frame)
    assert (len(prices.table), prices.findings[0].where()) == (119, ["row 4"])
