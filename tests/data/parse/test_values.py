"""Spellings of numbers and times."""

import numpy as np
import pandas as pd
import pytest

from data.samples import candles, days, minutes
from nextbar.support.errors import InputError

pytestmark = pytest.mark.usefixtures("at_either_size")


def column_of_prices(*cells, delimiter="\t"):
    rows = [f"2024-01-{day}{delimiter}{cell}" for day, cell in enumerate(cells, 15)]
    return "\n".join([f"Date{delimiter}Close", *rows, ""])


def column_of_times(*cells):
    return "Date\tClose\n" + "".join(f"{cell}\t{price}.5\n" for price, cell in enumerate(cells, 10))


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("$1,234.50", 1234.5),
        ("1.234,50 €", 1234.5),
        ("1\u202f234,5", 1234.5),
        ("1'234.50", 1234.5),
        ("1,79,89,772.95", 17989772.95),
        ("Rs. 12.5", 12.5),
        ("R$ 12,5", 12.5),
        ("CHF 12.50", 12.5),
        ("($12.50)", -12.5),
        ("-$12.50", -12.5),
        ("\u221212.5", -12.5),
        ("12.5-", -12.5),
        ("4.75%", 4.75),
        ("$.5", 0.5),
        ("1.5K", 1500),
        ("2,5 Mio.", 2.5e6),
        ("1.25b", 1.25e9),
        ("1,5E-03", 0.0015),
        ("0,125", 0.125),
        ("1.234.567", 1234567),
        ("\uff11\uff12.5", 12.5),
    ],
)
def test_numbers(read, cell, value):
    assert read(column_of_prices(cell, cell, cell)).histories[0].close.tolist() == [value] * 3


@pytest.mark.parametrize(
    "cell", ["", ".", "-", "null", "N/A", "NaN", "#N/A", "#VALUE!", "ND", "inf", "1.2.3", "<5"]
)
def test_a_cell_without_a_number_drops_its_row_and_says_so(read, cell):
    prices = read(column_of_prices("1.5", cell, "2.5"))
    assert prices.histories[0].close.tolist() == [1.5, 2.5]
    assert "Dropped 1 bar with no price: sample 2024-01-16." in prices.notes


def test_the_decimal_mark_comes_from_the_column_or_its_neighbours(read):
    def first(text, **options):
        return read(text, **options).histories[0].close[0]

    assert first(column_of_prices("1,234", "1,25", delimiter=";")) == 1.234
    assert first(column_of_prices("999,234", "1,000,250", delimiter=";")) == 999234
    assert first(column_of_prices("1.002", "998", delimiter=";")) == 1002
    assert first("Date;Close;Change\n2024-01-15;1.234;0,5\n2024-01-16;1.250;0,7\n") == 1234
    assert first(column_of_prices("1.234", "1.250", delimiter=",")) == 1.234
    assert first(column_of_prices('"1,234"', '"1,250"', delimiter=",")) == 1234
    unclear = column_of_prices("1,234", "1,250", delimiter=";")
    assert (first(unclear, decimal=","), first(unclear, decimal=".")) == (1.234, 1234)
    with pytest.raises(InputError, match=r"(?s)'1,234'.*--decimal"):
        read(unclear)


@pytest.mark.parametrize(
    "pattern",
    [
        *(
            "%Y-%m-%d",
            "%Y/%m/%d",
            "%Y.%m.%d",
            "%Y%m%d",
            "%d.%m.%Y",
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d-%m-%y",
            "%m/%d/%y",
        ),
        *(
            "%y-%m-%d",
            "%d-%b-%y",
            "%d%b%Y",
            "%b %d, %Y",
            "%A, %B %d, %Y",
            "%d %B %Y",
            "%d%m%Y",
            "%Y年%m月%d日",
        ),
        *("%Y-%m-%dT16:00:00Z", "%Y-%m-%d 00:00:00+09:00", "%Y-%m-%d 23:00:00-08:00", "%m/%d/%Y 4:00 PM"),
        *("%a %b %d %Y 00:00:00 GMT-0500 (EST)", "%Y. %m. %d.", "%d. %m. %Y", "%y%m%d", "%d.%m.%y"),
    ],
)
def test_a_daily_bar_keeps_its_local_date(read, pattern):
    dates = pd.bdate_range("2019-11-01", periods=90)
    assert days(read(column_of_times(*dates.strftime(pattern))).histories[0].time) == days(dates.to_numpy())


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["15 févr. 2024", "1er mars 2024"], ["2024-02-15", "2024-03-01"]),
        (["15. März 2024", "3 de diciembre de 2024"], ["2024-03-15", "2024-12-03"]),
        (["Dec-99", "Jan-00"], ["1999-12-01", "2000-01-01"]),
        (["2023M12", "2024M01"], ["2023-12-01", "2024-01-01"]),
        (["202312", "202401"], ["2023-12-01", "2024-01-01"]),
        (["12/2023", "1/2024"], ["2023-12-01", "2024-01-01"]),
        (["1871.09", "1871.1", "1871.11"], ["1871-09-01", "1871-10-01", "1871-11-01"]),
        (["2023Q4", "Q1 2024"], ["2023-10-01", "2024-01-01"]),
        (["2023-W52", "2024-W01"], ["2023-12-25", "2024-01-01"]),
        (["2023", "2024"], ["2023-01-01", "2024-01-01"]),
        (["45306", "45307"], ["2024-01-15", "2024-01-16"]),
        (["03-Jan-50", "03-Jan-85", "03-Jan-18"], ["1950-01-03", "1985-01-03", "2018-01-03"]),
        (["-631152000", "-631065600"], ["1950-01-01", "1950-01-02"]),
    ],
)
def test_other_spellings_of_dates(read, cells, expected):
    assert days(read(column_of_times(*cells)).histories[0].time) == expected


@pytest.mark.parametrize(
    ("cells", "zone"),
    [
        (["2024-01-15 11:30", "2024-01-15 12:30"], None),
        (["1/15/2024 11:30:00 AM", "1/15/2024 12:30:00 PM"], None),
        (["20240115 113000", "20240115 123000"], None),
        (["202401151130", "202401151230"], None),
        (["45306.4791666667", "45306.5208333333"], None),
        (["2024-01-15T06:30:00-05:00", "2024-01-15T18:00:00+0530"], "UTC"),
        (["15.01.2024 11:30:00.000 GMT+0000", "15.01.2024 12:30:00.000 UTC"], "UTC"),
        *(
            ([f"1705318200{zeros}", f"1705321800{zeros}"], "UTC")
            for zeros in ("", ".0", "000", "0" * 6, "0" * 9)
        ),
        (["1705318200000", "1705321800000000"], "UTC"),
    ],
)
def test_intraday_times(read, cells, zone):
    prices = read(column_of_times(*cells))
    assert (minutes(prices.histories[0].time), prices.timezone) == (
        ["2024-01-15T11:30", "2024-01-15T12:30"],
        zone,
    )


@pytest.mark.parametrize(
    "clocks", [("09:30", "10:30"), ("93000", "103000"), ("0930", "1030"), ("9:30 AM", "10:30 AM")]
)
def test_separate_dates_and_times(read, clocks):
    text = "Date,Time,Close\n" + "".join(f"20240115,{clock},1.5\n" for clock in clocks)
    assert minutes(read(text).histories[0].time) == ["2024-01-15T09:30", "2024-01-15T10:30"]


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Europe/London", "Australia/Sydney", "America/New_York"])
def test_local_midnight_as_an_epoch_keeps_its_date(read, zone):
    dates = pd.bdate_range("2024-02-01", periods=90)
    seconds = [int(stamp.timestamp()) for stamp in dates.tz_localize(zone)]
    assert days(read(column_of_times(*seconds)).histories[0].time) == days(dates.to_numpy())


@pytest.mark.parametrize("pattern", ["%d/%m/%Y", "%m/%d/%Y"])
def test_months_are_told_from_days_by_their_spacing(read, pattern):
    months = pd.date_range("2020-01-01", periods=30, freq="MS")
    assert days(read(column_of_times(*months.strftime(pattern))).histories[0].time) == days(months.to_numpy())


def test_real_ambiguity_names_the_option(read):
    text = column_of_times("01/02/2024", "01/03/2024", "01/04/2024")
    with pytest.raises(InputError, match="--date-order dmy"):
        read(text)
    assert days(read(text, date_order="dmy").histories[0].time)[0] == "2024-02-01"
    assert days(read(text, date_order="mdy").histories[0].time)[0] == "2024-01-02"


def test_dates_mangled_by_a_spreadsheet_are_refused(read):
    dates = candles(200)["Date"]
    swapped = np.where(dates.dt.day <= 12, dates.dt.strftime("%Y-%d-%m"), dates.dt.strftime("%m/%d/%Y"))
    with pytest.raises(InputError, match="day and month swapped"):
        read(column_of_times(*swapped))
    both_orders = [*dates[:100].dt.strftime("%d/%m/%Y"), *dates[100:].dt.strftime("%m/%d/%Y")]
    with pytest.raises(InputError, match="--date-order"):
        read(column_of_times(*both_orders))
    swapped = np.where(dates.dt.day <= 12, dates.dt.strftime("%d/%m/%Y"), dates.dt.strftime("%m/%d/%Y"))
    with pytest.raises(InputError, match="day and month swapped"):
        read(column_of_times(*swapped))


def test_dates_without_years_are_refused(read):
    with pytest.raises(InputError, match="lack their years"):
        read(column_of_times(*candles()["Date"].dt.strftime("%b %d")))


def test_an_impossible_date_is_reported_by_its_row(read):
    prices = read(column_of_times("2024-02-28", "2024-02-30", "2024-03-01"))
    assert [finding.where() for finding in prices.findings] == [["row 3"]]
