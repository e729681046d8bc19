"""The step `normalize`."""

import unicodedata
from functools import partial
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from tokenkiln.sources.row_reader import DocumentReader
from tokenkiln.steps.patterns import Pattern
from tokenkiln.steps.step import TextStep

if TYPE_CHECKING:
    import pyarrow as pa

    from tokenkiln.steps.batch import Batch

# Joiners and marks of direction stay: Persian, Indic scripts and emoji are spelt with them.
_INVISIBLE = "[\x00-\x08\x0e-\x1f\x7f\u00ad\u200b\u2060\ufeff]+"
_SPACE = "[ \t\u00a0\u2000-\u200a\u202f\u205f\u3000]"
_PYTHONS_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
# Every character that NFC may change, or join to the one before it. ASCII and Han pass it by.
_MAY_COMPOSE = r"[^\x00-\x{2ff}\x{400}-\x{482}\x{2010}-\x{2029}\x{3001}-\x{3029}\x{4e00}-\x{9fff}]"


class Normalize(TextStep):
    """Give equal texts one spelling."""

    name = "normalize"
    short = "unicode"
    version = 2
    cost = "small"
    libraries = ("unicodedata",)
    unicode: Literal["NFC", "NFKC", "NFD", "NFKD"] | None = Field(
        "NFC", description="The Unicode normal form, or null for none."
    )
    newlines: bool = Field(True, description="Make every line end in a line feed alone.")
    controls: bool = Field(
        True, description="Remove control characters, soft hyphens and zero-width spaces."
    )
    whitespace: bool = Field(
        False,
        description="Make each run of spaces one space, strip each line, and leave one blank line "
        "of several. This flattens code.",
    )
    quotes: bool = Field(False, description="Make curly quotes straight.")
    lowercase: bool = Field(False, description="Make letters small.")
    strip: bool = Field(True, description="Strip the white space around each text.")

    def apply(self, batch: "Batch") -> None:
        batch.rewrite(self._normalized, self.columns)

    def _normalized(self, texts: "pa.Array") -> "pa.Array":
        import pyarrow.compute as pc

        from tokenkiln.steps.batch import each_text

        if self.newlines:
            texts = Pattern("\r\n?").replaced_in(texts, "\n")
        if self.controls:
            texts = Pattern(_INVISIBLE).replaced_in(texts, "")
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
        return pc.utf8_trim(texts, _PYTHONS_SPACES) if self.strip else texts


class _Strip(Normalize):
    def apply(self, batch: "Batch") -> None:
        if isinstance(batch.reader, DocumentReader):  # a ChatReader strips each message itself
            super().apply(batch)


STRIP = _Strip(unicode=None, newlines=False, controls=False)
"""What a recipe's `strip` stands for."""
