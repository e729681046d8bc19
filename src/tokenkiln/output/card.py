"""The data set's card, README.md."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import orjson

_MARKUP = re.compile(r"[\\`*_\[\]<>|&#!~$:@]")


def as_text(value: object) -> str:
    """A value made safe to put in Markdown: it can't become a link, a tag or a new cell."""
    shown = f"{value:,}" if isinstance(value, int) else " ".join(str(value).split())
    return _MARKUP.sub(r"\\\g<0>", shown)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [map(as_text, header), ["---"] * len(header), *(map(as_text, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def render_card(description: Mapping[str, Any], remarks: Sequence[str] = ()) -> str:
    """`remarks` are paragraphs of Markdown in which a flow says what readers must know."""
    records, splits = description["records"], description["splits"]
    fates = [("read", records["read"]), ("kept", records["kept"])]
    fates += [(f"dropped as {reason}", count) for reason, count in records["dropped"].items()]
    measures = list(next(iter(splits.values()), {}))
    sections = [
        f"# A {as_text(description['kind'])} data set",
        "Prepared by tokenkiln. `manifest.json` lists the sources and every file's checksum, "
        "and `tokenkiln verify` checks them. The sources' licences apply to this data.",
        *remarks,
        "## Splits",
        table(["split", *measures], ([name, *split.values()] for name, split in splits.items())),
        "## Records",
        table(["records", "count"], fates),
    ]
    if tokenizer := description.get("tokenizer"):
        shown = [(k, v) for k, v in tokenizer.items() if v is not None and not isinstance(v, dict)]
        sections += ["## Tokenizer", table(["fact", "value"], shown)]
    recipe = orjson.dumps(description["recipe"], option=orjson.OPT_INDENT_2).decode()
    # No line of JSON starts with a backtick, so nothing in the recipe can end the block.
    return "\n\n".join([*sections, "## Recipe", f"```json\n{recipe}\n```"]) + "\n"
