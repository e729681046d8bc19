"""Telling when a translation changes a number, or the unit beside one."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any

_STAND_IN = re.compile(r"(?i)X ?\d+ ?X")
_DIGITS = re.compile(r"\d+")
_DECIMAL = re.compile(r"(?<![\d.,])(\d+)[.,](\d+)(?![.,]?\d)")
_NEGATIVE = re.compile(r"(?<=[ (=])[-−](\d+)")  # not a range's dash, or a list's
_AFTER_DASH = re.compile(r"[-−–—] ?(\d+)")
_MINUS = re.compile(
    r"(?i)m[iíe]+n[uo]|moins|negat|минус|мінус|零下|负|負|マイナス|영하|마이너스|سالب"
)
_MARKS = ",.'’٬"
_NUMBER = (
    r"(?<!\d)(?: (?P<date>\d+(?:\.\d+){{2,}}(?<!\.\d\d\d)(?!\d))"
    r"| (?P<whole> [1-9]\d{{0,2}} (?:,\d\d(?=,))* (?:[{marks}]\d{{3}})+(?!\d) | \d+ )"
    r"  (?:[.,٫·](?P<fraction>\d+))? )"
)
# A space may group one number's digits, or lie between two numbers.
_READINGS = [re.compile(_NUMBER.format(marks=m), re.VERBOSE) for m in (_MARKS, _MARKS + " ")]
_CLOCK = re.compile(r"(?i)\b(\d\d?)(?:[:.](\d\d))? ?[ap]\.? ?m\b")
_DECADE = re.compile(r"\b(?:19|20)(\d0)'?s\b")
_SCALE = re.compile(
    r"(?i)[万萬亿億千百만억천]|illi[oa]|lakh|crore|लाख|करोड़|thousand|\d ?(?:k|bn?)\b|\dM\b"
)
_SPELLED_UP_TO = 20
# Each unit's common spellings, by what it measures. A spelling that is not here passes.
_UNITS = {
    "length": (
        r"miles?|mi|meilen?|millas?|milhas?|migli[ao]|mijl\w*|m[ií][lľ]\w?|мил[ьия]\w?|英里|マイル",
        r"km|[kc]h?il[oóô]m[eè]t\w*|км|километр\w*|公里|千米|キロメートル",
        r"m|m[eè]t(?:er|re|r[oiuy])\w*|м|метр\w*|米|メートル",
        r"cm|[cz]ent[ií]m[eè]t\w*|см|сантиметр\w*|厘米",
        r"mm|mill?[ií]m[eè]t\w*|мм|毫米",
        r"f(?:ee|oo)?t|fu(?:ß|ss)|pieds?|pies|piedi|фут\w*|英尺",
        r"inch(?:es)?|zoll|pouces?|pulgadas?|pollic[ei]|дюйм\w*|英寸",
        r"yards?|yardas?|ярд\w*",
    ),
    "mass": (
        r"pounds?|lbs?|pfund|livres?|libras?|libbr[ae]|фунт\w*|磅",
        r"kg|kilos?|[kc]h?ilogram\w*|кг|килограмм\w*|公斤|千克",
        r"g|gram(?:s|m\w*|os?)?|грамм\w*",
        r"mg|mill?igram\w*|мг|毫克",
        r"oz|ounces?|unzen?|onces|onzas?|унци\w*|盎司",
        r"ton(?:s|nes?|nen|eladas?)?|тонн\w*|吨",
    ),
    "money": (
        r"\$|usd|d[oó]ll?[aá]r\w*|доллар\w*|美元|ドル",
        r"€|euro?s?|евро|欧元|ユーロ",
        r"£|gbp|pounds?|pfund|livres?|libras?|фунт\w*|英镑",
        r"¥|yen|yuan|日元|円",
    ),
    "temperature": (r"°\s?f|(?:\w+ )?fahrenheit|华氏度", r"°\s?c|(?:\w+ )?celsius|摄氏度"),
    "volume": (
        r"l|lit(?:er|re|r[oi])\w*|литр\w*",
        r"ml|mill?ilit\w*|мл",
        r"gall?[oó]n\w*|галлон\w*",
    ),
    "speed": (r"mph", r"km/h|kph|км/ч"),
    "data": tuple(f"{s[0]}i?[bo]|{s}(?:byte|octet)s?" for s in ("kilo", "mega", "giga", "tera")),
    "time": (
        r"seconds?|sekund\w*|secondes?|segundos?|секунд\w*",
        r"min|minut\w*|минут\w*",
        r"hours?|stunden?|heures?|horas?",
        r"days?|tag(?:e|en)?|jours?|d[ií]as?",
        r"weeks?|wochen?|semaines?|semanas?",
        r"months?|monat\w*|mois|mes(?:es|i)?",
        r"years?|jahr(?:e|en)?|ans?|années?|años?|ann[oi]",
    ),
}
_BESIDE = {
    (measure, number): re.compile(
        rf"(?i)(\d+)(?: ?(?:milli\w+|billi\w+|mio\.|mrd\.))?[ -]?(?:{spellings})(?![a-zà-ž/])"
        + (rf"|(?<![a-z])(?:{spellings.split('|')[0]}) ?(?:\d+[.,])*(\d+)" * (measure == "money"))
    )
    for measure, units in _UNITS.items()
    for number, spellings in enumerate(units)
}


def changed_figure(source: str, translation: str, language: str = "") -> str | None:
    """The fault, if any. `1,000` and `1.000` are one number, and one may become a word."""
    if not _DIGITS.search(source := _plain(source)):
        return None
    translation = _plain(translation)
    if not any(
        _same_numbers(source, translation, first, second, language)
        for first in _READINGS
        for second in _READINGS
    ):
        return "number_changed"
    lost_sign = set(_NEGATIVE.findall(source)) - set(_AFTER_DASH.findall(translation))
    if lost_sign.intersection(_DIGITS.findall(translation)) and not _MINUS.search(translation):
        return "number_changed"
    return "unit_changed" if _changes_unit(source, translation) else None


def _plain(text: str) -> str:
    text = " ".join(_STAND_IN.sub(" ", text).split())
    return text if text.isascii() else re.sub(r"\d", lambda d: str(unicodedata.digit(d[0])), text)


def _numbers(text: str, reading: re.Pattern[str]) -> Iterator[str]:
    for match in reading.finditer(text):
        if match["date"]:
            yield from (part.lstrip("0") or "0" for part in match["date"].split("."))
        else:
            whole = "".join(_DIGITS.findall(match["whole"])).lstrip("0") or "0"
            yield f"{whole}.{match['fraction'] or ''}".rstrip("0").rstrip(".")


def _same_numbers(
    source: str, text: str, first: re.Pattern[str], second: re.Pattern[str], language: str
) -> bool:
    before, after = Counter(_numbers(source, first)), Counter(_numbers(text, second))
    runs, their_runs = _DIGITS.findall(source), _DIGITS.findall(text)
    keeps_decimals = set(_DECIMAL.findall(source)) <= set(pairwise(their_runs))  # 1.5 isn't 5,1
    if not before - after or (keeps_decimals and not Counter(runs) - Counter(their_runs)):
        return True
    new, lost = set(after - before), {number for number in before - after if number not in after}
    for hour, minutes in _CLOCK.findall(source):  # 5 pm is 17 Uhr
        spellings = {str(int(hour) % 12 + half) for half in (0, 12)} | {str(int(hour))}
        spellings |= {f"{spelling}.{minutes}".rstrip("0").rstrip(".") for spelling in spellings}
        if spellings & after.keys():
            new, lost = (numbers - spellings - {"0", minutes} for numbers in (new, lost))
    for match in _DECADE.finditer(source):  # the 1980s are die 80er
        if match[1] in after:
            new, lost = new - {match[1], "20"}, lost - {match[0][:4]}
    lost = {number for number in lost if not _is_spelled(number, text, language)}
    if _SCALE.search(source + text):  # 1.5 billion is 15亿
        mine, theirs = ("".join(_DIGITS.findall(side)) for side in (source, text))
        new = {number for number in new if _significant(number) not in mine}
        lost = {number for number in lost if _significant(number) not in theirs}
    if new:
        return not lost and not any(before[n] > after[n] > 0 for n in before)
    return all(map(_may_be_spelled, lost))


def _significant(number: str) -> str:
    return number.replace(".", "").strip("0")


def _is_spelled(number: str, text: str, language: str) -> bool:
    """By CLDR's rules, in any of the language's cases and genders."""
    if not (number.isdecimal() and len(number) < 13 and (speller := _speller(language))):
        return False
    names = [name for name in speller.rulesets if name.startswith("spellout")]
    words = set()
    for name in names:
        with suppress(Exception):  # some rule sets stop at a size, each in its own way
            words.add(speller.format_number(int(number), ruleset_names=[name]).text)
    letters = _letters(text)
    return any(word in letters for word in filter(None, map(_letters, words)))


@cache
def _speller(language: str) -> Any:
    from unicode_rbnf import RbnfEngine

    return (
        RbnfEngine.for_language(language)
        if language in RbnfEngine.get_supported_languages()
        else None
    )


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text.casefold()))


def _may_be_spelled(number: str) -> bool:
    is_small = len(number) <= 2 and int(number) <= _SPELLED_UP_TO
    return is_small or number in ("100", "1000")


def _changes_unit(source: str, translation: str) -> bool:
    if not (before := _quantities(source)):
        return False
    after = _quantities(translation)
    return any(
        (digits, measure) == (other, also) and (other, also, new) not in before
        for digits, measure, _ in before - after
        for other, also, new in after
    )


def _quantities(text: str) -> set[tuple[str, str, int]]:
    """Each number's last digits, with what its unit measures, and which unit of that it is."""
    return {
        (match[match.lastindex or 1][-3:], *unit)
        for unit, pattern in _BESIDE.items()
        for match in pattern.finditer(text)
    }
