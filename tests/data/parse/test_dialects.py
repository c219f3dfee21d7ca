"""Seeded property tests: random tables in random dialects read back, and damage never crashes."""

import csv
import gzip
import io
import random

import numpy as np
import pandas as pd
import pytest

from data.samples import PRICES, candles
from nextbar.support.errors import InputError

pytestmark = pytest.mark.usefixtures("at_either_size")

HEADINGS = [
    ["Date", "Open", "High", "Low", "Close", "Volume"],
    ["<DATE>", "<OPEN>", "<HIGH>", "<LOW>", "<CLOSE>", "<VOL>"],
    ["Datum", "Eröffnung", "Hoch", "Tief", "Schlusskurs", "Volumen"],
    ["Date", "Ouverture", "Plus haut", "Plus bas", "Clôture", "Volume"],
    ["Fecha", "Apertura", "Máximo", "Mínimo", "Último", "Vol."],
    ["Data", "Apertura", "Massimo", "Minimo", "Chiusura", "Volumi"],
]
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y%m%d", "%d-%b-%y", "%b %d, %Y", "%m/%d/%y"]


def random_file(seed):
    """A table of candles, and its bytes in some dialect."""
    pick = random.Random(seed)
    start = pd.Timestamp("1985-01-01") + pd.Timedelta(days=pick.randrange(13_000))
    frame = candles(pd.bdate_range(start, periods=pick.randint(30, 80)), seed, pick.choice([9, 990, 54_000]))
    decimal, thousands = pick.choice(
        [(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", "\xa0")]
    )
    money, marks = (
        pick.choice(["{}", "{}", "${}", "{} €", "£{}"]),
        str.maketrans({".": decimal, ",": thousands}),
    )
    pattern, case = pick.choice(DATES), pick.choice([str, str.upper, str.lower])
    rows = [
        [
            day.strftime(pattern),
            *(money.format(f"{p:,.2f}".translate(marks)) for p in prices),
            f"{volume:,}".translate(marks),
        ]
        for day, *prices, volume in frame.itertuples(index=False)
    ][:: pick.choice([1, -1])]
    order = pick.sample(range(6), 6)
    rows = [[case(row[at]) for at in order] for row in [pick.choice(HEADINGS), *rows]]
    for _ in range(pick.randrange(3)):
        rows.insert(pick.randrange(len(rows)), pick.choice([[], [""] * 6]))
    titles = pick.choice([[], [["Prices; 1985, on"], []], [["Exported", "2024-05-17"], ["Rows", "80"]]])
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=pick.choice(",;\t|"),
        quoting=pick.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        lineterminator=pick.choice(["\n", "\r\n"]),
    ).writerows(titles + rows + pick.choice([[], [[], ["Source: an exchange, 2024"]]]))
    content = text.getvalue().encode(pick.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return frame, gzip.compress(content) if pick.random() < 0.2 else content


@pytest.mark.parametrize("seed", range(100))
def test_random_dialects_read_back(read, seed):
    frame, content = random_file(seed)
    table = read(content).table
    assert table["time"].tolist() == frame["Date"].tolist()
    for name in [*PRICES, "Volume"]:
        assert table[name.lower()].tolist() == frame[name].tolist()


def damaged(content, pick):
    content = bytearray(content)
    for _ in range(pick.randint(1, 6)):
        at = pick.randrange(len(content) + 1) if pick.random() < 0.6 else pick.randrange(100)
        junk = pick.choice([b"", b'"', b",", b";", b"\n", b"\0", b"-", b":", b"9" * 25, pick.randbytes(3)])
        content[at : at + pick.choice([0, 1, 1, 40, 10**6])] = junk
    return bytes(content)


def binary_files():
    workbook = io.BytesIO()
    candles(30).to_excel(workbook, index=False)
    return [workbook.getvalue(), candles(30).to_parquet()]


@pytest.mark.parametrize("seed", range(10))
def test_damaged_files_are_read_or_refused(read, seed):
    pick = random.Random(seed)
    for content in [*binary_files(), *(random_file(10 * seed + more)[1] for more in range(4))]:
        for _ in range(8):
            try:
                prices = read(damaged(content, pick))
            except InputError as error:
                assert "sample" in str(error)
                continue
            for history in prices.histories:
                assert np.isfinite(history.close).all() and (history.adjustment > 0).all()
                assert (history.time[1:] > history.time[:-1]).all()
