"""What readers are given and what they yield, and parsing one JSON row."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from tokenkiln.sources.streams import UNDECODABLE, has_undecoded

Row = dict[str, Any]
MAX_NESTING = 1024  # orjson's own limit
TOO_DEEP = f"nested too deeply (the limit is {MAX_NESTING:,} levels); flatten the row"


class BadRow(Exception):
    """One row can't be used, and why. Its neighbours are unaffected."""


RawRows = Iterator[tuple[int, bytes | BadRow]]
"""What a reader yields: the line on which each row starts, and the row as one line of JSON."""


@dataclass(frozen=True)
class Reading:
    """The settings that decide which rows a file gives, and how they are cut into shards."""

    format: str
    encoding: str | None = None
    delimiter: str | None = None
    header_hint: str | None = None
    text_unit: str = "line"
    limit: int | None = None
    max_record_bytes: int = 64 * 2**20
    shard_bytes: int = 8 * 2**20


def too_large(most: int) -> BadRow:
    return BadRow(f"larger than {most:,} bytes; split the record or raise `max_record_bytes`")


def encode_row(row: Row) -> bytes | BadRow:
    try:
        return orjson.dumps(row)
    except orjson.JSONEncodeError:
        return BadRow(UNDECODABLE)


def parse_row(line: bytes) -> Row:
    """One JSON object, or BadRow."""
    try:
        row = orjson.loads(line)
    except orjson.JSONDecodeError:
        row = _parse_leniently(line)
    if type(row) is not dict:
        raise BadRow(f"not a JSON object but {json_kind(row)}")
    return row


def json_kind(value: object) -> str:
    kinds = {str: "a string", list: "a list", dict: "an object", bool: "a boolean"}
    numbers = dict.fromkeys((int, float), "a number")
    return "null" if value is None else (kinds | numbers).get(type(value), type(value).__name__)


def _parse_leniently(line: bytes) -> Any:
    """Accept what Python's own json writes (NaN) and what `cat` leaves (a byte-order mark)."""
    try:
        row = json.loads(line.decode("utf-8-sig").rstrip("\r\n"))
        if has_undecoded(json.dumps(row, ensure_ascii=False)):
            raise BadRow("holds a lone surrogate, which is not valid Unicode")
    except UnicodeDecodeError:
        raise BadRow(UNDECODABLE) from None
    except RecursionError:
        raise BadRow(TOO_DEEP) from None
    except json.JSONDecodeError as error:
        raise BadRow(
            f"invalid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
        ) from None
    except ValueError as error:
        raise BadRow(f"invalid JSON: {error}") from None
    return row
