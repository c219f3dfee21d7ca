"""Paths, folders, archives, workbooks and frames, opened as grids of cells."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from nextbar.data import limits
from nextbar.data.parse.grid import Grid, as_utf8, from_frame, from_rows, from_text
from nextbar.data.parse.json_grids import json_grids
from nextbar.data.read_options import ReadOptions
from nextbar.data.vocabulary import fold, meaning
from nextbar.support.errors import InputError
from nextbar.support.ownership import is_result
from nextbar.support.phrases import some

_UNNAMED = "prices"  # the name of a series that has no file to be named after
_ENDINGS = re.compile(
    r"(\.(csv|tsv|tab|txt|dat|prn|gz|bz2|xz|zip|xls[xmb]?|ods|parquet|pq|jsonl?|ndjson))+$", re.IGNORECASE
)
_JSON_ENDING = re.compile(r"\.(jsonl?|ndjson)(\.(gz|bz2|xz))?$", re.IGNORECASE)
_UNPACKERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_DEEPEST_PACKING = 3
# zipfile raises RuntimeError for a password or an unknown compression method.
_READ_ERRORS = (
    OSError,
    EOFError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    CalamineError,
)

# The grids that may hold a file's table, likeliest first and opened on demand: its sheets, or just one.
Candidates = dict[str, Callable[[], Grid]]


def open_source(source: Any, options: ReadOptions) -> Iterator[Candidates]:
    if isinstance(source, list | tuple):
        for item in source:
            yield from open_source(item, options)
    elif isinstance(source, str | os.PathLike):
        yield from _open_path(os.fspath(source), options)
    elif isinstance(source, pd.DataFrame | pd.Series):
        yield {"": partial(from_frame, source, "the frame", _UNNAMED)}
    elif hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns"):
        yield from open_source(pa.table(source).to_pandas(date_as_object=False), options)
    else:
        raise InputError(
            f"cannot read prices from a {type(source).__name__}.\n"
            "Pass a path, a list of paths, or a pandas or Polars DataFrame."
        )


def input_files(*sources: Any) -> list[Path]:
    """The files that reading these sources opens, which results must not replace."""
    files = []
    for source in sources:
        if isinstance(source, list | tuple):
            files += input_files(*source)
        elif isinstance(source, str | os.PathLike):
            with suppress(OSError):  # for the reader to explain
                path = _expanded(source)
                files += _price_files(path) if path.is_dir() else [path]
    return files


def _expanded(name: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises on a name like ~$a.xlsx)


def _price_files(folder: Path) -> list[Path]:
    tables = (file for file in folder.iterdir() if file.is_file() and _is_data(file.name))
    names = _without_side_files([file.name for file in sorted(tables) if not is_result(file)])
    return [folder / name for name in names]


def _without_side_files(names: list[str]) -> list[str]:
    """JSON beside other tables is mostly their metadata, so it counts only where it is all there is."""
    return [name for name in names if not _JSON_ENDING.search(name)] or names


def _open_path(name: str, options: ReadOptions) -> Iterator[Candidates]:
    try:
        path = _expanded(name)
        if name == "-":
            yield from _open_bytes(_read(sys.stdin.buffer, "the input"), "the input", _UNNAMED, options)
        elif path.is_dir():
            if not (files := _price_files(path)):
                raise InputError(f"{name} holds no price files.\nIts subfolders are not searched.")
            yield from open_source(files, options)
        elif not path.exists():
            raise InputError(f"{name} does not exist.")
        else:
            limits.enforce("bytes", path.stat().st_size, name)
            with path.open("rb") as file:
                read = file.read if path.is_file() else lambda: _read(file, name)  # a pipe has no size
                yield from _open_bytes(read(), name, path.name, options)
    except InputError:
        raise
    except (*_READ_ERRORS, ValueError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise InputError(f"cannot read {name}: {cause}.") from error


def _is_data(name: str) -> bool:
    """Whether a folder's file is a table, rather than notes, hidden or a spreadsheet's lock."""
    return bool(_ENDINGS.search(name)) and not name.lower().startswith((".", "~$", "readme", "license"))


def _read(stream: Any, label: str) -> bytes:
    content = io.BytesIO()
    while chunk := stream.read(2**24):
        limits.enforce("bytes", content.tell() + len(chunk), label)
        content.write(chunk)
    return content.getvalue()


def _open_bytes(
    data: bytes, label: str, filename: str, options: ReadOptions, depth: int = 0
) -> Iterator[Candidates]:
    """Content decides the format, since downloads are often misnamed."""
    name = _ENDINGS.sub("", filename) or _UNNAMED
    unpack = next((opener for magic, opener in _UNPACKERS.items() if data.startswith(magic)), None)
    if depth > _DEEPEST_PACKING:
        raise InputError(f"{label} is packed more than {_DEEPEST_PACKING} times over.\nUnpack it first.")
    if unpack:
        yield from _open_bytes(_read(unpack(io.BytesIO(data)), label), label, filename, options, depth + 1)
    elif data.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        limits.enforce("bytes", sum(member.file_size for member in archive.infolist()), label)
        if _WORKBOOK_PARTS & set(archive.namelist()):
            limits.enforce("cells", _largest_sheet(archive), label)
            yield _sheets(data, label, name, options)
            return
        members = [member for member in sorted(archive.namelist()) if _is_data(Path(member).name)]
        members = members if options.sheet else _without_side_files(members)
        for member in _chosen(members, label, options):
            inside = f"{label}/{member}"
            yield from _open_bytes(archive.read(member), inside, Path(member).name, options, depth + 1)
    elif data.startswith(_OLD_EXCEL):
        yield _sheets(data, label, name, options)
    elif data.startswith(b"PAR1"):
        yield {"": partial(from_frame, _parquet(data, label), label, name)}
    else:
        data = as_utf8(data, label, options.encoding)
        grids = json_grids(data, label, name) or {"": from_text(data, label, name)}
        del data  # the cells are a full copy
        parts = _chosen(list(grids), label, options) if len(grids) > 1 else grids
        yield {part: partial(grids.__getitem__, part) for part in parts}


def _parquet(data: bytes, label: str) -> pd.DataFrame:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(pa.BufferReader(data))
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    limits.enforce("rows", file.metadata.num_rows, label)
    limits.enforce("bytes", sum(group.total_byte_size for group in groups), label)
    try:
        return file.read().to_pandas(date_as_object=False)
    except (ValueError, KeyError, TypeError) as error:  # from the JSON that pandas keeps in the file
        raise InputError(f"cannot read {label}: it is damaged ({error}).") from error


def _largest_sheet(workbook: zipfile.ZipFile) -> int:
    """A sheet is unpacked as a full rectangle, so one stray cell far away would exhaust the memory."""
    sizes = [0]
    for part in workbook.namelist():
        with workbook.open(part) as xml:
            if extent := re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', xml.read(4096)):
                width = sum((letter - 64) * 26**place for place, letter in enumerate(extent[1][::-1]))
                sizes.append(width * int(extent[2]))
    return max(sizes)


def _sheets(data: bytes, label: str, name: str, options: ReadOptions) -> Candidates:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))

    def open_sheet(sheet: str) -> Grid:
        try:
            cells = workbook.get_sheet_by_name(sheet, load_merged_cells=False)
            rows = cells.to_python(skip_empty_area=False)
        except CalamineError as error:
            raise InputError(f"cannot read {label}: sheet {sheet!r} is damaged ({error}).") from error
        return from_rows(rows, f"{label} (sheet {sheet})", name)

    def lacks_price_word(sheet: str) -> bool:
        return all(meaning(word) != "close" for word in fold(sheet).split())

    sheets = sorted(_chosen(workbook.sheet_names, label, options), key=lacks_price_word)
    return {sheet: partial(open_sheet, sheet) for sheet in sheets}


def _chosen(parts: list[str], label: str, options: ReadOptions) -> list[str]:
    if not parts:
        raise InputError(f"{label} holds no price files.")
    if options.sheet is None:
        return parts
    chosen = [part for part in parts if fold(options.sheet) in (fold(part), fold(Path(part).name))]
    if not chosen:
        raise InputError(f"{label} has no {options.sheet!r}.\nPass --sheet one of {some(parts, most=12)}.")
    return chosen
