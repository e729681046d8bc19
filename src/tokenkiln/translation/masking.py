"""Hiding from the model what must come through unchanged, and putting it back."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tokenkiln.base.scripts import UNSPACED

HOLE = "\ufffc"  # Unicode's own stand-in for an object in text
_URL_CHARACTER = r"[^\s<>\"`()\[\]{}“”«»。，、；！？（）]"
_URL_PART = rf"(?:{_URL_CHARACTER}|\({_URL_CHARACTER}*\)|\[\w*\]|\{{\w*\}})"
_URL_END = r"(?<![.,;:!?'’*])"
_SOME = ".{1,2000}?"  # bounded, or many unclosed marks would take quadratic time
_BRACES = r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}"
_PROSE_IN_BRACES = r"\{(?:[A-Za-z',]+\ ){5,}[A-Za-z]+[.!?]?\}"  # too long to name a placeholder
# What a form leaves to be filled in. Other words in brackets, such as an editor's, are prose.
_BLANK = (
    r"(?: [A-Z][\w'’/&,-]* (?:\ [\w'’/&,#-]+){0,2}"
    r"| [A-Z][\w'’/&,-]* (?:\ (?:[A-Z\d#&/][\w'’/,-]*|of|or|and)){1,7}"
    r"| (?i:insert|enter|add|your|specify|mention|include|describe)\ [^\[\]]{1,80}"
    r"| (?:[\w'’/-]+\ ){0,3} (?i:name|date|address|e-?mail|number|title|here"
    r"|company|city|link|topic|time|amount|location) )"
)
_TERM = r"[-(]{0,4}(?:\d+(?:[.,]\d+)*[a-z]?|[A-Za-z])(?:\([\w, +-]{1,12}\))?[²³]?\)*"
_DOMAINS = "com|org|net|edu|gov|io|ai|dev|co|info|de|uk"
_SUFFIXES = "py|js|ts|json|ya?ml|toml|txt|csv|md|html?|css|xml|sh|cpp|java|rs|pdf|png|jpg|exe|zip"
_SPAN = re.compile(
    rf"""
      (?<!`)(?P<ticks>`++) .+? (?<!`)(?P=ticks)(?!`)                            # code
    | <(?P<tag>code|pre|kbd|math|script|style|tool_call|tool_response|tools|function_call)\b
        [^<>]*> (?:(?!<(?P=tag)\b).)*? </(?P=tag)>
    | \$\$ {_SOME} \$\$ | \\\( {_SOME} \\\) | \\\[ {_SOME} \\\]                 # maths
    | \$ (?=[^\s$]) (?!\d[\d.,]*[kKM]?[,.;:]?\ [A-Za-z]{{2}}) [^$]{{1,300}} (?<=\S)\$ (?!\d)
    | \$\ [^$]{{0,200}}[\\^_=][^$]{{0,200}} \$ | \$\ [A-Za-z] (?:\ ?[-+*/<>]\ ?\w+)* \ \$
    | \\[nt](?![a-z]) | \\[A-Za-z]+ (?:{_BRACES})*
    | !?\[ (?=[^\[\]]*\]\({_URL_PART}+(?:\ "[^"]*")?\))                         # a link's frame
    | \]\( {_URL_PART}+ (?:\ "[^"]*")? \)
    | (?<![A-Za-z]) (?:[A-Za-z][A-Za-z0-9+]{{1,15}}://|www\.|mailto:) {_URL_PART}+ {_URL_END}
    | \$?(?!{_PROSE_IN_BRACES}){_BRACES} | [{{}}]                               # placeholders
    | %(?:\(\w+\)|\d\$)?[-0]?\d*(?:\.\d+)?[sdfr]\b | %[A-Z_]{{2,}}% | (?<!\w)%\d\b
    | \$[A-Za-z_]\w* | \[\[[^\[\]]+\]\] | \[/?[A-Z][A-Z\d_ ]+\] | \[\^?\d+\] | <<[^<>]+>>
    | \[ {_BLANK} \] (?!\[)
    | <\|?(?:im_start|start_header_id|start_of_turn|start_of_role|start)\|?> [a-z]+\b  # a role
    | <[/|!%]?[A-Za-z_=][^<>]{{0,400}}> | &\#?\w+; | >>\w+<< | (?<!\w):[a-z_]{{2,}}:(?!\w)
    | (?<![A-Za-z0-9_.+-]) (?a:
          [\w.+-]+ @ [\w-]+ (?:\.[\w-]+)+                                       # addresses, files
        | [\w-]+ (?:\.[\w-]+)* \.(?:{_DOMAINS}|{_SUFFIXES}) \b (?:/{_URL_PART}*{_URL_END})?
        | (?: (?:[\w-]+\.)+ [a-z]{{2,12}} | localhost | \d{{1,3}}(?:\.\d{{1,3}}){{3}} )  # no scheme
            (?: (?::\d+)? /{_URL_PART}+{_URL_END} | :\d+ )
        | (?<!/) (?: (?:~|\.\.?)? (?:/[\w.-]*\w){{2,}} | (?:~|\.\.?) /[\w.-]*\w ) /?
        | [A-Z]:\\ (?:[\w.()-]+ (?:\ [A-Z(][\w.()-]*)* \\)* (?:[\w.-]*\w)? | \.[a-z]{{3,}}\b
        | [A-Za-z_][\w.]* \( (?!e?s\)) [^()\s]* (?:,\ [^()\s]+)* \)             # identifiers
        | (?:[A-Za-z0-9]+\.)* _* [A-Za-z0-9]+ (?:_+[A-Za-z0-9]+)+ _* | __[a-z]+__
        | [a-z]{{2,}}(?:[A-Z][a-z]+)+\b | --[a-z][\w-]* | [@\#][A-Za-z]\w+
        | (?=[\w+/=-]{{0,22}}\d[A-Za-z]) [\w+/=-]{{24,}}                         # keys, hashes
        | {_TERM} (?:\ ?(?:[+*^=×÷<>≤≥≠]=?|\ [-/]\ )\ ?{_TERM})+ (?!\w)         # a sum
      )
    | (?i:X\ ?\d+\ ?X) | {HOLE}                                                 # our own stand-ins
    | \*{{2,3}} | ~~ | (?<![\w*])[*_]{{1,2}}(?=\w) | (?<=[^\s*_])[*_]{{1,2}}(?![\w*])  # emphasis
    | [|`]
    """,
    re.VERBOSE,
)
_OPENS_OR_CLOSES = re.compile(r"[*_~]+|!?\[|\]\(.*|</?[A-Za-z].*>")
_STAND_IN = re.compile(r"(?i)(\s*)X ?(\d+) ?X(\s*)")
_PLAIN = dict.fromkeys("‘’‚‛´", "'") | dict.fromkeys("“”„‟«»", '"') | dict.fromkeys("‐‑‒–", "-")
_PLAIN |= {"—": " - ", "。": ".", "、": ",", "\u200c": " ", "\u200b": " "}
_PLAIN |= dict.fromkeys("\u200d\u200e\u200f\u2060\u00ad\u061c\ufeff", "")
_LETTERS = re.compile(r"[^\W\d_]{2}|[^\W\d_\x00-\u052f]")
_SPACED_WORD = re.compile(r"(?:(?=[\x00-\u052f\u1e00-\u1fff])[\w\u0300-\u036f])+|.", re.DOTALL)
_JOINED = re.compile(r"[\w/=][\w/-]")
"""Scripts that put no space between words: Thai to Burmese, Khmer, Chinese and Japanese."""
Lacks = Callable[[str], bool]


@dataclass(frozen=True)
class Masked:
    """Text with a HOLE for each of `spans`."""

    text: str
    spans: tuple[str, ...] = ()

    def cut(self, start: int, stop: int | None = None) -> "Masked":
        text, first = self.text[start:stop], self.text.count(HOLE, 0, start)
        return Masked(text, self.spans[first : first + text.count(HOLE)])

    def split(self, places: list[int]) -> Iterator["Masked"]:
        first = 0
        for start, stop in zip([0, *places], [*places, None], strict=True):
            text = self.text[start:stop]
            holes = text.count(HOLE)
            yield Masked(text, self.spans[first : first + holes])
            first += holes

    @property
    def has_words(self) -> bool:
        return _LETTERS.search(self.text) is not None

    @property
    def original(self) -> str:
        spans = iter(self.spans)
        return re.sub(HOLE, lambda _: next(spans), self.text)

    @property
    def unspanned(self) -> str:
        """With the words that the model lacks, which say most about the language."""
        words = (span if span.isalpha() else " " for span in self.spans)
        return re.sub(HOLE, lambda _: next(words), self.text)

    def for_model(self, lacks: Lacks) -> str:
        """With stand-ins of the form that models copy most often, and punctuation that it has."""
        numbers = iter(range(len(self.spans)))

        def stand_in(hole: re.Match[str]) -> str:
            left, right = self._touches(hole.start())
            return f"{' ' * left}X{next(numbers)}X{' ' * right}"

        text = re.sub(HOLE, stand_in, self.text)
        if not text.isascii():
            text = "".join(_PLAIN[c] if c in _PLAIN and lacks(c) else c for c in _composed(text))
        return " ".join(text.split())

    def restore(self, translation: str) -> str | None:
        """None unless each stand-in came back once, and those of paired marks in their order."""
        if not self.spans:
            return translation
        numbers = [int(match[2]) for match in _STAND_IN.finditer(translation)]
        if sorted(numbers) != list(range(len(self.spans))):
            return None
        marks = [number for number in numbers if is_mark(self.spans[number])]
        if marks != sorted(marks):
            return None
        holes = [hole.start() for hole in re.finditer(HOLE, self.text)]

        def put_back(match: re.Match[str]) -> str:
            span, hole = self.spans[int(match[2])], holes[int(match[2])]
            left, right = self._touches(hole)
            if is_mark(span):  # **this!** is no emphasis with a space inside
                previous, following = self.text[hole - 1 : hole], self.text[hole + 1 : hole + 2]
                left |= bool(previous.strip()) and not following.isalnum()
                right |= bool(following.strip()) and not previous.strip()
            # A letter or hyphen that the model put against a URL would become part of it.
            joins_left = _JOINED.match(translation[: match.start()][-1:] + span[0])
            joins_right = _JOINED.match(span[-1] + translation[match.end() :])
            before = "" if left else match[1] or " " * bool(joins_left)
            after = "" if right else match[3] or " " * bool(joins_right)
            return before + span + after

        return _STAND_IN.sub(put_back, translation)

    def _touches(self, hole: int) -> tuple[bool, bool]:
        """Whether a word is joined to the hole, on its left and on its right."""
        left, right = (
            side.isalnum() and not UNSPACED.match(side)
            for side in (self.text[hole - 1 : hole], self.text[hole + 1 : hole + 2])
        )
        return left, right


def is_mark(span: str) -> bool:
    """Whether the span opens or closes something, and so is not a word of its sentence."""
    return _OPENS_OR_CLOSES.fullmatch(span) is not None


def protected_places(line: str) -> list[tuple[int, int]]:
    return [match.span() for match in _SPAN.finditer(line)]


def _composed(text: str) -> str:
    """A model may have é, and yet lack its accent alone."""
    return unicodedata.normalize("NFC", text)


def mask(line: str, lacks: Lacks) -> Masked:
    places, characters = protected_places(line), set(_composed(line))
    if lacking := {c for c in characters if not c.isspace() and c not in _PLAIN and lacks(c)}:
        places += _lacking(line, lacking)
    parts: list[str] = []
    spans: list[str] = []
    end = 0
    for start, stop in sorted(places):
        if spans and start <= end:  # neighbours share one hole
            spans[-1] += line[end:stop]
        else:
            parts += [line[end:start], HOLE]
            spans.append(line[start:stop])
        end = max(end, stop)
    return Masked("".join(parts) + line[end:], tuple(spans))


def _lacking(line: str, lacking: set[str]) -> Iterator[tuple[int, int]]:
    """The whole word, in scripts that have words: half of Dvořák means nothing."""
    follows_one = False
    for match in _SPACED_WORD.finditer(line):
        joins = follows_one and unicodedata.category(match[0][0]) in ("Mn", "Me", "Cf")
        if follows_one := joins or not lacking.isdisjoint(match[0] + _composed(match[0])):
            yield match.span()
