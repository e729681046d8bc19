"""The step `normalize`."""

import unicodedata
from collections.abc import Collection
from functools import partial
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from tokenkiln.records.views import View
from tokenkiln.sources.row_reader import FORMAT_COLUMNS, DocumentReader
from tokenkiln.steps.patterns import Pattern
from tokenkiln.steps.step import TextStep

if TYPE_CHECKING:
    import pyarrow as pa

    from tokenkiln.steps.batch import Batch
    from tokenkiln.steps.code import TextFormat

# Joiners and marks of direction stay: Persian, Indic scripts and emoji are spelt with them.
_INVISIBLE = "[\x00-\x08\x0e-\x1f\x7f\u00ad\u200b\u2060\ufeff]"
_TERMINAL_ESCAPE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-B])"
# UTF-8's first and later bytes, as Latin-1, Windows-1252, Mac Roman and Windows-1251 show them.
_LATER_BYTE = r"[\x{80}-\x{bf}ŒœŠšŸŽžƒˆ˜–—‘-„†-•…‰‹›€™]"
_MAY_BE_MOJIBAKE = (
    rf"[Â-ß]{_LATER_BYTE}|[à-ô]{_LATER_BYTE}{{2}}|Ã |â€|‚Ä|√[^\x00-\x7f]|вЂ"
    rf"|(?:[РС](?:{_LATER_BYTE}|[Ђ-Џё-џҐґ№])){{2}}"
)
_SPACE = "[ \t\u00a0\u2000-\u200a\u202f\u205f\u3000]"
_PYTHONS_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
# Every character that NFC may change, or join to the one before it. ASCII and Han pass it by.
_MAY_COMPOSE = r"[^\x00-\x{2ff}\x{400}-\x{482}\x{2010}-\x{2029}\x{3001}-\x{3029}\x{4e00}-\x{9fff}]"


class Normalize(TextStep):
    """Give equal texts one spelling. Code stays as it is."""

    name = "normalize"
    short = "unicode"
    version = 3
    cost = "small"
    libraries = ("unicodedata", "ftfy")
    unicode: Literal["NFC", "NFKC", "NFD", "NFKD"] | None = Field(
        "NFC", description="The Unicode normal form, or null for none."
    )
    newlines: bool = Field(True, description="Make every line end in a line feed alone.")
    mojibake: bool = Field(True, description="Mend UTF-8 that was misread, as in cafÃ©.")
    controls: bool = Field(
        True,
        description="Remove control characters, terminal escapes, soft hyphens and zero-width "
        "spaces.",
    )
    whitespace: bool = Field(
        False,
        description="Make each run of spaces one space, strip each line, and leave one blank line "
        "of several. This flattens code that no fence marks.",
    )
    quotes: bool = Field(False, description="Make curly quotes straight.")
    lowercase: bool = Field(False, description="Make letters small.")
    strip: bool = Field(
        True, description="Strip the white space around each text, and an indent of all its lines."
    )

    def reads(self, view: View) -> Collection[str]:
        return [*super().reads(view), *FORMAT_COLUMNS]

    def apply(self, batch: "Batch") -> None:
        for text_format in batch.each_group(batch.formats()):
            if text_format != "code":
                batch.rewrite(partial(self._normalized, text_format), self.columns)

    def _normalized(self, text_format: "TextFormat", texts: "pa.Array") -> "pa.Array":
        from tokenkiln.steps.code import outside_code

        if self.newlines:
            texts = Pattern("\r\n?").replaced_in(texts, "\n")
        texts = outside_code(texts, self._prose, text_format)
        return _stripped(texts, text_format) if self.strip else texts

    def _prose(self, texts: "pa.Array") -> "pa.Array":
        import pyarrow.compute as pc

        from tokenkiln.steps.batch import each_text
        from tokenkiln.steps.text_changes import in_lines

        if self.mojibake:
            texts = in_lines(texts, _MAY_BE_MOJIBAKE, each_text(_mended))
        if self.controls:
            texts = Pattern(f"{_TERMINAL_ESCAPE}|{_INVISIBLE}", _INVISIBLE).replaced_in(texts, "")
        if self.lowercase:  # Arrow's knows no final sigma
            texts = each_text(str.lower)(texts)
        if self.unicode:  # Python's passes over a text that is normal already, unlike Arrow's
            sieve = _MAY_COMPOSE if self.unicode == "NFC" else r"[^\x00-\x7f]"
            texts = each_text(partial(unicodedata.normalize, self.unicode), sieve)(texts)
        if self.quotes:
            for curly, straight in (("[‘’‚‛]", "'"), ("[“”„‟]", '"')):
                texts = pc.replace_substring_regex(texts, curly, straight)
        if self.whitespace:
            for old, new in ((f"{_SPACE}+", " "), (" ?\n ?", "\n"), ("\n{3,}", "\n\n")):
                texts = pc.replace_substring_regex(texts, old, new)
        return texts


def _mended(line: str) -> str:
    from ftfy import fix_encoding

    return fix_encoding(line)


def _stripped(texts: "pa.Array", text_format: "TextFormat") -> "pa.Array":
    import pyarrow.compute as pc

    from tokenkiln.steps.batch import each_text
    from tokenkiln.steps.code import code_spans

    def without_start(text: str) -> str:
        first_line = text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1
        text = text[first_line:]
        if text_format == "markdown" and any(not at for at, _ in code_spans(text, text_format)):
            return text
        indents = (line[: -len(line.lstrip())] for line in text.split("\n") if line.strip())
        least = min(indents, key=len, default="")
        return text.replace(f"\n{least}", "\n").lstrip()

    texts = pc.utf8_rtrim(texts, _PYTHONS_SPACES)
    return each_text(without_start, f"^[{_PYTHONS_SPACES}]")(texts)


class _Strip(Normalize):
    def apply(self, batch: "Batch") -> None:
        if isinstance(batch.reader, DocumentReader):  # a ChatReader strips each message itself
            batch.rewrite(partial(_stripped, text_format="text"))


STRIP = _Strip(unicode=None, newlines=False, mojibake=False, controls=False)
"""What a recipe's `strip` stands for."""
