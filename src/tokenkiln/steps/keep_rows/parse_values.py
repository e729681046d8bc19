"""Numbers, truth values and dates as people write them in a cell or a recipe.

Each reader gives every likely reading: none if the text is no such thing, two if it is ambiguous.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal, InvalidOperation

_MISSING = frozenset({"", "nan", "na", "n/a", "#n/a", "<na>", "nat", "null", "none", "\\n", "-"})
_TRUTHS = dict.fromkeys(("true", "yes", "1", "1.0"), True) | dict.fromkeys(
    ("false", "no", "0", "0.0"), False
)
_PLAIN = re.compile(r"(?i)[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,4})?|[-+]?inf(inity)?")
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:[{}]\d{{3}})+(?:[{}]\d+)?"
_STYLES = (  # a pattern, what groups the digits, and the decimal sign
    (re.compile(_GROUPED.format(",", ".")), ",", "."),
    (re.compile(_GROUPED.format(" '", ".,")), " '", ","),
    (re.compile(r"(?i)[-+]?\d+,\d+(e[-+]?\d{1,4})?"), " ", ","),
    (re.compile(_GROUPED.format(".", ",")), ".", ","),
)
_ORDINARY = str.maketrans("−\u00a0\u202f’", "-  '")
_YEAR = re.compile(r"(?<!\d)\d{4}(?!\d)|^\d\d?([./-])\d\d?\1\d\d\b")
_CHINESE_DATE = re.compile(r"(\d{4})年(\d\d?)月(\d\d?)日")
_UNLIKE_DAYS = (datetime(2000, 1, 1), datetime(2004, 3, 3))


def is_missing(text: str) -> bool:
    """What pandas, R, a spreadsheet or a database writes where a number or a date is not known."""
    return text.strip().lower() in _MISSING


def truth_in(text: str) -> bool | None:
    return _TRUTHS.get(text.strip().lower())


def numbers_in(text: str) -> list[Decimal]:
    """1,234 has two readings. 1.234 has one, since that is how programs write it."""
    text = text.strip().translate(_ORDINARY)
    if text.endswith("%"):
        return [number / 100 for number in numbers_in(text.rstrip("%"))]
    if _PLAIN.fullmatch(text):
        return [Decimal(text)]
    found = []
    for pattern, groupers, point in _STYLES:
        if pattern.fullmatch(text):
            with suppress(InvalidOperation):
                found.append(Decimal(re.sub(f"[{groupers}]", "", text).replace(point, ".")))
    return found


def moments_in(text: str) -> list[datetime]:
    """1/2/2020 has two readings. With dots, the day comes first. With no zone, it is in UTC."""
    text = _CHINESE_DATE.sub(r"\1-\2-\3 ", text).strip()
    with suppress(ValueError):
        return [in_utc(datetime.fromisoformat(text))]
    if len(text) > 64 or not _YEAR.search(text):
        return []
    from dateutil import parser

    is_dotted, is_year_first = re.match(r"\d\d?\.", text), re.match(r"\d{4}", text)
    found = set()
    for day_first in [False] if is_year_first else [True] if is_dotted else [False, True]:
        with suppress(ValueError, OverflowError):
            first, second = (
                parser.parse(text, dayfirst=day_first, default=day, tzinfos=_zone)
                for day in _UNLIKE_DAYS
            )
            if first == second:  # or else the text lacks a day, a month or a year
                found.add(in_utc(first))
    return sorted(found)


def in_utc(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _zone(name: str | None, offset: int | None) -> int:
    """Left to itself, dateutil would read a zone's name by this machine's own."""
    return offset or 0
