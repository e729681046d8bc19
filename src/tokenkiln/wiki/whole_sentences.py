"""Leaving out the sentences and brackets whose words can't all be had, and counting them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import sentencex

from tokenkiln.wiki.marks import HOLE, MISSING
from tokenkiln.wiki.punctuation import mend

_FIRST_NAME, _MOST_NAMES = 0xF0000, 0xFFFD  # a plane for private use
_MARK = re.compile(f"{MISSING}([\U000f0000-\U000ffffd]?)")
_OPENING = r"(?:(?<!\w)\(|（|(?<=[\u3040-\u9fff\uac00-\ud7af])\()"  # not that of f(x)
_BRACKETS = (
    re.compile(rf"{_OPENING}[^()（）]*+[)）]"),
    re.compile(rf"{_OPENING}(?:[^()（）]++|[(（][^()（）]*+[)）])*+[)）]"),
)
_WORD = re.compile(r"\w")
_STOPS = (". ", "! ", "? ", "। ", "。", "！", "？")
SHORTENED = re.compile(
    r"(?:^|[\s(.])(?:[^\W\d_]|St|Dr|Mr|Mrs|Mt|No|Nr|Prof|c?ca|app?rox|apm|env|ung"
    r"|[Hh]l|[Ss]v|[Śś]w|im|ul|[иі]м|в?ул|[Сс]в|пос|дер|оз|прим|прибл)\. *\Z"
)
_ORDINAL = re.compile(r"(?<![\w,.])(?:[0-9]{1,2}|[IVX]+)\. *\Z")
_SHORT_WORD = re.compile(r"(?<!\w)(?:[^\W\d]{2}|[b-df-hj-np-tv-xzбвгджзк-нп-тф-щ]{3,4})\. *\Z")
_LONGEST_LINE = 50_000
_LONGEST_NAME = 60


@dataclass
class Losses:
    """What articles lost for want of a template's words."""

    sentences: int = 0
    """Kept or not. A heading or a list's item is one."""
    sentences_left_out: int = 0
    brackets_left_out: int = 0
    templates: dict[str, int] = field(default_factory=dict)
    """How many sentences and brackets each one cost."""

    def add(self, other: "Losses") -> None:
        self.sentences += other.sentences
        self.sentences_left_out += other.sentences_left_out
        self.brackets_left_out += other.brackets_left_out
        for name, count in other.templates.items():
            self.templates[name] = self.templates.get(name, 0) + count


class Blame:
    """One page's marks for missing words, each of which names its template."""

    def __init__(self) -> None:
        self._marks: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def mark(self, name: str) -> str:
        if name not in self._marks:
            letter = chr(_FIRST_NAME + min(len(self._marks), _MOST_NAMES))
            shown = "".join(filter(str.isprintable, name.replace("_", " ")))[:_LONGEST_NAME]
            self._marks[name], self._names[letter] = MISSING + letter, shown[:1].upper() + shown[1:]
        return self._marks[name]

    def names_in(self, text: str) -> list[str]:
        names = (self._names.get(letter) for letter in _MARK.findall(text))
        return list(dict.fromkeys(filter(None, names)))


def count_sentences(text: str) -> int:
    """By their stops and lines, which is quick and near enough for a share."""
    lines = text.count("\n") - text.count("\n\n") + bool(text)
    stops = _STOPS[:3] if text.isascii() else _STOPS
    return lines + sum(map(text.count, stops)) - text.count("。\n") - text.endswith("。")


def whole_sentences(block: str, language: str | None, blame: Blame, losses: Losses) -> str:
    def charge(text: str) -> None:
        losses.add(Losses(templates=dict.fromkeys(blame.names_in(text), 1)))

    def unless_missing(bracket: re.Match[str]) -> str:
        if MISSING not in bracket[0]:
            return bracket[0]
        losses.brackets_left_out += 1
        charge(bracket[0])
        return HOLE

    if MISSING not in block:
        return block
    lines = []
    for line in block.split("\n"):
        for bracket in _BRACKETS:
            if MISSING in line:
                line = mend(f"\n{bracket.sub(unless_missing, line)}\n").strip()
        if MISSING in line:
            kept = []
            for sentence in _sentences(line, language):
                if MISSING not in sentence:
                    kept.append(sentence)
                elif _WORD.search(sentence):
                    losses.sentences_left_out += 1
                    charge(sentence)
            line = "".join(kept).strip()
        lines += [line] if _WORD.search(line) else []
    return "\n".join(lines)


def _sentences(line: str, language: str | None) -> Iterator[str]:
    """In doubt, two sentences are one: to lose a neighbour is better than to keep a fragment."""
    if len(line) > _LONGEST_LINE:
        yield line
        return
    readable = _MARK.sub(lambda mark: "Qz"[: len(mark[0])], line)  # a word that shortens none
    language = "en" if language in (None, "simple") else language
    start = 0
    for found in sentencex.get_sentence_boundaries(language, readable)[:-1]:
        end = found["end_index"]
        before, after = line[max(start, end - 12) : end], line[end : end + 4].lstrip()
        is_doubtful = language != "en" and (
            _ORDINAL.search(before) or (after[:1] == MISSING and _SHORT_WORD.search(before))
        )
        is_open = line.count("(", start, end) > line.count(")", start, end)
        is_spaced = before[-1:] == " " or not before[-1:].isascii()
        goes_on = (
            after[:1].islower() and not "\u10d0" <= after[:1] <= "\u10ff"
        )  # Georgian has no capitals
        if is_spaced and not (is_doubtful or is_open or goes_on or SHORTENED.search(before)):
            yield line[start:end]
            start = end
    yield line[start:]
