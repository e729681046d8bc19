"""Mending the punctuation around what was removed."""

import re

from tokenkiln.wiki.marks import BREAK, HOLE

_SEPARATORS = " ,;，；、،"
_OPENING, _CLOSING = "(（[", ")）]"
_ENDS_A_PHRASE = ".,;，；、،。" + _CLOSING
_HOLES = re.compile(f"({HOLE}[{HOLE} ]*+)")
_BEGINS_A_WORD = re.compile(r"[.,][0-9A-Za-z]|\.\.\.")  # as in .666 and .NET
_LEAD_INS = ("or", "also", "named", "pronounced", "locally", "sometimes", "occasionally")
_LABEL = re.compile(
    rf"(?<=[(（;；,，])[^()（）;；,，\n]{{1,40}}[:：]$|(?<=[(,;]) ?(?:{'|'.join(_LEAD_INS)})$"
)
_EMPTY = [
    re.compile(rf"\{opening}[ ,;:.，；：、/~～–—\-\"'“”{BREAK}{HOLE}]*+\{closing}")
    for opening, closing in ("()", "（）", "[]", "“”", "「」", "《》", "«»")
]


def mend(text: str) -> str:
    """`Name (<hole>; born 1950) <hole>.` becomes `Name (born 1950).`"""
    for _ in range(2):  # brackets may be empty only once what they held is mended
        for pattern in _EMPTY:
            if pattern.pattern[1] in text:
                text = pattern.sub(HOLE, text)
        text = _close_holes(text)
    return text.replace("( ", "(").replace(" )", ")")


def _close_holes(text: str) -> str:
    left, *rest = _HOLES.split(text)
    done = []
    for hole, right in zip(rest[::2], rest[1::2], strict=True):
        # Only the end of the text can change, so the rest is never copied again.
        done.append(left[:-60])
        left = left[-60:]
        bare = left.rstrip(" ")
        if _BEGINS_A_WORD.match(right) and (bare != left or " " in hole):
            left = (bare if bare[-1:] in _OPENING + "\n" else f"{bare} ") + right
        elif bare[-1:] in _OPENING + "\n":
            left = bare + right.removeprefix(". ").lstrip(_SEPARATORS)
        elif right[:1] in _ENDS_A_PHRASE + "\n":
            left = _before_punctuation(bare, right)
        else:
            left = f"{bare} {right}" if " " in hole or bare != left else left + right
    return "".join(done) + left


def _before_punctuation(left: str, right: str) -> str:
    if right.startswith("\n"):
        return left + right
    if left.endswith((":", "：", *_LEAD_INS)):
        left = _LABEL.sub("", left)
        if left[-1] in _OPENING:
            return left + right.lstrip(_SEPARATORS)
    if left.endswith((".", "。")) and right[:1] == left[-1] and not right.startswith(".."):
        return left + right[1:]
    return left.rstrip(_SEPARATORS) + right
