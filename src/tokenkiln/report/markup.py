"""HTML in which everything is text unless it was built here."""

import re
from collections.abc import Iterable, Sequence
from html import escape

# Controls would be invisible, and an override could make the data read as something else.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")


class Html(str):
    """Markup that `tag` made. Any other value is escaped."""


def tag(name: str, *children: object, **attributes: str) -> Html:
    """An element. Write the attribute `class` as `class_`."""
    given = "".join(
        f' {key.rstrip("_")}="{_markup(str(value))}"' for key, value in attributes.items()
    )
    return Html(f"<{name}{given}>{''.join(map(_markup, children))}</{name}>")


def table(header: Sequence[str], rows: Iterable[Sequence[object]], kind: str = "figures") -> Html:
    head = [tag("tr", *(tag("th", title) for title in header))] if header else []
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("table", *head, *body, class_=kind)


def bar(fraction: float, kind: str = "") -> Html:
    filled = tag("span", style=f"width:{fraction:.2%}", class_=kind)
    return tag("div", filled, class_="bar")


def passage(*children: object) -> Html:
    """Text from the data, with its own line breaks and direction."""
    return tag("div", *children, class_="passage", dir="auto")


def _markup(value: object) -> str:
    if isinstance(value, Html):
        return value
    text = f"{value:,}" if type(value) is int else f"{value:g}" if type(value) is float else value
    return escape(_UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text)))
