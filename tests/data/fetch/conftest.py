"""Both services, played by a server on loopback. The real libraries run, with every address redirected to it."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import curl_cffi
import numpy as np
import pandas as pd
import pytest
import requests
import yfinance

ZONE = "America/New_York"


def chart(times, zone=ZONE, session=("2024-06-28 09:30", "2024-06-28 16:00"), traded=None):
    """Yahoo's reply for bars that start at these local times. The nth closes at 100 + n."""

    def epoch(time):
        return int(pd.Timestamp(time, tz=zone).timestamp())

    close = 100.0 + np.arange(len(times))
    regular = {"timezone": "X", "gmtoffset": 0, "start": epoch(session[0]), "end": epoch(session[1])}
    meta = {
        "currency": "USD",
        "instrumentType": "EQUITY",
        "exchangeTimezoneName": zone,
        "regularMarketTime": epoch(traded or session[1]),
        "currentTradingPeriod": {"regular": regular},
        "validRanges": ["1d", "5d", "max"],
    }
    quote = {"open": close - 0.5, "high": close + 1, "low": close - 1, "close": close, "volume": close * 10}
    indicators = {
        "quote": [{name: values.tolist() for name, values in quote.items()} if len(times) else {}],
        "adjclose": [{"adjclose": (0.9 * close).tolist()}],
    }
    result = {"meta": meta, "timestamp": list(map(epoch, times)), "indicators": indicators}
    return {"chart": {"result": [result], "error": None}}


def days(first="2024-01-02", last="2024-06-28"):
    return pd.bdate_range(first, last) + pd.Timedelta("9h30min")


def refusal(description):
    return {"chart": {"result": None, "error": {"code": "Not Found", "description": description}}}


class Services(BaseHTTPRequestHandler):
    """`server.replies` has a body, or a status and a body, or a function giving either, for each symbol."""

    def do_GET(self):
        address = urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        if address.path.startswith("/v8/finance/chart/"):
            symbol, unknown = unquote(address.path.split("/", 4)[4]), refusal("No data found")
        elif address.path == "/graph/fredgraph.csv":
            symbol, unknown = query["id"], "<html>Not found</html>"
        elif address.path.startswith("/v7/"):
            return self.answer(200, {"quoteResponse": {"result": [], "error": None}})
        else:
            return self.answer(200, "crumb")
        self.server.asked.append((symbol, query))
        reply = self.server.replies.get(symbol, (404, unknown))
        reply = reply() if callable(reply) else reply
        return self.answer(*reply) if isinstance(reply, tuple) else self.answer(200, reply)

    def answer(self, status, body, missing=0):
        if status is None:
            return  # hang up
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content) + missing))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    yfinance.set_tz_cache_location(str(tmp_path_factory.mktemp("yfinance")))
    with ThreadingHTTPServer(("127.0.0.1", 0), Services) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture(autouse=True)
def services(server, monkeypatch, tmp_path):
    def local(url):
        return re.sub(r"^\w+://[^/?]+", f"http://127.0.0.1:{server.server_port}", url)

    set_option, send = curl_cffi.Curl.setopt, requests.adapters.HTTPAdapter.send

    def set_local_option(curl, option, value):
        if option == curl_cffi.CurlOpt.URL:
            value = local(value.decode() if isinstance(value, bytes) else value).encode()
        return set_option(curl, option, value)

    def send_locally(adapter, request, **options):
        request.url = local(request.url)
        return send(adapter, request, **options | {"proxies": {}})

    monkeypatch.setattr(curl_cffi.Curl, "setopt", set_local_option)
    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", send_locally)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr("nextbar.data.fetch.downloads.PAUSES", (0, 0))
    monkeypatch.chdir(tmp_path)
    yfinance.data.YfData.cache_get.cache_clear()
    server.replies, server.asked = {}, []
    return server


@pytest.fixture
def clock(monkeypatch):
    def set_to(time, zone=ZONE):
        monkeypatch.setattr(
            "nextbar.data.fetch.yahoo.now", lambda: pd.Timestamp(time, tz=zone).tz_convert("UTC")
        )

    return set_to
