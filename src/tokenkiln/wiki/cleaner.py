"""Wikitext to prose.

Each pass takes time in proportion to the page, and nesting is bounded, so no page can stall a run.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from tokenkiln.records.rows import Dropped
from tokenkiln.wiki.data import read_table
from tokenkiln.wiki.definitions import Library
from tokenkiln.wiki.links import Links
from tokenkiln.wiki.marks import FIXED, HOLE, MISSING
from tokenkiln.wiki.punctuation import mend
from tokenkiln.wiki.sections import cut_closing, outline
from tokenkiln.wiki.site import CATEGORY, FILE, Site
from tokenkiln.wiki.table_markup import drop_tables, empty_tables
from tokenkiln.wiki.tags import decode_entities, fence_indented, restore, set_aside, strip_tags
from tokenkiln.wiki.templates import DISAMBIGUATION, Templates
from tokenkiln.wiki.variants import Variant, is_chinese
from tokenkiln.wiki.whole_sentences import Blame, Losses, count_sentences, whole_sentences

_SWITCH = re.compile(
    r"__(?:(?:[^\W_a-z]{2,30}+_?){1,4}_(?<=__)|(?i:(?:no|force)?toc|noeditsection)__)"
)
_QUOTES = re.compile("''+")
_SPACINGS = ("&nbsp;", "&#160;", "&thinsp;", "&ensp;", "&emsp;", "\xa0", "\t")
_INVISIBLE = ("\xad", "\u200e", "\u200f", "\ufeff", FIXED)


@dataclass(frozen=True)
class Style:
    """The recipe's choices."""

    variant: str = "zh-hans"
    keep_closing_sections: bool = False
    templates: Mapping[str, str] = field(default_factory=dict)


class Cleaner:
    def __init__(self, site: Site, style: Style, library: Library | None = None) -> None:
        self.site, self.losses = site, Losses()
        self._templates = Templates(site, library or Library(), style.templates)
        self._style, self._links = style, Links(site.names_of(FILE, CATEGORY))
        titles = read_table("closing_sections.yaml")
        self._by_structure = site.language not in titles
        languages = [site.language, "en"] if site.language else titles
        self._titles = frozenset(
            title
            for language in languages
            for title in titles.get(language, "").split(", ")
            if title
        )

    def clean(self, wikitext: str, title: str = "") -> str:
        """Paragraphs, headings and lists, parted by blank lines. Maths is LaTeX between $ signs.

        Raises Dropped for a disambiguation page.
        """
        blame, variant, losses = Blame(), Variant(self._style.variant), Losses()
        text = empty_tables(set_aside(f"\n{wikitext}\n"))
        if "__DISAMBIG__" in text or title.endswith("(disambiguation)"):
            raise Dropped(DISAMBIGUATION)
        text = variant.resolve(drop_tables(self._templates.expand(text, title, blame)))
        text = strip_tags(fence_indented(_strip_emphasis(self._links.resolve(text))))
        for spacing in _SPACINGS:
            text = text.replace(spacing, " ")
        article = outline(mend(_SWITCH.sub(HOLE, text)))
        if not self._style.keep_closing_sections:
            cut_closing(article, self._titles, by_structure=self._by_structure)
        if MISSING in text:
            article.rewrite(lambda block: whole_sentences(block, self.site.language, blame, losses))
        text = decode_entities(article.text())
        if is_chinese(self.site.language, wikitext):
            text = variant.convert(text)
        for invisible in _INVISIBLE:
            text = text.replace(invisible, "")
        while "  " in text:
            text = text.replace("  ", " ")
        losses.sentences = count_sentences(text) + losses.sentences_left_out
        self.losses.add(losses)
        return restore(text).strip()

    def title(self, title: str, wikitext: str) -> str:
        """In the script of the article's text."""
        is_converted = is_chinese(self.site.language, wikitext)
        return Variant(self._style.variant).convert(title) if is_converted else title


def _strip_emphasis(text: str) -> str:
    return "\n".join(_plain(line) if "''" in line else line for line in text.split("\n"))


def _plain(line: str) -> str:
    """As in MediaWiki, an odd ''' on a line with an odd '' is an apostrophe: l'''amour''."""
    if "'''" not in line:
        return line.replace("''", "")
    runs = list(map(len, _QUOTES.findall(line)))
    both = runs.count(5)
    if (runs.count(2) + both) % 2 and (runs.count(3) + runs.count(4) + both) % 2:
        line = re.sub(r"(?<=[^\s'])'''(?=\w)", "&#39;''", line, count=1)
    return _QUOTES.sub(lambda run: "'" if len(run[0]) in (4, 6) else "", line)
