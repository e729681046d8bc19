"""The page. It depends on the data set alone, so a rerun gives the same bytes."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

import orjson

from tokenkiln.base.home import home
from tokenkiln.base.version import VERSION

if TYPE_CHECKING:
    from jinja2 import Template

REPORT = "report.html"
Facts = Mapping[str, Any]
_SHOWN_ELSEWHERE = ("mix", "contamination")
_RANKED = 20
# Controls would be invisible, and an override could make the data read as something else.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")


def render_report(description: Facts, figures: Facts, *, is_full: bool = False) -> str:
    """`description` is the manifest without its files. It shows whatever `figures` hold."""
    details = description["details"]
    return _template().render(
        {"reasons": [], "changes": [], "measures": [], "written": [], "counts": []},
        **figures,
        about=description,
        is_full=is_full,
        headlines=list(_headlines(description, figures.get("survey", {}))),
        funnel=list(_funnel(description)),
        shares=list(_shares(figures.get("sources", {}), details.get("mix", {}))),
        details=list(_details({k: v for k, v in details.items() if k not in _SHOWN_ELSEWHERE})),
        recipe=orjson.dumps(description["recipe"], option=orjson.OPT_INDENT_2).decode(),
    )


@cache
def _template() -> "Template":
    import jinja2

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("tokenkiln.report", ""),
        autoescape=True,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # Compiling the page would be a third of an unchanged rerun's own work.
    compiled = home() / "templates" / f"{VERSION}-{jinja2.__version__}"
    with suppress(OSError):
        compiled.mkdir(parents=True, exist_ok=True)
    if os.access(compiled, os.W_OK):
        pages.bytecode_cache = jinja2.FileSystemBytecodeCache(str(compiled))
    pages.filters |= {"percent": "{:.1%}".format, "figure": figure}
    return pages.get_template("page.html")


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _shown(value: object) -> object:
    if type(value) is str:
        return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], value)
    return (
        f"{value:,}" if type(value) is int else f"{value:,.10g}" if type(value) is float else value
    )


def _headlines(description: Facts, survey: Facts) -> Iterator[tuple[str, object]]:
    yield "records read", description["records"]["read"]
    yield "records kept", description["records"]["kept"]
    if tokens := sum(split.get("tokens", 0) for split in description["splits"].values()):
        yield "tokens written", tokens
    if survey.get("trained_share") is not None:
        sampled = survey["records"] < description["splits"]["train"]["records"]
        yield f"of tokens trained{', sampled' * sampled}", f"{survey['trained_share']:.1%}"
    if tokenizer := description.get("tokenizer"):
        yield "ids in the vocabulary", tokenizer["vocab_size"]
    if survey.get("bytes_per_token"):
        yield "bytes per token, sampled", f"{survey['bytes_per_token']:.2f}"
    if survey:
        yield "unknown tokens, sampled", f"{survey['unknown_rate'] or 0:.2%}"


def _funnel(description: Facts) -> Iterator[Facts]:
    """How many rows each step leaves, as shares of the most that there ever were."""
    records, steps = description["records"], description.get("steps", ())
    most = max(records["read"] + records.get("added", 0), 1)
    rest = sum(records["dropped"].values()) - sum(sum(step["dropped"].values()) for step in steps)

    def row(name: str, left: int, dropped: int = 0, **more: Any) -> dict[str, Any]:
        shares = {"left_share": left / most, "dropped_share": dropped / most}
        return {"name": name, "left": left, "dropped": dropped, **shares, **more}

    yield row("read", records["read"])
    for step in steps:
        more = {name: step[name] for name in ("key", "added", "changed")}
        yield row(step["name"], step["rows_out"], sum(step["dropped"].values()), **more)
    if rest:  # readers drop rows before the steps, and the flow after them
        yield row("other drops", 0, rest, key="by the readers and the flow") | {"left": ""}
    yield row("kept", records["kept"])


def _shares(sources: Facts, mix: Facts) -> Iterator[Facts]:
    total = sum(source["tokens"] * source["epochs"] for source in sources.values()) or 1
    for name, source in sources.items():
        mixed = mix.get(name) or {"share": source["tokens"] * source["epochs"] / total}
        yield {"name": name} | source | mixed | {"tokens": source["tokens"]}


def _details(value: Any, *path: str) -> Iterator[tuple[str, object]]:
    """A long mapping of counts, such as the costliest templates, shows its greatest."""
    if isinstance(value, Mapping):
        items = list(value.items())
        if len(items) > _RANKED and all(type(count) is int for count in value.values()):
            items = sorted(items, key=lambda item: -item[1])[:_RANKED]
        for name, inner in items:
            yield from _details(inner, *path, name)
    elif isinstance(value, list):
        yield " › ".join(path), ", ".join(map(str, value))
    elif isinstance(value, float) and re.search("share|fraction", path[-1]):
        yield " › ".join(path), f"{value:.2%}"
    else:
        yield " › ".join(path), value
