"""Values as tables leave them: NaN for what is missing, and lists spelled out in a string."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from tokenkiln.chat.read.conversation import Json
from tokenkiln.records.rows import BadRow, json_kind

_PYTHON_TOKEN = re.compile(
    r"""\s*(?:(?P<text>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
    r"|(?P<ignored>array\(|,\s*dtype=[\w'<]+\)|\)|,)"
    r"|(?P<word>[\w.+-]+)|(?P<mark>\S))"
)
_JSON_WORDS = {"None": "null", "nan": "null", "NaN": "null", "True": "true", "False": "false"}


def first_of(holder: Json, keys: Iterable[str]) -> Any:
    """The first value that is neither absent, null, NaN nor empty text."""
    for key in keys:
        if (value := holder.get(key)) is not None and value != "" and not is_nan(value):
            return value
    return None


def is_nan(value: Any) -> bool:
    return isinstance(value, float) and value != value


def as_text(value: Any, what: str) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if type(value) in (int, float):
        return "" if is_nan(value) else str(value)
    raise BadRow(f"{what} is {json_kind(value)}, not text")


def as_list(value: Any, what: str) -> list[Any]:
    """A list, a lone object, or either spelled out, as CSV files hold them."""
    if isinstance(value, str):
        value = parsed(value) if value.strip() else None
        if isinstance(value, str):
            raise BadRow(f"{what} is text, not a list or its JSON")
    if value is None or isinstance(value, list):
        return value or []
    if isinstance(value, dict):
        return [value]
    if is_nan(value):
        return []
    raise BadRow(f"{what} is {json_kind(value)}, not a list")


def parsed(value: Any) -> Any:
    """What a string spells in JSON or as Python prints it, or else the value as it is."""
    if not isinstance(value, str):
        return value
    try:
        return orjson.loads(value)
    except orjson.JSONDecodeError:
        if not value.lstrip().startswith(("[", "{")):
            return value
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes that Python doesn't know
            return orjson.loads("".join(_as_json(value)))
    except (ValueError, SyntaxError, TypeError):
        return value


def _as_json(printed: str) -> Iterator[str]:
    """Commas are written anew, since NumPy prints its arrays without them."""
    follows_value = False
    for token in _PYTHON_TOKEN.finditer(printed.rstrip()):
        if token["ignored"]:
            continue
        if (mark := token["mark"]) and mark not in "[]{}:":
            raise ValueError(mark)
        if follows_value and mark not in ("]", "}", ":"):
            yield ","
        if token["text"]:
            yield orjson.dumps(ast.literal_eval(token["text"])).decode()
        else:
            yield mark or _JSON_WORDS.get(token["word"], token["word"])
        follows_value = mark not in ("[", "{", ":")
