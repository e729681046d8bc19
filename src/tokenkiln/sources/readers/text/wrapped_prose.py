"""Telling prose that was wrapped to a width from a file that has a record on each line."""

import re
from collections import Counter
from itertools import pairwise

import regex

from tokenkiln.base.scripts import WIDE

_ENDS_SENTENCE = regex.compile(r"[\p{Sentence_Terminal}…།][\"'”’»)\]」』]*$")
_ENDS_WITHIN = re.compile(r"\w[.!?।؟۔][\"'”’»)]* +\w|[。！？].")
_NARROWEST, _WIDEST = 28, 200


def has_paragraphs(head: str) -> bool:
    """Whether blank lines recur or follow a sentence, or lines are indented as in Chinese books."""
    blocks = [block.strip() for block in re.split(r"\n\s*\n", head.strip())]
    return (
        len(blocks) > 2
        or any(_ENDS_SENTENCE.search(block[-5:]) for block in blocks[:-1])
        or head.count("\n\u3000") > 1
    )


def is_wrapped(head: str) -> bool:
    """Wrapped lines stop in mid-sentence, and only where the next word wouldn't have fitted."""
    lines = [line.rstrip() for line in head.split("\n", 2000)[:2000]]
    pairs = [(line, after.lstrip()) for line, after in pairwise(lines) if line and after]
    broken = [(line, after) for line, after in pairs if not _ENDS_SENTENCE.search(line[-5:])]
    if not broken or len(broken) < 0.4 * len(pairs):
        return False
    widths = sorted(_width(line) for line, _ in pairs)
    width = widths[len(widths) * 19 // 20]
    narrowest = _NARROWEST if len(broken) > 2 else 2 * _NARROWEST  # a line or two shows no margin
    if not narrowest <= width <= _WIDEST or not _runs_on(broken):
        return False
    needed = [_width(line) + 1 + len(_first_word(after)) for line, after in broken]
    closing = [line for line, after in pairwise([*lines, ""]) if line and not after]
    has_sentences = any(_ENDS_SENTENCE.search(line[-5:]) for line in closing)
    if has_sentences or (len(broken) > 20 and _ENDS_WITHIN.search(head)):
        slack = 0.85 if has_sentences else 0.95  # people wrap less exactly than programs
        return sum(size > slack * width for size in needed) >= (
            0.6 if has_sentences else 0.9
        ) * len(broken)
    return len(broken) >= 8 and sum(size > width for size in needed) >= 0.95 * len(broken)


def _runs_on(broken: list[tuple[str, str]]) -> bool:
    """Whether the lines are words that go on, rather than titles, sequences or one template."""
    starts = [after for _, after in broken]
    is_words = sum(line.count(" ") >= 3 or bool(WIDE.search(line)) for line, _ in broken)
    goes_on = sum(start[0].isalpha() and not start[0].isupper() for start in starts)
    commonest = max(Counter(re.sub(r"\d+", "0", _first_word(start)) for start in starts).values())
    return (
        is_words >= 0.6 * len(broken)
        and goes_on >= len(broken) / 3
        and commonest <= max(2, len(broken) / 2)
    )


def _width(line: str) -> int:
    return len(line) if line.isascii() else len(line) + len(WIDE.findall(line))


def _first_word(line: str) -> str:
    return line[:2] if WIDE.match(line) else line.split(maxsplit=1)[0]
