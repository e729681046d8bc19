"""Regular expressions over arrays of texts, with the meaning that they have in Python.

Arrow's engine, RE2, scans quickly and never backtracks, but its \\w and \\b know only ASCII and it
has no look-around. So it is given a looser pattern, as a sieve, and only the texts that pass go to
the `regex` module, which has a time limit.
"""

import re
import warnings
from collections.abc import Callable
from functools import lru_cache
from re import _parser  # type: ignore[attr-defined]
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import AfterValidator, StringConstraints

from tokenkiln.base.errors import RecipeError
from tokenkiln.records.ragged import Array

if TYPE_CHECKING:
    import pyarrow as pa

_SECONDS, _SECONDS_A_CHARACTER = 5.0, 1e-5
_BEYOND_RE = re.compile(r"\[\^?:|\{[^\d,]|\{\d+<")  # POSIX classes and fuzzy matching
_ANYTHING = "(?s:.*)"
_MOST_COUNTED = 16
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}


def check_pattern(source: str) -> str:
    import regex

    try:
        regex.compile(source)
    except (regex.error, RecursionError, OverflowError, ValueError) as error:
        raise ValueError(
            f"not a regular expression: {error}. Put a backslash before a sign that is meant "
            "literally, and the pattern in single quotes."
        ) from None
    return source


Expression = Annotated[str, StringConstraints(min_length=1), AfterValidator(check_pattern)]


class Pattern:
    """`sieve` is in RE2's syntax, and must be found in every text in which the pattern is."""

    def __init__(self, source: str, sieve: str | None = None) -> None:
        import regex

        self._compiled = regex.compile(source)
        self._sieve = loosened(source) if sieve is None else sieve

    def found_in(self, texts: "pa.Array") -> Array:
        found = self._sieved(texts)
        results = self._each(self._compiled.search, texts, np.flatnonzero(found))
        found[found] = [result is not None for result in results]
        return found

    def replaced_in(self, texts: "pa.Array", new: str | Callable[[Any], str]) -> "pa.Array":
        from tokenkiln.records.columns import with_texts

        def replace(text: str, timeout: float) -> str:
            return self._compiled.sub(new, text, timeout=timeout)

        at = np.flatnonzero(self._sieved(texts))
        return with_texts(texts, at, self._each(replace, texts, at))

    def _sieved(self, texts: "pa.Array") -> Array:
        import pyarrow as pa
        import pyarrow.compute as pc

        from tokenkiln.records.columns import to_mask

        try:
            return to_mask(pc.match_substring_regex(texts, self._sieve))
        except pa.ArrowInvalid:  # too large for RE2
            return to_mask(texts.is_valid())

    def _each(self, function: Callable[..., Any], texts: "pa.Array", at: Array) -> list[Any]:
        from tokenkiln.records.columns import take

        try:
            return [
                function(text, timeout=_SECONDS + len(text) * _SECONDS_A_CHARACTER)
                for text in take(texts, at).to_pylist()
            ]
        except TimeoutError:
            raise RecipeError(
                f"The pattern {self._compiled.pattern!r:.80} backtracks for more than "
                f"{_SECONDS:g} seconds on one text. Take out a repeat within a repeat, as in "
                "(a+)+, or make it possessive: a++."
            ) from None


@lru_cache(maxsize=64)
def loosened(source: str) -> str:
    """For RE2: what matches wherever `source` does. It is empty, if `re` can't parse that."""
    if _BEYOND_RE.search(source):
        return ""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = _parser.parse(source)
    except (re.error, RecursionError, OverflowError):
        return ""
    return _sequence(tree, tree.state.flags)


def _sequence(nodes: Any, flags: int) -> str:
    return "".join(_node(str(kind), value, flags) for kind, value in nodes)


def _node(kind: str, value: Any, flags: int) -> str:
    if kind == "LITERAL":
        if not flags & re.IGNORECASE:
            return rf"\x{{{value:x}}}"
        # Python and RE2 disagree on Turkish i, and on letters that only one of them knows.
        is_agreed = value < 0x530 and chr(value) not in "iIıİ"
        return rf"(?i:\x{{{value:x}}})" if is_agreed else r"(?i:[i\x{80}-\x{10ffff}])"
    if kind == "IN":
        return _members(value, flags)
    if kind == "ANY":
        return "(?s:.)" if flags & re.DOTALL else "."
    if kind == "NOT_LITERAL":
        return rf"[^\x{{{value:x}}}]"
    if kind == "BRANCH":
        return f"(?:{'|'.join(_sequence(branch, flags) for branch in value[1])})"
    if kind == "SUBPATTERN":
        return _sequence(value[3], (flags | value[1]) & ~value[2])
    if kind == "ATOMIC_GROUP":
        return _sequence(value, flags)
    if kind.endswith("_REPEAT"):
        least, most, body = value
        bounds = f"{min(least, _MOST_COUNTED)},{most if most <= _MOST_COUNTED else ''}"
        return f"(?:{_sequence(body, flags)}){{{bounds}}}"
    if kind == "AT" and str(value) == "AT_BEGINNING":
        return "(?m:^)"
    if kind == "AT" and str(value) == "AT_END":
        return "(?m:$)"
    return "" if kind in ("AT", "ASSERT", "ASSERT_NOT") else _ANYTHING


def _members(items: Any, flags: int) -> str:
    """A set of plain ranges stays. Any other is its ASCII members, and all that is not ASCII."""
    import regex

    parts, is_plain = [], not flags & re.IGNORECASE
    for kind, value in items:
        if str(kind) in ("LITERAL", "RANGE"):
            parts.append(value if isinstance(value, tuple) else (value, value))
        else:
            is_plain = False
    if is_plain:
        return "[" + "".join(rf"\x{{{low:x}}}-\x{{{high:x}}}" for low, high in parts) + "]"
    source = "".join(rf"\U{low:08x}-\U{high:08x}" for low, high in parts)
    for name in (str(value) for kind, value in items if str(kind) == "CATEGORY"):
        escape = _CATEGORIES[name.rpartition("_")[2]]
        source += escape.upper() if "NOT" in name else escape
    negation = "^" * (str(items[0][0]) == "NEGATE")
    compiled = regex.compile(f"[{negation}{source}]", flags & (re.IGNORECASE))
    ascii_ = "".join(rf"\x{code:02x}" for code in range(128) if compiled.match(chr(code)))
    return rf"[{ascii_}\x{{80}}-\x{{10ffff}}]"
