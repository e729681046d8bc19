"""A page as a run of text blocks, and the elements that hold them."""

from dataclasses import dataclass, field
from enum import IntEnum

_LONGEST_LINK = 60  # characters


class Kind(IntEnum):
    OTHER = 0
    PARAGRAPH = 1
    ITEM = 2
    ROW = 3
    CODE = 4
    TITLE = 5
    HEADING = 6
    SUBHEADING = 7


@dataclass(slots=True)
class Block:
    text: str
    kind: Kind
    linked: int
    """How many of its characters are in links. The next two count likewise."""
    strong: int
    emphasised: int
    links: int
    hints: int
    """Those of the inline elements that hold most of it."""
    marker: str = ""
    """What precedes it in a list."""
    group: int = 0
    """The same for the blocks of one list or table, and 0 outside any."""
    is_exact: bool = False
    """Whether it holds a formula, or is a row under headings. The model has seen few of either."""


@dataclass
class Page:
    title: str = ""
    description: str = ""
    language: str | None = None
    is_article: bool = False
    """Whether its metadata call it one."""
    is_post: bool = False
    """Whether it is marked up as a blog's or a newspaper's, whose comments are no forum."""
    blocks: list[Block] = field(default_factory=list)
    boxes: list[tuple[int, int, int, int]] = field(default_factory=list)
    """Of each element that holds blocks: the first, the end, its hints, and a number that it shares
    with the elements of its tag and class. Inner ones come first, and a wrapper is merged with the
    element that it wraps."""

    def has_linked_prose(self) -> bool:
        """Whether a whole paragraph is a link, as after one that was never closed."""
        return any(
            block.linked > _LONGEST_LINK
            and block.kind < Kind.TITLE
            and (block.text[-1] in ".!?。" or block.linked > 3 * _LONGEST_LINK)
            for block in self.blocks
        )
