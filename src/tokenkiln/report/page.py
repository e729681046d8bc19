"""The page's sections. It depends on the data set alone, so a rerun gives the same bytes."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import orjson

from tokenkiln.report.markup import Html, bar, passage, table, tag

REPORT = "report.html"
Facts = Mapping[str, Any]
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_SHOWN_ELSEWHERE = ("mix", "contamination")


def render_report(description: Facts, exhibits: Facts) -> str:
    """`description` is the manifest without its files; `exhibits` are the account's."""
    survey, details = exhibits.get("survey"), description["details"]
    sections = {
        "From read to kept": _funnel(description["records"]),
        "Tokens by source": _sources(exhibits.get("sources", {}), details.get("mix", {})),
        "Tokens in a record": _lengths(survey) if survey else (),
        "Splits": _splits(description["splits"]),
        "Parts": _parts(description.get("parts", ())),
        "Evaluation hits": _hits(details.get("contamination", {})),
        "Samples": _samples(survey["samples"]) if survey else (),
        "Source and translation": _translations(description.get("samples", ())),
        "Samples of what was dropped": _dropped(exhibits.get("dropped", {})),
        "Details": _details(details),
        "Recipe": _recipe(description["recipe"]),
    }
    wide = {"Samples", "Source and translation", "Samples of what was dropped"}
    built = [
        tag("section", tag("h2", title), *content, class_="wide" if title in wide else "")
        for title, parts in sections.items()
        if (content := list(parts))
    ]
    title = f"tokenkiln report: {description['kind']}"
    head = tag(
        "head",
        Html('<meta charset="utf-8"><meta name="viewport" content="width=device-width">'),
        Html(f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'),
        tag("title", title),
        tag("style", Html(Path(__file__).with_name("style.css").read_text("utf-8"))),
    )
    figures = (
        tag("div", tag("b", value), name) for name, value in _headlines(description, survey or {})
    )
    body = tag("body", tag("h1", title), tag("header", *figures), tag("main", *built))
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def _headlines(description: Facts, survey: Facts) -> Iterator[tuple[str, object]]:
    yield "records read", description["records"]["read"]
    yield "records kept", description["records"]["kept"]
    if tokens := sum(split.get("tokens", 0) for split in description["splits"].values()):
        yield "tokens written", tokens
    if tokenizer := description.get("tokenizer"):
        yield "ids in the vocabulary", tokenizer["vocab_size"]
    if survey.get("bytes_per_token"):
        yield "bytes per token, sampled", f"{survey['bytes_per_token']:.2f}"
    if survey:
        yield "unknown tokens, sampled", f"{survey['unknown_rate'] or 0:.2%}"


def _funnel(records: Facts) -> Iterator[Html]:
    def row(name: str, count: int, kind: str = "") -> list[object]:
        share = count / max(records["read"], 1)
        return [name, count, f"{share:.1%}", bar(share, kind)]

    by_size = sorted(records["dropped"].items(), key=lambda item: (-item[1], item[0]))
    rows = [row(f"− {reason}", count, "dropped") for reason, count in by_size]
    yield table((), [row("read", records["read"]), *rows, row("kept", records["kept"])])


def _sources(sources: Facts, mix: Facts) -> Iterator[Html]:
    if not sources:
        return
    total = sum(source["tokens"] * source["epochs"] for source in sources.values())
    rows = []
    for name, source in sources.items():
        own = mix.get(name) or source | {"share": source["tokens"] * source["epochs"] / total}
        weight = [f"{own['weight']:.1%}"] if mix else []
        figures = [source["records"], source["tokens"], f"{own['epochs']:,.2f}", *weight]
        rows.append([_short(name), *figures, f"{own['share']:.1%}", bar(own["share"])])
    weights = ["weight"] if mix else []
    yield table(["source", "records", "tokens", "epochs", *weights, "share", ""], rows)
    yield tag("p", "Records and tokens are counted once, before any repeating or sampling.")


def _lengths(survey: Facts) -> Iterator[Html]:
    bins = survey["histogram"]
    most, every = max(count for _, count in bins), len(bins) // 8 + 1
    columns = (
        tag(
            "div",
            tag("span", style=f"height:{count / most:.1%}"),
            tag("small", least if number % every == 0 else ""),
            title=f"from {least:,} tokens: {count:,} records",
        )
        for number, (least, count) in enumerate(bins)
    )
    yield tag("div", *columns, class_="histogram")
    figures = ", ".join(f"{name} {length:,}" for name, length in survey["lengths"].items())
    yield tag("p", f"Of {survey['records']:,} training records: {figures}.")


def _splits(splits: Mapping[str, Facts]) -> Iterator[Html]:
    if measures := list(dict.fromkeys(name for split in splits.values() for name in split)):
        rows = ([name, *(own.get(each, "") for each in measures)] for name, own in splits.items())
        yield table(["split", *measures], rows)


def _parts(names: list[str]) -> Iterator[Html]:
    for name in names:
        yield tag("p", tag("a", f"The report on {name}", href=f"{name}/{REPORT}"))


def _hits(hits: Mapping[str, int]) -> Iterator[Html]:
    if hits:
        rows = ([_short(file), count] for file, count in hits.items())
        yield table(["file", "records that share a run of words"], rows)


def _samples(samples: list[list[Facts]]) -> Iterator[Html]:
    runs = (run for sample in samples for part in sample for run in part["runs"])
    if any(has_loss is not None for _, has_loss in runs):
        yield tag("p", "Loss applies to the ", tag("mark", "marked"), " text alone.")
    for number, sample in enumerate(samples):
        shown = (
            _quoted(
                f"train[{number}] {part['part']}".strip() + f", {part['tokens']:,} tokens",
                *(tag("mark", text) if has_loss else text for text, has_loss in part["runs"]),
            )
            for part in sample
        )
        yield tag("div", *shown, class_="beside")


def _translations(samples: list[Facts]) -> Iterator[Html]:
    if samples:
        rows = ([passage(each["source"]), passage(each["translation"])] for each in samples)
        yield table(["source", "translation"], rows, "pairs")


def _dropped(samples: Mapping[str, list[Facts]]) -> Iterator[Html]:
    for reason, own in samples.items():
        yield tag("h3", reason)
        for sample in own:
            shown = [_quoted(sample["place"], sample["text"])]
            if twin := sample["resembles"]:
                shown.append(_quoted(f"resembles {twin['place']}", twin["text"]))
            yield tag("div", *shown, class_="beside")


def _details(details: Facts) -> Iterator[Html]:
    def leaves(value: Any, *path: str) -> Iterator[tuple[str, object]]:
        if not isinstance(value, Mapping):
            yield " › ".join(path), ", ".join(map(str, value)) if isinstance(value, list) else value
            return
        for name, inner in value.items():
            yield from leaves(inner, *path, name)

    if rows := list(leaves({k: v for k, v in details.items() if k not in _SHOWN_ELSEWHERE})):
        yield table((), rows)


def _recipe(recipe: Facts) -> Iterator[Html]:
    text = orjson.dumps(recipe, option=orjson.OPT_INDENT_2).decode()
    yield tag("details", tag("summary", "Every setting, defaults included"), passage(text))


def _quoted(caption: str, *children: object) -> Html:
    return tag("figure", tag("figcaption", caption), passage(*children))


def _short(path: str) -> Html:
    """A path's end, with the whole of it on hover."""
    return tag("span", "/".join(path.split("/")[-2:]), title=path)
