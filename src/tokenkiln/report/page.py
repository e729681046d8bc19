"""The page. It depends on the data set alone, so a rerun gives the same bytes."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import orjson

from tokenkiln.report.survey import LENGTH_EDGES
from tokenkiln.report.templates import environment

REPORT = "report.html"
Facts = Mapping[str, Any]
_SHOWN_ELSEWHERE = ("mix", "contamination")
_RANKED = 20


def render_report(
    description: Facts, figures: Facts, *, is_full: bool = False, part: str = ""
) -> str:
    """`description` is the manifest without its files. It shows whatever `figures` hold."""
    details = description["details"]
    template = environment().get_template("page.html")
    return template.render(
        {"reasons": [], "changes": [], "written": [], "counts": [], "warnings": []}
        | {**figures, "measures": _by_failures(figures.get("measures", []))},
        part=part,
        lengths=list(_lengths(description, figures)),
        about=description,
        is_full=is_full,
        headlines=list(_headlines(description, figures.get("survey", {}))),
        funnel=list(_funnel(description, figures.get("unread", 0))),
        shares=list(_shares(figures.get("sources", {}))),
        mixes=_mixes(description),
        details=list(_details({k: v for k, v in details.items() if k not in _SHOWN_ELSEWHERE})),
        recipe=orjson.dumps(description["recipe"], option=orjson.OPT_INDENT_2).decode(),
    )


def _headlines(description: Facts, survey: Facts) -> Iterator[tuple[str, object]]:
    yield "records read", description["records"]["read"]
    yield "records kept", description["records"]["kept"]
    if tokens := sum(split.get("tokens", 0) for split in description["splits"].values()):
        yield "tokens written", tokens
    if survey.get("trained_share") is not None:
        sampled = survey["records"] < _surveyed_split(description)["records"]
        yield f"of tokens trained{', sampled' * sampled}", f"{survey['trained_share']:.1%}"
    if tokenizer := description.get("tokenizer"):
        yield "ids in the vocabulary", tokenizer["vocab_size"]
    if survey.get("bytes_per_token"):
        yield "bytes per token, sampled", f"{survey['bytes_per_token']:.2f}"
    if survey:
        yield "unknown tokens, sampled", f"{survey['unknown_rate'] or 0:.2%}"


def _by_failures(measures: list[Facts]) -> list[Facts]:
    return sorted(measures, key=lambda measure: -sum(cut["failed"] for cut in measure["cuts"]))


def _lengths(description: Facts, figures: Facts) -> Iterator[tuple[int, int, int]]:
    """Each bin's least length, its records, and in the same proportion those that were too long."""
    if survey := figures.get("survey"):
        share = survey["records"] / sum(
            split["records"] for split in description["splits"].values()
        )
        kept, too_long = dict(survey["histogram"]), dict(figures.get("too_long", ()))
        is_sample = survey["records"] < _surveyed_split(description)["records"]
        for least in LENGTH_EDGES:
            if min(kept | too_long) <= least <= max(kept | too_long):
                dropped = too_long.get(least, 0) * (share if is_sample else 1)
                yield least, kept.get(least, 0), math.ceil(dropped)


def _funnel(description: Facts, unread: int) -> Iterator[Facts]:
    """How many rows of all sources each step leaves, as shares of the most that there were."""
    records, steps = description["records"], description.get("steps", ())
    most = max(records["read"] + records.get("added", 0), 1)
    rest = sum(records["dropped"].values()) - sum(sum(step["dropped"].values()) for step in steps)

    def row(name: str, left: int, dropped: int = 0, **more: Any) -> dict[str, Any]:
        shares = {"left_share": left / most, "dropped_share": dropped / most}
        return {"name": name, "left": left, "dropped": dropped, **shares, **more}

    yield row("read", left := records["read"])
    if unread:
        yield row("readers", left := left - unread, unread)
    for step in steps:
        dropped, more = sum(step["dropped"].values()), ("key", "added", "changed")
        left += step["added"] - dropped
        yield row(step["name"], left, dropped, **{name: step[name] for name in more})
    if rest > unread:
        yield row("flow", records["kept"], rest - unread)
    yield row("kept", records["kept"])


def _surveyed_split(description: Facts) -> Facts:
    """The first, which is train or the first phase."""
    splits: Mapping[str, Facts] = description["splits"]
    return next(iter(splits.values()))


def _shares(sources: Facts) -> Iterator[Facts]:
    total = sum(source["tokens"] * source["epochs"] for source in sources.values()) or 1
    for name, source in sources.items():
        yield {"name": name, "share": source["tokens"] * source["epochs"] / total} | source


def _mixes(description: Facts) -> Facts:
    """The shares in each training split."""
    mix: Facts = description["details"].get("mix", {})
    return {"train": mix} if mix and not description["recipe"].get("phases") else mix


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
