"""How much input is accepted."""

from nextbar.support.errors import InputError

LIMITS = {
    "bytes": 2**30,  # of one file, packed or unpacked
    "bytes of JSON": 2**28,  # which takes about ten times its size in memory
    "rows": 20_000_000,
    "columns": 60_000,
    "cells": 50_000_000,  # of one sheet, up to its furthest cell, or of one table in JSON
    "series": 10_000,
}


def enforce(unit: str, count: int, source: str) -> None:
    if count > LIMITS[unit]:
        fix = "Choose some with --series." if unit == "series" else "Cut it down to what you need."
        raise InputError(f"{source} is over the limit of {LIMITS[unit]:,} {unit}.\n{fix}")
