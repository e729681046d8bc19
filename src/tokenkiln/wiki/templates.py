"""Rendering the templates that carry a sentence's words, and removing the rest."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache, partial

from tokenkiln.wiki.data import read_table
from tokenkiln.wiki.guessing import guess, stands_for_words
from tokenkiln.wiki.marks import CLOSE, HOLE, OPEN
from tokenkiln.wiki.renderers import RENDERERS, RENDERERS_BEYOND_ENGLISH, Arguments, Renderer

_NAME = re.compile(r"[^|{}]{0,120}")
_PARAMETER = re.compile(r"\{\{\{([^{}|]++)(?:\|([^{}]*+))?\}\}\}")
_TABLE_END = re.compile(r"\n\|\}(?=\}\}(?!\}))")
_UNCLOSED = re.compile(r"\{\{[^\n]*+(?:\n *+\|[^\n]*+)*+")
_SEPARATOR = re.compile(r"\||\[\[|\]\]|-\{|\}-")
_KEY = re.compile(r"([^=\[<]{1,40})=")
_MOST_NESTING = 12
_MOST_GROWTH = 4096  # characters, so that patterns which repeat an argument can't multiply


class Templates:
    def __init__(self, language: str | None, custom: Mapping[str, str]) -> None:
        self.unknown: Counter[str] = Counter()
        """The templates that stood inside a line and are in no table."""
        self._title = ""
        table = read_table("templates.yaml")
        # With no language to go by, the others' names serve where they clash with no common one.
        others = [] if language else [_renderers(patterns) for patterns in table.values()]
        layers: list[Mapping[str, Renderer]] = [
            *others,
            _renderers(table["common"]),
            RENDERERS,
            {} if language in (None, "en", "simple") else RENDERERS_BEYOND_ENGLISH,
            {"pagename, basepagename, fullpagename": lambda _: self._title},
            _renderers(table.get(language, {})),
        ]
        renderers = {
            name: render
            for layer in layers
            for names, render in layer.items()
            for name in names.split(", ")
        } | {_normal(name): render for name, render in _renderers(custom).items()}
        self._exact = renderers
        self._wild = [
            (name.partition("*"), render) for name, render in renderers.items() if "*" in name
        ][::-1]
        self._find = lru_cache(maxsize=2**14)(self._look_up)

    def expand(self, text: str, title: str) -> str:
        self._title = title
        text = _TABLE_END.sub("\n", text)
        if "{{{" in text:
            text = text.replace("-{{{", "-{" + HOLE + "{{")
            text = _PARAMETER.sub(lambda parameter: parameter[2] or HOLE, text)
        return _UNCLOSED.sub(HOLE, self._expand(text, 0)).replace("}}", "")

    def _expand(self, text: str, depth: int) -> str:
        if "{{" not in text:
            return text
        kept, position = [], 0
        for start, end in _outermost(text):
            kept.append(text[position:start])
            kept.append(self._shown(text, start, end, depth) if depth < _MOST_NESTING else HOLE)
            position = end
        kept.append(text[position:])
        return "".join(kept)

    def _shown(self, text: str, start: int, end: int, depth: int) -> str:
        head = _NAME.match(text, start + 2)
        name, length, render = self._find(head[0] if head else "")
        if render is _nothing:
            return HOLE
        if render is None:
            before = text[max(0, start - 2) : start]
            if (before[-1:] not in "\n|=*}" + HOLE and before not in ("| ", "= ", "* ")) or (
                text[end : end + 1] == " " and text[end + 1 : end + 2].isalpha()
            ):
                self.unknown[name] += 1
            if before.endswith("\n") or not stands_for_words(text, start, end):
                return HOLE
            render, name = guess, text[start + 2 : start + 2 + length].strip()
        body = self._expand(text[start + 2 + length : end - 2], depth + 1)
        shown = render(_arguments(body) | {"0": name})
        return shown if 0 < len(shown) <= 2 * (end - start) + _MOST_GROWTH else HOLE

    def _look_up(self, head: str) -> tuple[str, int, Renderer | None]:
        """The name, its length in the source, and its renderer. A function's ends at a colon."""
        prefix, colon, rest = head.partition(":")
        if colon and _normal(prefix) in ("template", "subst", "safesubst"):
            name, length, render = self._look_up(rest)
            return name, len(prefix) + 1 + length, render
        name = _normal(prefix)
        wild = (
            render
            for (start, _, end), render in self._wild
            if name.startswith(start) and name.endswith(end)
        )
        return name, len(prefix), self._exact.get(name) or next(wild, None)


def _normal(name: str) -> str:
    bare = re.sub(f"{OPEN}[0-9]*{CLOSE}?|{HOLE}", "", name)
    return " ".join(bare.replace("_", " ").lower().split())


def _outermost(text: str) -> list[tuple[int, int]]:
    """The spans of the templates that lie in no other. A brace without a partner is passed over."""
    spans: list[tuple[int, int]] = []
    opened = []
    opening, position = text.find("{{"), 0
    while (closing := text.find("}}", position)) >= 0:
        while 0 <= opening < closing:
            opened.append(opening)
            opening = text.find("{{", opening + 2)
        position = closing + 2
        if opened:
            start = opened.pop()
            while spans and spans[-1][0] > start:
                spans.pop()
            spans.append((start, position))
    return spans


def _arguments(body: str) -> Arguments:
    """`body` begins with the pipe or the colon after the name."""
    arguments, number = {}, 0
    for part in _split(body[1:]) if body else ():
        if key := _KEY.match(part):
            arguments[key[1].strip()] = part[key.end() :].strip()
        else:
            number += 1
            arguments[str(number)] = part
    return arguments


def _split(body: str) -> list[str]:
    if "[[" not in body and "-{" not in body:
        return body.split("|")
    parts, start, depth = [], 0, 0
    for separator in _SEPARATOR.finditer(body):
        if separator[0] != "|":
            depth = depth + 1 if separator[0] in ("[[", "-{") else max(0, depth - 1)
        elif not depth:
            parts.append(body[start : separator.start()])
            start = separator.end()
    return [*parts, body[start:]]


def _renderers(patterns: Mapping[str, str]) -> dict[str, Renderer]:
    return {
        names: partial(_fill, pattern) if pattern else _nothing
        for names, pattern in patterns.items()
    }


def _nothing(arguments: Arguments) -> str:
    return ""


def _fill(pattern: str, arguments: Arguments) -> str:
    """Values go in last, so that braces in them are never read as the pattern's."""
    values: list[str] = []

    def placeholder(parameter: re.Match[str]) -> str:
        if not (value := arguments.get(parameter[1].strip(), "").strip()):
            return HOLE if parameter[2] is None else parameter[2]
        values.append(value)
        return f"\0{len(values) - 1}\0"

    changed = 1
    while changed:
        pattern, changed = _PARAMETER.subn(placeholder, pattern)
    if not values and HOLE in pattern:  # another wiki's template of that name
        return ""
    parts = pattern.split("\0")
    parts[1::2] = [values[int(number)] for number in parts[1::2]]
    return "".join(parts)
