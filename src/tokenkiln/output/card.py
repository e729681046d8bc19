"""The data set's card, README.md: a header for the Hugging Face hub, and its facts in words."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import orjson

from tokenkiln.base.summary import some_of

_MARKUP = re.compile(r"[\\`*_\[\]<>|&#!~$:@]")
_SIZES = ("1K", "10K", "100K", "1M", "10M", "100M", "1B", "10B", "100B", "1T")
_DEFAULTS = "Settings that have their defaults are left out. `manifest.json` has them all."
Description = Mapping[str, Any]
"""A manifest without its files."""


def as_text(value: object) -> str:
    """A value made safe to put in Markdown: it can't become a link, a tag or a new cell."""
    shown = f"{value:,}" if isinstance(value, int) else " ".join(str(value).split())
    return _MARKUP.sub(r"\\\g<0>", shown)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [map(as_text, header), ["---"] * len(header), *(map(as_text, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def size_category(records: int) -> str:
    """As the hub spells it."""
    above = len(str(records)) - 3
    if above < 1:
        return "n<1K"
    return f"{_SIZES[above - 1]}<n<{_SIZES[above]}" if above < len(_SIZES) else "n>1T"


def render_card(
    description: Description,
    remarks: Sequence[str],
    title: str | None = None,
    sources: Sequence[Mapping[str, Any]] = (),
) -> str:
    """The text below the header. `remarks` are paragraphs of Markdown that readers must see."""
    records = description["records"]
    fates = [(fate, records[fate]) for fate in ("read", "added", "kept") if records.get(fate)]
    fates += [(f"dropped as {reason}", count) for reason, count in records["dropped"].items()]
    tokenizer = description.get("tokenizer") or {}
    shown = [(k, v) for k, v in tokenizer.items() if v is not None and not isinstance(v, dict)]
    recipe = orjson.dumps(description.get("recipe"), option=orjson.OPT_INDENT_2).decode()
    mixed_by = (description.get("recipe", {}).get("mix") or {}).get("by") or "source"
    sections = {
        "Splits": _figures("split", description["splits"]),
        "Sources": "\n".join(_source_lines(sources, description.get("sources", []))),
        "Shares": "\n\n".join(_shares(description.get("details", {}).get("mix", {}), mixed_by)),
        "Steps": "\n".join(_step_lines(description.get("steps", []))),
        "Records": table(["records", "count"], fates),
        "Tokenizer": table(["fact", "value"], shown) if shown else "",
        # No line of JSON starts with a backtick, so nothing in the recipe can end the block.
        "Recipe": f"{_DEFAULTS}\n\n```json\n{recipe}\n```" if "recipe" in description else "",
    }
    kind = as_text(description["kind"])
    return "\n\n".join(
        [
            f"# {as_text(title)}" if title else f"# A {kind} data set",
            *remarks,
            "Prepared by tokenkiln. `manifest.json` lists every file's checksum, "
            "and `tokenkiln verify` checks them. The sources' licences apply to this data.",
            *(f"## {heading}\n\n{text}" for heading, text in sections.items() if text),
        ]
    )


def _figures(noun: str, named: Mapping[str, Mapping[str, Any]]) -> str:
    columns = list(dict.fromkeys(column for row in named.values() for column in row))
    rows = [[name, *(row.get(column, "") for column in columns)] for name, row in named.items()]
    return table([noun, *columns], rows) if rows else ""


def _source_lines(
    counts: Sequence[Mapping[str, Any]], listed: Sequence[Mapping[str, Any]]
) -> Iterator[str]:
    versions = listed if len(listed) == len(counts) else [{}] * len(counts)
    for source, facts in zip(counts, versions, strict=True):
        pinned = [f"{key} {facts[key]}" for key in ("revision", "date") if facts.get(key)]
        name = " at ".join([source["name"], *pinned])
        yield f"- {as_text(name)}: {source['rows_in']:,} read, {source['rows_out']:,} kept."


def _shares(mix: Mapping[str, Any], noun: str) -> Iterator[str]:
    """A mix has figures for each source or value, or else such a mix for each phase."""
    if any(isinstance(value, Mapping) for row in mix.values() for value in row.values()):
        for phase, inner in mix.items():
            yield f"In {as_text(phase)}:"
            yield from _shares(inner, noun)
    elif mix:
        percents = {
            name: {k: f"{v:.1%}" if k in ("weight", "share") else v for k, v in row.items()}
            for name, row in mix.items()
        }
        yield _figures(noun, percents)


def _step_lines(steps: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    for number, step in enumerate(steps, 1):
        effects = [f"{verb} {step[verb]:,}" for verb in ("changed", "added") if step.get(verb)]
        if dropped := step["dropped"]:
            reasons = as_text(some_of(list(dropped), 6))
            effects.append(f"dropped {sum(dropped.values()):,} ({reasons})")
        done = f": it {' and '.join(effects)}" if effects else ""
        given = f"was given {step['rows_in']:,} row(s) and left {step['rows_out']:,}"
        yield f"{number}. **{as_text(step['name'])}** {given}{done}."
