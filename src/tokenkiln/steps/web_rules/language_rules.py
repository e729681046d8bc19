"""FineWeb-2's thresholds and stop words for each language (Apache-2.0; see fineweb2.json)."""

import re
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

import orjson

# Their stop words are parts of what stands between spaces.
_UNSPACED_SCRIPTS = ("Hani", "Jpan", "Hang", "Thai", "Laoo", "Khmr", "Mymr", "Tibt")
_NOT_ENGLISH: dict[str, float | None] = {
    "gopher_repeated_paragraphs": None,
    "gopher_repeated_paragraph_characters": None,
    "gopher_repeated_line_characters": None,
    "fineweb_short_lines": None,
    "fineweb_repeated_line_characters": 0.1,
}
"""What FineWeb-2 changed for all its languages."""


@dataclass(frozen=True, eq=False)
class LanguageRules:
    """How the rules differ for a language."""

    stop_words: tuple[str, ...] = ()
    thresholds: dict[str, float | None] = field(default_factory=dict)
    """By the rule's reason. None turns a rule off."""
    is_unspaced: bool = False


ENGLISH = LanguageRules(("the", "be", "to", "of", "and", "that", "have", "with"))
_UNKNOWN = LanguageRules((), _NOT_ENGLISH | {"gopher_few_stop_words": None})


def dialect_of(language: object) -> LanguageRules:
    """For a label such as fi, fin, fi-FI or fin_Latn. A row without one counts as English."""
    return _named(language.strip().lower()) if isinstance(language, str) else ENGLISH


@lru_cache(maxsize=4096)
def _named(label: str) -> LanguageRules:
    code, script, *_ = [*re.split("[-_]", label), ""]
    if code in ("", "en", "eng", "english"):
        return ENGLISH
    table = _table()
    codes = table["aliases"].get(code, [code])
    scripts = [pair for code in codes for pair in table["languages"].get(code, {}).items()]
    if not (scripts := [pair for pair in scripts if pair[0].lower() == script] or scripts):
        return _UNKNOWN
    name, (thresholds, _) = scripts[0]
    # As in FineWeb-2's pipeline, a threshold of 0 or less turns its rule off.
    limits = {r: t if t > 0 else None for r, t in zip(table["rules"], thresholds, strict=True)}
    words = dict.fromkeys(word for _, (_, listed) in scripts for word in listed)
    return LanguageRules(tuple(words), _NOT_ENGLISH | limits, name in _UNSPACED_SCRIPTS)


@cache
def _table() -> Any:
    return orjson.loads(files(__package__).joinpath("fineweb2.json").read_bytes())
