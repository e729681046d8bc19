"""An article's templates. Where one stands tells a box or a note from a sentence's words."""

import re
from collections.abc import Mapping
from functools import lru_cache

from tokenkiln.base.scripts import SYLLABARIES, in_brackets
from tokenkiln.records.rows import Dropped
from tokenkiln.wiki.boxes import Furniture, bare
from tokenkiln.wiki.braces import outermost
from tokenkiln.wiki.definitions import Library
from tokenkiln.wiki.expanding import Expander, WikiTemplate, marks_disambiguation
from tokenkiln.wiki.functions import SILENT
from tokenkiln.wiki.marks import HOLE, MISSING
from tokenkiln.wiki.site import Site
from tokenkiln.wiki.stand_ins import box, disambiguation, note, pointer, sound
from tokenkiln.wiki.whole_sentences import SHORTENED, Blame

DISAMBIGUATION = "disambiguation"
_NAME = re.compile(r"[^|{}]{0,255}")
_PARAMETER = re.compile(r"\{\{\{([^{}|]++)(?:\|([^{}]*+))?\}\}\}")
_TABLE_END = re.compile(r"\n\|\}(?=\}\}(?!\}))")
_UNCLOSED = re.compile(r"\{\{[^\n]*+(?:\n *+\|[^\n]*+)*+")
_WORD = re.compile(r"\w")
_SEEN = 80
"""How many characters on each side of a call are looked at."""
_BLANK = f" \t{HOLE}"
_LINE_STARTS = re.compile(
    rf"(?:\n|\[\[[^\[\]:]++:[^\[\]]*+\]\]|__|</?(?:div|center)[^<>]*>)[{_BLANK}]*+\Z"
)
_LINE_ENDS = re.compile(rf"[{_BLANK}]*+(?:\n|\[\[[^\[\]:|]++:|__|</?(?:div|center|br))")
_MID_SENTENCE = re.compile(rf"[^\s.!?=>|{HOLE}] *\n\Z")
_MID_PHRASE = re.compile(r"(?:\A|\n(?![*#:;|!]))[^\n]* [a-zäöüß]+ *\n\Z")
"""Enough to go on with a capital, as a German noun does."""
_WORD_BEFORE = re.compile(r"[\w\]'] ")
_NOTHING = re.compile(r"(?:\s|\[\[[^\[\]|:]++:[^\[\].]*+\]\])*+")  # or categories, but no picture
_GOES_ON = re.compile(r" *\n? *(?:([^\W\d_])|[.,;)])")
_CLAUSE_BEGINS = re.compile(r"(?:(?<!''|\n[:;])(?<!\n)[,;:.!?–—][\"”’»]* |\n\n)\Z")
_OPEN_BRACKET = re.compile(r"[(（][^)）\n]*\Z")
_AFTER_STOP = re.compile(rf"(?:[.!?।؟։,;]|{HOLE})[\"'”’»)]*{HOLE}*\Z")
_SPACED_STOP = re.compile(rf"(?:[^\W\d]{{4}}|\]\])[.!?।][\"”’»)]*[{_BLANK}]+\Z")
_NEXT_SENTENCE = re.compile(rf"[{_BLANK}]*(?:\n|(?<= )['\"\[]*(\w))")
_DATED = re.compile(r"\|\s*date\s*=\s*[^\W\d]+ 20[0-9]{2}\s*[|}]")
_BEFORE_ASIDE = re.compile(
    rf"(?:[(（;,:：\n*{HOLE})}}]|''|\([^()]*\b(?:or|also|named|pronounced|locally)\]*) *\Z"
)
_OWN_TEXT = WikiTemplate("", is_defined=True, stand_in=None)
"""What stands for a function, a magic word or a computed name."""
_UNSPACED_LETTERS = re.compile(f"[{in_brackets(*SYLLABARIES)}]{{2}}")


class Templates:
    def __init__(self, site: Site, library: Library, patterns: Mapping[str, str]) -> None:
        self._expander, self._furniture = Expander(site, library, patterns), Furniture(site)
        self._prose_in_short = lru_cache(maxsize=2**10)(self._furniture.remove)

    def expand(self, text: str, title: str, blame: Blame) -> str:
        """What can't be had leaves a mark from `blame`. Raises Dropped for a disambiguation."""
        if "{{" not in text:
            return text
        self._expander.begin(title)
        text = _TABLE_END.sub("\n", text)
        if "{{{" in text:
            text = text.replace("-{{{", "-{" + HOLE + "{{")
            text = _PARAMETER.sub(lambda found: MISSING if found[2] is None else found[2], text)
        spans = outermost(text)
        kept: list[str] = []
        before, position = "", 0
        for (start, end), following in zip(spans, _after_runs(text, spans), strict=True):
            between, position = text[position:start], end
            before = between[-_SEEN:] if len(between) >= _SEEN else (before + between)[-_SEEN:]
            name, shown = self._shown(text[start:end], before, text[following : following + _SEEN])
            kept += (
                between,
                shown.replace(MISSING, blame.mark(name)) if MISSING in shown else shown,
            )
            before += HOLE if shown == HOLE else f"{shown[-_SEEN:]}}}}}"
        text = "".join([*kept, text[position:]])
        return _UNCLOSED.sub(_unclosed, text).replace("}}", "")

    def _shown(self, call: str, before: str, after: str) -> tuple[str, str]:
        """The name to blame for what is MISSING, and the text."""
        name, template = self._identify(call)
        stand_in = template.stand_in
        if stand_in is disambiguation and not (template.is_defined and _is_word(before, after)):
            raise Dropped(DISAMBIGUATION)
        if stand_in in (note, pointer, box):
            is_word = _is_word(before, after) or (stand_in is pointer and _leads(before, after))
            if stand_in is box or not is_word:
                joins = before[-1].isalpha() and after[:1].isalpha() and after[0].isascii()
                return name, f"{HOLE} " if joins and _DATED.search(call) else HOLE
            if not template.is_defined:
                return name, HOLE if stand_in is note else MISSING
        if stand_in is sound and not template.is_defined:
            is_subject = _leads(before, after) and not _OPEN_BRACKET.search(before)
            return name, HOLE if _BEFORE_ASIDE.search(before) and not is_subject else MISSING
        needed = call if template.takes_arguments or stand_in else f"{{{{{name}}}}}"
        text = self._expander.expand(needed) if template.is_defined or stand_in else MISSING
        if template.is_defined and text != MISSING:
            if marks_disambiguation(text):
                raise Dropped(DISAMBIGUATION)
            is_block = stand_in is None and (
                _stands_alone(before, after)
                or (text.lstrip()[:4] == "<div" and _is_edge(before, after))
            )
            remove = self._prose_in_short if len(text) < 2**11 else self._furniture.remove
            text = remove(text, is_block=is_block)
            if before[-1] not in " (\n" and self._furniture.only_points_at_the_wiki(text):
                return name, HOLE
            is_amid_words = (
                _is_word(before, after)
                or _leads(before, after)
                or _UNSPACED_LETTERS.fullmatch(before[-1] + after[:1])
            )
            if self._expander.had_no_case and is_amid_words and _NOTHING.fullmatch(text):
                return name, MISSING
        if MISSING in text and not _WORD.search(bare(text)) and _is_apart(call, before, after):
            return name, HOLE
        opens_list = text.startswith("* ") and "\n*" in text and not before.endswith("\n")
        return name, "\n" * opens_list + text or HOLE

    def _identify(self, call: str) -> tuple[str, WikiTemplate]:
        head = _NAME.match(call, 2)
        name = head[0].strip().strip(HOLE) if head else ""
        prefix, colon, _ = name.partition(":")
        if colon and self._expander.english(prefix) in SILENT:
            return prefix, WikiTemplate("", is_defined=False, stand_in=note)
        if colon and prefix.lower() not in self._expander.site.numbers:
            return prefix.lower(), _OWN_TEXT
        if (head and call[head.end()] == "{") or self._expander.is_variable(name):
            return name, _OWN_TEXT
        return name, self._expander.template(name)


def _after_runs(text: str, spans: list[tuple[int, int]]) -> list[int]:
    """For each call, the end of the last of those that follow it with nothing between."""
    ends, next_start, run_end = [], -1, 0
    for start, end in reversed(spans):
        if not (0 <= next_start - end < 4 and not text[end:next_start].strip(_BLANK)):
            run_end = end
        ends.append(run_end)
        next_start = start
    return ends[::-1]


def _is_word(before: str, after: str) -> bool:
    return bool(_WORD_BEFORE.search(before[-2:]) and _GOES_ON.match(after))


def _leads(before: str, after: str) -> bool:
    """After punctuation, where the words that follow would lack their beginning without it."""
    return bool(after[:1] == " " and after[1:2].islower() and _CLAUSE_BEGINS.search(before))


def _stands_alone(before: str, after: str) -> bool:
    """On a line of its own, and not because a sentence's source is wrapped around it."""
    if not (_LINE_ENDS.match(after) and (before.endswith("\n") or _LINE_STARTS.search(before))):
        return False
    goes_on = _GOES_ON.match(after)
    unfinished = _MID_PHRASE if goes_on and (goes_on[1] or "").isupper() else _MID_SENTENCE
    return not (goes_on and unfinished.search(before))


def _is_edge(before: str, after: str) -> bool:
    """At a line's start, or after its last sentence."""
    is_last = _LINE_ENDS.match(after) and _AFTER_STOP.search(before.rstrip(" "))
    return bool(is_last or _LINE_STARTS.search(before))


def _is_apart(call: str, before: str, after: str) -> bool:
    """Whether a template of unknown content is surely a box or a note. In doubt, it is words."""
    if _stands_alone(before, after) or (before[-1] not in " (\n" and _DATED.search(call)):
        return True
    if _LINE_STARTS.search(before):
        return "\n" in call or after.lstrip(_BLANK).startswith("'''")
    following = _NEXT_SENTENCE.match(after)
    if before.rstrip(_BLANK).endswith(("。", "！", "？")) or _SPACED_STOP.search(before):
        return bool(following and not following[1])
    if not (following and (stop := _AFTER_STOP.search(before))):
        return False
    if stop[0][0] == HOLE:  # after a reference, which clings to its word
        return before.rstrip(HOLE)[-1:] not in " \n"
    if stop[0][0] in ",;" or SHORTENED.search(before):  # the sentence is not over
        return not _GOES_ON.match(after) and not following[1]
    return not following[1] or following[1] == following[1].upper()


def _unclosed(call: re.Match[str]) -> str:
    starts_line = _LINE_STARTS.search(call.string, max(0, call.start() - _SEEN), call.start())
    return HOLE if starts_line else MISSING
