"""The scripts that are written with no spaces between words."""

import re

ALPHABETS = (
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x1AAF),  # the Tai scripts
)
SYLLABARIES = (
    (0x3005, 0x312F),  # kana, bopomofo
    (0x31F0, 0x9FFF),  # Han
    (0xA000, 0xA48F),  # Yi
    (0xF900, 0xFAFF),  # Han again
    (0x20000, 0x3FFFF),
)
_TIBETAN = (0x0F00, 0x0FFF)  # it has a mark of its own between syllables
_WIDE_MARKS = ((0x2E80, 0x3004), (0xFF00, 0xFFEF))


def in_brackets(*ranges: tuple[int, int]) -> str:
    """For a regular expression's set of characters."""
    return "".join(f"{chr(first)}-{chr(last)}" for first, last in ranges)


UNSPACED = re.compile(f"[{in_brackets(*ALPHABETS, *SYLLABARIES, _TIBETAN, *_WIDE_MARKS)}]")
"""A letter or a mark beside which no space is written."""
WIDE = re.compile(f"[{in_brackets(*SYLLABARIES, *_WIDE_MARKS)}]")
"""One that takes two columns."""
