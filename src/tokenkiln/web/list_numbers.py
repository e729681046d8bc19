"""The numbers and letters that a reader sees before a list's items."""

import re
import string

from turbohtml import Element

_TYPES = {"1": "decimal", "a": "lower-alpha", "A": "upper-alpha"}
_TYPES |= {"i": "lower-roman", "I": "upper-roman"}
_CLASSES = {
    f"{case}{kind}": f"{case}-{kind}" for case in ("lower", "upper") for kind in ("alpha", "roman")
}
_STYLE = re.compile(
    r'list-style(?:-type)?\s*:\s*(?:"([^"]*)"|[^;]*?\b'
    r"(none|disc|circle|square|decimal(?:-leading-zero)?|(?:lower|upper)-[a-z]+))"
)
_BULLETS = ("none", "disc", "circle", "square")
_ALPHABETS = dict.fromkeys(("alpha", "latin"), string.ascii_lowercase)
_ALPHABETS |= {"greek": "αβγδεζηθικλμνξοπρστυφχψω", "russian": "абвгдежзиклмнопрстуфхцчшщыэюя"}
_ROMAN_DIGITS = ("", "a", "aa", "aaa", "ab", "b", "ba", "baa", "baaa", "ac")
_HAN_DIGITS = "〇一二三四五六七八九"
_INTEGER = re.compile(r"\s*(-?[0-9]{1,9})")
BULLET = "-"


class Numbering:
    """Of one list."""

    def __init__(self, holder: Element) -> None:
        self.style, self.step, self.number = "disc", 1, 0
        if holder.tag == "ol":
            named = (_CLASSES.get(name) for name in (holder.attr("class") or "").split())
            self.style = next(filter(None, named), _TYPES.get(holder.attr("type") or "", "decimal"))
            first = 1
            if holder.attr("reversed") is not None:
                self.step = -1
                first = sum(type(item) is Element and item.tag == "li" for item in holder)
            self.number = _integer(holder.attr("start"), first) - self.step
        if found := _STYLE.search(holder.attr("style") or ""):
            self.style = found[2] or self.style

    def marker(self, item: Element) -> str:
        """Of the next item."""
        own = (css := item.attr("style")) and _STYLE.search(css)
        if not own and self.style in _BULLETS:
            return BULLET
        if own and own[1] is not None:
            return own[1]
        self.number = _integer(item.attr("value"), self.number + self.step)
        style = own[2] if own else _TYPES.get(item.attr("type") or "", self.style)
        return BULLET if style in _BULLETS else f"{spelled(self.number, style)}."


def spelled(number: int, style: str) -> str:
    """In a style that CSS names. Any other is decimal."""
    case, _, system = style.partition("-")
    text = ""
    if system == "roman" and 0 < number < 4000:
        for digit, letters in zip(f"{number:04}", ("m??", "cdm", "xlc", "ivx"), strict=True):
            text += _ROMAN_DIGITS[int(digit)].translate(str.maketrans("abc", letters))
    elif (alphabet := _ALPHABETS.get(system)) and number > 0:
        while number:
            number, letter = divmod(number - 1, len(alphabet))
            text = alphabet[letter] + text
    elif style == "cjk-ideographic" and 0 < number < 100:
        tens, ones = divmod(number, 10)
        text = _HAN_DIGITS[tens] * (tens > 1) + "十" * (tens > 0) + _HAN_DIGITS[ones] * (ones > 0)
    elif style == "circled-decimal" and 0 < number <= 20:
        text = chr(ord("①") + number - 1)
    else:
        text = f"{number:02}" if system == "leading-zero" else str(number)
    return text.upper() if case == "upper" else text


def _integer(text: str | None, default: int) -> int:
    return int(found[1]) if text and (found := _INTEGER.match(text)) else default
