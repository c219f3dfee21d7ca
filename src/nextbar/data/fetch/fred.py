"""Economic series from FRED, through pandas-datareader."""

import warnings
from urllib.parse import quote

import pandas as pd

from nextbar.data.fetch.downloads import TIMEOUT, FetchOptions, RateLimited, Unavailable
from nextbar.support.errors import InputError, require


def download(symbol: str, options: FetchOptions, since: pd.Timestamp, until: pd.Timestamp) -> pd.DataFrame:
    """`close`, indexed by date. Without `since` the library would keep only five years."""
    fred, session = require("pandas_datareader.fred", "fetch"), require("requests", "fetch").Session()
    statuses: list[int] = []  # which its errors do not tell
    session.hooks["response"].append(lambda response, **_: statuses.append(response.status_code))
    try:
        with warnings.catch_warnings(action="ignore"):
            # The name goes into the address as it is.
            reader = fred.FredReader(
                quote(symbol, safe=""), since, until, retry_count=0, pause=0, timeout=TIMEOUT, session=session
            )
            values = reader.read().iloc[:, 0]
        if len(values) and not isinstance(values.index, pd.DatetimeIndex):
            raise ValueError("a page of text is parsed like any table")
        return values.astype(float).dropna().sort_index().to_frame("close")
    except (OSError, ValueError, TypeError, LookupError) as error:
        raise _explained(symbol, statuses[-1] if statuses else None) from error


def _explained(symbol: str, status: int | None) -> InputError:
    if status is None:
        return Unavailable("cannot reach FRED.\nCheck the connection and try again.")
    if status == 429:
        return RateLimited("FRED")
    if status in (400, 404):
        return InputError(f"FRED does not know the series {symbol}.\nGive its ID, such as DGS10 or CPIAUCSL.")
    if status != 200:
        return Unavailable(f"FRED answered with HTTP status {status}.\nTry again later.")
    return InputError(f"FRED's reply for {symbol} is not a whole series.\nCheck the ID, or try again later.")
