"""Selecting elements by classes that few pages have."""

from collections.abc import Iterable
from typing import cast

from turbohtml import Element


class Classes:
    """Each class in a selector costs a pass over the page, so only those in use are asked for."""

    def __init__(self, body: Element) -> None:
        self._names = set(" ".join(set(cast(list[str], body.xpath("//@class")))).split())

    def has(self, names: Iterable[str]) -> bool:
        return not self._names.isdisjoint(names)

    def select(self, body: Element, names: Iterable[str]) -> list[Element]:
        """In the page's order."""
        used = [f".{name}" for name in names if name in self._names]
        return body.select(",".join(used)) if used else []
