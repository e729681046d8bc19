"""What readers are given and what they yield, and parsing one JSON row."""

import base64
import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import orjson
from xxhash import xxh3_64_intdigest

from tokenkiln.base.streams import UNDECODABLE, has_undecoded

Row = dict[str, Any]
MAX_NESTING = 1024  # orjson's own limit
TOO_DEEP = f"nested too deeply (the limit is {MAX_NESTING:,} levels); flatten the row"
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)


class _LeftOut(Exception):
    row: Row | str | None = None

    def holding(self, row: Row | str) -> Self:
        """For readers: the row or its text, which `dropped_output` then has."""
        self.row = row
        return self


class BadRow(_LeftOut):
    """One row can't be used, and why. The reason never quotes it. Its neighbours are unaffected."""


class Dropped(_LeftOut):
    """A sound row that is left out. Its message is the reason, as the account names it."""


class Remark(str):
    """No row, but a guess that a reader made about its file, for the summary."""

    __slots__ = ()


@dataclass(frozen=True)
class Details:
    """No row, but figures for the summary's `details`, where they add up."""

    topic: str
    counts: Counter[str]


RawRows = Iterator[tuple[int, Row | bytes | BadRow | Dropped | Remark | Details]]
"""What a reader yields: the line on which each row starts, and the row, or its line of JSON."""


@dataclass(frozen=True)
class Reading:
    """The settings that decide which rows a file gives, and how they are cut into shards."""

    format: str
    encoding: str | None = None
    delimiter: str | None = None
    quoted: bool | None = None
    header_hint: str | None = None
    column_names: tuple[str, ...] = ()
    records: str | None = None
    text_unit: str | None = None
    limit: int | None = None
    max_record_bytes: int = 64 * 2**20
    shard_bytes: int = 8 * 2**20
    name: str | None = None
    """Of a document: its path from the source's folder."""
    is_from_web: bool = False
    """Whether a server may have answered with a page in place of the file."""
    needed: tuple[str, ...] | None = None
    """Of a table: the columns that the run may read. Bulky others are left out. None is all."""
    partition: tuple[tuple[str, str | None], ...] = ()
    """Of a table: the columns that its folders' names hold, as in lang=fi/."""

    def cache_identity(self) -> str:
        """Quick, since a job may have one for each of a thousand files."""
        return ascii(self)


def too_large(most: int) -> BadRow:
    return BadRow(f"larger than {most:,} bytes; split the record or raise `max_record_bytes`")


def encode_row(row: Row) -> bytes | BadRow:
    try:
        return orjson.dumps(row)
    except orjson.JSONEncodeError:
        return BadRow(UNDECODABLE).holding(" ".join(map(str, row.values())))


def dump_json(value: Any, default: Callable[[Any], Any] | None = None) -> bytes:
    """Compact JSON, with integers of any size. Raises TypeError for what JSON can't hold."""
    try:
        return orjson.dumps(value, default, orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError as error:
        if "64-bit" not in str(error):
            raise
    return orjson.dumps(_with_long_integers(value), default, orjson.OPT_SERIALIZE_NUMPY)


def as_json(value: Any) -> str:
    """The text for a value that JSON has no type for."""
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def _with_long_integers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_long_integers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_long_integers, value))
    return orjson.Fragment(str(value)) if type(value) is int else value


def has_long_number(data: bytes) -> bool:
    """Whether it may hold an integer past 64 bits, which orjson would round to a float."""
    return b"0" * 19 in data.translate(_DIGITS_AS_ZERO)


def group_of(value: Any) -> int | None:
    """The hash by which a value of `split_by` decides a split."""
    return None if value is None or value == "" else xxh3_64_intdigest(str(value).encode())


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and ("role" in value or "from" in value)


def parse_row(line: bytes, *, exact: bool = False) -> Row:
    """One JSON object, or BadRow. Only with `exact` do integers past 64 bits keep every digit."""
    try:
        row = orjson.loads(line)
        if exact and _may_be_rounded(row) and has_long_number(line):
            row = _parse_leniently(line)
    except orjson.JSONDecodeError:
        row = _parse_leniently(line)
    if type(row) is not dict:
        raise BadRow(f"not a JSON object but {json_kind(row)}")
    return row


def _may_be_rounded(row: Any) -> bool:
    return type(row) is dict and not {float, dict, list}.isdisjoint(map(type, row.values()))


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
    except ValueError:
        raise BadRow("invalid JSON: a number has too many digits") from None
    return row


def without_nulls(value: Any) -> Any:
    """Arrow gives every object the keys of all its neighbours, as nulls."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value
