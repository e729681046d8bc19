"""How a Word file's paragraphs and runs look, through the styles that they are based on."""

import re
from xml.etree.ElementTree import Element

from tokenkiln.documents.word.parts import is_on, value

Look = dict[str, str]
"""The settings that bear on the text, by their elements' names."""
_OF_RUNS = ("vanish", "vertAlign", "position", "strike")
_MONOSPACED = re.compile(
    r"(?i)courier|consolas|menlo|monaco|\bmono\b|\bcode\b|lucida (console|sans typewriter)"
    r"|inconsolata|cascadia|fixedsys"
)
_CODE_STYLES = ("code", "source code", "code block", "html preformatted", "preformatted text")
_MOST_ANCESTORS = 20


class Styles:
    def __init__(self, part: Element) -> None:
        self._styles = {style.get("styleId"): style for style in part.iterfind("style")}
        self._looks: dict[str | None, Look] = {None: {}}
        defaults = part.iterfind("style[@type='paragraph']")
        self._default = next((s.get("styleId") for s in defaults if is_on(s.get("default"))), None)
        self._base = _of_run(part.find("docDefaults/rPrDefault/rPr"))
        self._is_typewritten = _is_monospaced(self._base | self._of_style(self._default))
        self.language = value(part, "docDefaults/rPrDefault/rPr/lang") or ""

    def of_paragraph(self, settings: Element | None) -> Look:
        style = value(settings, "pStyle") or self._default
        return self._base | self._of_style(style) | _of_paragraph(settings)

    def of_run(self, settings: Element | None, paragraph: Look) -> Look:
        if settings is None:
            return paragraph
        return paragraph | self._of_style(value(settings, "rStyle")) | _of_run(settings)

    def is_code(self, look: Look) -> bool:
        """A monospaced font says nothing where it is the whole file's."""
        return look.get("name") in _CODE_STYLES or (
            _is_monospaced(look) and not self._is_typewritten
        )

    def _of_style(self, name: str | None, depth: int = 0) -> Look:
        if name not in self._looks:
            if (style := self._styles.get(name)) is None or depth > _MOST_ANCESTORS:
                return {}
            look = self._of_style(value(style, "basedOn"), depth + 1) | _of_run(style.find("rPr"))
            if style.get("type") != "character":
                look |= {"style": name or "", "name": (value(style, "name") or "").lower()}
            self._looks[name] = look | _of_paragraph(style.find("pPr"))
        return self._looks[name]


def _is_monospaced(look: Look) -> bool:
    return bool(_MONOSPACED.search(look.get("font", "")))


def _of_run(settings: Element | None) -> Look:
    look = {}
    for setting in () if settings is None else settings:
        if setting.tag in _OF_RUNS:
            look[setting.tag] = setting.get("val", "")
        elif setting.tag == "rFonts" and (
            font := setting.get("asciiTheme") or setting.get("ascii")
        ):
            look["font"] = font
    return look


def _of_paragraph(settings: Element | None) -> Look:
    numbered = None if settings is None else settings.find("numPr")
    return {} if numbered is None else {each.tag: each.get("val", "") for each in numbered}
