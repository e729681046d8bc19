"""Lines to paragraphs and sections, and cutting the sections that close an article."""

import re
from dataclasses import dataclass, field

from tokenkiln.wiki.marks import BREAK, CLOSE

_SENTENCE_END = re.compile(rf"[.!?。！？।॥۔؟։።။។།{CLOSE}][\"'”’»」』)）]*$")
_SENTENCE_CHARACTERS = 100  # for scripts that mark no sentence's end
_AFTER_WIDE_STOP = re.compile("\n(?<=[。，、；：！？]\n)")
_WORD = re.compile(r"\w")


@dataclass
class Section:
    title: str
    level: int
    blocks: list[str] = field(default_factory=list)
    """Paragraphs and lists."""
    has_prose: bool = False
    """Here or in a subsection."""
    children: list["Section"] = field(default_factory=list)

    def text(self) -> str:
        """A heading with nothing under it is left out."""
        parts = [*self.blocks, *filter(None, (child.text() for child in self.children))]
        return "\n\n".join([self.title, *parts] if parts and self.title else parts)


def outline(text: str) -> Section:
    """The article's lead, with its sections as children."""
    path = [Section("", 0)]
    lines: list[str] = []
    in_list = False
    for line in [*text.split("\n"), ""]:
        is_item = line.startswith(("*", "#", ":", ";", " "))
        line = line.strip()
        is_heading = line.startswith("=") and line.endswith("=")
        line = line.lstrip("*#:; ") if is_item else line.removeprefix("----")
        has_words = _WORD.search(line) is not None
        if lines and (is_heading or is_item != in_list or not (has_words or is_item)):
            _add_block(path, lines, in_list)
            lines = []
        if is_heading:
            _open_section(path, line)
        elif has_words:
            lines.append(line)
            in_list = is_item
    return path[0]


def _add_block(path: list[Section], lines: list[str], is_list: bool) -> None:
    block = "\n".join(lines)
    if not is_list and len(lines) > 1:  # no space follows Chinese or Japanese punctuation
        block = _AFTER_WIDE_STOP.sub("", block).replace("\n", " ")
    if BREAK in block:
        block = "\n".join(filter(None, map(str.strip, block.replace(BREAK, "\n").split("\n"))))
    path[-1].blocks.append(block)
    if not is_list and (len(block) > _SENTENCE_CHARACTERS or _SENTENCE_END.search(block)):
        for section in path:
            section.has_prose = True


def _open_section(path: list[Section], line: str) -> None:
    level = min(len(line) - len(line.lstrip("=")), len(line) - len(line.rstrip("=")), 6)
    section = Section(line.strip("= ").replace(BREAK, " ").strip(), level)
    while path[-1].level >= level:
        path.pop()
    path[-1].children.append(section)
    path.append(section)


def cut_closing(article: Section, titles: frozenset[str], *, by_structure: bool) -> None:
    """Cut the sections at the end that have a closing title or no prose.

    Without `by_structure`, the cut begins at a closing title, so a list of works before it stays.
    Elsewhere in the article, a section goes only if it has both: "Literature" may be a topic.
    """
    sections = article.children
    start = len(sections)
    for place in reversed(range(len(sections))):
        if _is_named(sections[place], titles):
            start = place
        elif sections[place].has_prose:
            break
        elif by_structure and article.has_prose:  # a page of lists alone has nothing to close
            start = place
    del sections[start:]
    _cut_named_lists(article, titles)


def _cut_named_lists(section: Section, titles: frozenset[str]) -> None:
    section.children = [
        child for child in section.children if child.has_prose or not _is_named(child, titles)
    ]
    for child in section.children:
        _cut_named_lists(child, titles)


def _is_named(section: Section, titles: frozenset[str]) -> bool:
    """A title such as "Notes and references" is named by its parts."""
    title = section.title[:200].lower().rstrip(":： ")
    parts = re.split(r", | (?:and|&|ja|na|und|et|y|e|en|och|i|и) |[与與及和、]", title)
    return title in titles or all(part in titles for part in parts)
