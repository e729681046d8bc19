"""The numbers that Word draws before paragraphs, such as 3, 3.1 and (a). No file stores them."""

import re
from collections import defaultdict
from xml.etree.ElementTree import Element

from tokenkiln.documents.word.parts import is_on, value
from tokenkiln.documents.word.styles import Look
from tokenkiln.web.list_numbers import BULLET, spelled

_STYLES = {
    "lowerLetter": "lower-alpha",
    "upperLetter": "upper-alpha",
    "lowerRoman": "lower-roman",
    "upperRoman": "upper-roman",
    "russianLower": "lower-russian",
    "russianUpper": "upper-russian",
    "decimalZero": "decimal-leading-zero",
    **dict.fromkeys(("decimalEnclosedCircle", "decimalEnclosedCircleChinese"), "circled-decimal"),
    **dict.fromkeys(
        ("chineseCounting", "chineseCountingThousand", "japaneseCounting", "taiwaneseCounting"),
        "cjk-ideographic",
    ),
}
_LEVELS, _LETTERS, _LONGEST_LABEL = 9, 26, 100


class Numbering:
    def __init__(self, part: Element) -> None:
        self._lists = {each.get("numId"): each for each in part.iterfind("num")}
        self._kinds = {each.get("abstractNumId"): each for each in part.iterfind("abstractNum")}
        self._linked = {value(kind, "styleLink"): kind for kind in self._kinds.values()}
        self._counts: dict[Element, dict[int, int]] = defaultdict(dict)
        """Lists of one kind count on from one another."""
        self._begun: set[tuple[Element, int]] = set()

    def label(self, paragraph: Look) -> tuple[int, str] | None:
        """The level and the label of the next paragraph, if it is in a list."""
        listed = self._lists.get(paragraph.get("numId"))
        if listed is None or (kind := self._kinds.get(value(listed, "abstractNumId"))) is None:
            return None
        if link := value(kind, "numStyleLink"):
            kind = self._linked.get(link, kind)
        levels = {int(level.get("ilvl", 0)): level for level in kind.iterfind("lvl")}
        overrides = {int(each.get("ilvl", 0)): each for each in listed.iterfind("lvlOverride")}
        levels |= {at: level for at, each in overrides.items() for level in each.iterfind("lvl")}
        styled = (at for at in levels if value(levels[at], "pStyle") == paragraph.get("style", ""))
        depth = int(paragraph.get("ilvl") or next(styled, 0))
        if depth not in levels or not 0 <= depth < _LEVELS:
            return None

        def start(at: int) -> int:
            given = value(overrides.get(at), "startOverride") or value(levels.get(at), "start")
            return int(given or 1)

        counts = self._counts[kind]
        if value(overrides.get(depth), "startOverride") and (listed, depth) not in self._begun:
            self._begun.add((listed, depth))
            counts.pop(depth, None)
        counts[depth] = counts.get(depth, start(depth) - 1) + 1
        for at in range(_LEVELS):
            if at < depth:
                counts.setdefault(at, start(at))
            elif depth < min(at, int(value(levels.get(at), "lvlRestart") or at)):
                counts.pop(at, None)
        return depth, _label(levels, depth, counts)


def _label(levels: dict[int, Element], depth: int, counts: dict[int, int]) -> str:
    if value(levels[depth], "numFmt") == "bullet":
        is_blank = (value(levels[depth], "lvlText") or "").isspace()  # an item's later paragraph
        return "" if is_blank else BULLET

    def number(found: re.Match[str]) -> str:
        at = int(found[1]) - 1
        count, written = counts.get(at, 1), value(levels.get(at), ".//numFmt")
        style = (
            "decimal" if is_on(value(levels[depth], "isLgl")) else _STYLES.get(written or "", "")
        )
        if style.endswith("alpha") and 0 < count < 30 * _LETTERS:  # Word goes on with aa and bb
            return spelled((count - 1) % _LETTERS + 1, style) * ((count - 1) // _LETTERS + 1)
        return "" if written in ("none", "bullet") else spelled(count, style)

    return re.sub(
        "%([1-9])", number, (value(levels[depth], "lvlText") or "")[:_LONGEST_LABEL]
    ).strip()
