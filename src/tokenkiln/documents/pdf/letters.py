"""A page's letters as a reader sees them, where PDFium gives the glyphs that draw them."""

import re
import unicodedata
from ctypes import create_string_buffer
from itertools import groupby
from typing import Any

from pypdfium2 import raw

from tokenkiln.web.symbol_font import from_symbol_font

BROKEN = "\ufffe"
"""PDFium's mark for a hyphen and the line end after it."""
_NEGATED = "\u0338"
_ACCENTS = dict(
    zip(
        "´`¨ˆ^˜~¯˘˙˚˝ˇ¸˛",
        "\u0301\u0300\u0308\u0302\u0302\u0303\u0303\u0304\u0306\u0307\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_ACCENT = re.compile(f"[{re.escape(''.join(_ACCENTS))}]")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u06ff]{2,}")
_ALEFS = "اأإآ"
_SYMBOL = re.compile("[\uf020-\uf0ff]")
_MATHS = re.compile("[=\u2190-\u22ff]")
_TEX_FONTS = {
    (b"CMSY", b"MATHSYMBOLS"): dict(
        zip("067hikpbcde", ["′", _NEGATED, "∣", *"⟨⟩‖√⌊⌋⌈⌉"], strict=True)
    ),
    (b"CMEX", b"MATHEXTENSION"): dict(
        zip(
            "\0\1\2\3\x10\x11\x12\x13\x14\x15PXQYRZS[T\\pqrshi",
            "()[]()()[]∑∑∏∏∫∫⋃⋃⋂⋂√√√√[]",
            strict=True,
        )
    ),
}
_TEX_CODES = {code for symbols in _TEX_FONTS.values() for code in symbols}
_STRUCK = re.compile(f"{_NEGATED} ?(.)")
_LOOK_ALIKES = re.compile("[\u2f00-\u2fd5\ufb00-\ufb06\ufb50-\ufdf9\ufe70-\ufefc]")
_RADICALS = str.maketrans(
    "⺟⺠⻁⻄⻅⻆⻉⻋⻑⻒⻓⻔⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻧⻨⻩⻫⻬⻭⻮⻯⻰⻲⻳",
    "母民虎西见角贝车長镸长门青韦页风飞食马骨鬼鱼鸟卤麦黄斉齐歯齿竜龙亀龟",
)


def letters_of(page: Any) -> list[str]:
    """One for each of a text page's characters. It is empty where another took it in."""
    count = page.count_chars()
    text = page.get_text_range() if count else ""
    if len(text) != count:
        codes = (raw.FPDFText_GetUnicode(page.raw, at) for at in range(count))
        text = "".join(chr(min(code, 0x10FFFF)) for code in codes)
    letters = list(text)
    for found in re.finditer("[\x02\ufffe]", text):
        letters[found.start()] = BROKEN if raw.FPDFText_IsHyphen(page.raw, found.start()) else "\0"
    for found in _SYMBOL.finditer(text):
        if b"Symbol" in font_of(page, found.start()):
            letters[found.start()] = from_symbol_font(found[0])
    if _MATHS.search(text):
        _read_tex_symbols(page, letters)
    for found in _ACCENT.finditer(text):
        _place_accent(page, letters, found.start())
    _turn_ligatures(page, letters, text)
    return letters


def usual_letters(text: str) -> str:
    """For ligatures, and for the radicals that share their glyphs with ideographs."""
    if text.isascii():
        return text
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    text = _LOOK_ALIKES.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    text = _STRUCK.sub(lambda found: unicodedata.normalize("NFC", found[1] + _NEGATED), text)
    return text.replace("∣→", "↦").translate(_RADICALS)


def font_of(page: Any, at: int) -> bytes:
    name = create_string_buffer(200)
    raw.FPDFText_GetFontInfo(page.raw, at, name, len(name), None)
    return name.value


def _read_tex_symbols(page: Any, letters: list[str]) -> None:
    """PDFium gives the code of a glyph whose name it doesn't know: 0 for TeX's prime, k for ‖."""
    for at, letter in enumerate(letters):
        if letter in _TEX_CODES and raw.FPDFText_HasUnicodeMapError(page.raw, at):
            font = font_of(page, at).upper()
            for names, symbols in _TEX_FONTS.items():
                if any(name in font for name in names):
                    letters[at] = symbols.get(letter, letter)


def _place_accent(page: Any, letters: list[str], at: int) -> None:
    """TeX draws an accent, and then a letter under it."""
    left, bottom, right, top = page.get_charbox(at)
    for step in (1, -1):
        near = range(at + step, at + 5 * step, step)
        other = next((n for n in near if 0 <= n < len(letters) and letters[n].strip()), None)
        if other is None or not letters[other].isalpha() or letters[other] in _ACCENTS:
            continue
        box = page.get_charbox(other)
        is_close = bottom - box[3] < box[3] - box[1] > box[1] - top
        if box[0] < (left + right) / 2 < box[2] and is_close:
            accented = letters[other].replace("ı", "i") + _ACCENTS[letters[at]]
            for between in range(at, other, step):
                letters[between] = ""
            letters[other] = unicodedata.normalize("NFC", accented)
            return


def _turn_ligatures(page: Any, letters: list[str], text: str) -> None:
    """PDFium turns a right-to-left line letter by letter, and with it the letters of one glyph."""
    glyphs = [
        glyph
        for word in _RIGHT_TO_LEFT.finditer(text)
        for _, places in groupby(range(*word.span()), page.get_charbox)
        if len(glyph := list(places)) > 1
    ]
    # It keeps their order where the font names a ligature by a character of its own.
    if not any(text[glyph[0]] == "ل" and text[glyph[1]] in _ALEFS for glyph in glyphs):
        for glyph in glyphs:
            letters[glyph[0] : glyph[-1] + 1] = reversed(letters[glyph[0] : glyph[-1] + 1])
