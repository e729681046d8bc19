"""Writes the reference pages that come from the models. Run it after changing one."""

import inspect
import json
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from tokenkiln.recipes.card import Card
from tokenkiln.recipes.catalog import FLOWS, find_flow
from tokenkiln.recipes.chat_shares import ConversationSource
from tokenkiln.recipes.common import Recipe, RunOptions, Schedule
from tokenkiln.recipes.filters import Filters, QualityFilter
from tokenkiln.recipes.mixing import Mix, Phase
from tokenkiln.sources.place import PLACES, Identity, Place
from tokenkiln.steps.step import STEPS, Step
from tokenkiln.tokenizers.spec import TokenizerSpec

FOLDER = Path(__file__).with_name("reference")
_NOTICE = "<!-- Written by docs/make_reference.py. Edit the models, and run it again. -->\n"
_MAPPINGS = ("keep", "replace")  # their one field is the whole mapping, and has no name in a recipe
_DETAILS = {
    "filtering.md": "measure keep language quality decontaminate top sample",
    "deduplication.md": "dedup",
    "redaction.md": "redact",
    "web-filters.md": "gopher c4 fineweb url_filter",
    "web.md": "extract",
    "models.md": "generate score embed",
    "functions.md": "use",
    "translation.md": "translate",
    "curate.md": "curate",
    "pretraining.md": "pretrain",
    "chat.md": "sft preference unpaired prompts",
    "curriculum.md": "curriculum",
    "tokenizers.md": "train-tokenizer tokenizer",
    "pipelines.md": "pipeline",
    "mixing.md": "mix phases",
    "sources.md": "path",
    "remote-sources.md": "hub modelscope",
    "wikipedia.md": "wikipedia",
}
"""The page that has the rules of these steps, flows, sources and keys."""
_MAPPING_KEYS = {
    "tokenizer": TokenizerSpec,
    "mix": Mix,
    "phases": Phase,
    "filters": Filters,
    "filters.quality": QualityFilter,
    "conversations": ConversationSource,
    "card": Card,
    "run": RunOptions,
    "schedule": Schedule,
}
_STEPS = """\
# Steps

Every flow that reads sources takes `steps`. [Cleaning a data set](../guides/cleaning.md) is a whole
example.

- A step is its name, or a mapping from its name to its options.
- The option marked * may stand alone: `- dedup: near` is `- dedup: {method: near}`.
- Steps run in order. A source's own `steps` run before the recipe's.
- A row is dropped for the first reason that applies. A run that keeps no row fails.
- [What steps read](curate.md#what-steps-read) says what a row's text is, and what counts as code.
"""
_RECIPES = """\
# Recipe keys

A recipe is a YAML mapping whose `flow` says what it builds. `tokenkiln init FLOW` prints one with
every key. [Source keys](source-keys.md) and [steps](steps.md) have pages of their own.

- Relative paths start at the recipe's folder.
- A value means what its key needs, so `wikipedia: no` is Norwegian.
- `limit` and `total_tokens` may be written `100000`, `1e5`, `100k` or `2B`.
- Beside `flow`, a file may hold [`run`](#run) and [`schedule`](#schedule). They change no output.
"""
_SOURCES = """\
# Source keys

A source is a path, or a mapping with one of the keys {kinds}.
From Python, it may be [a table in memory](python.md#tables-as-sources).

The keys `layout` and `fields` are explained in [Chat layouts](chat-layouts.md), and `weight` in
[Mixing](mixing.md).
"""

Fields = dict[str, FieldInfo]


def pages() -> dict[Path, str]:
    parts = {"steps.md": _steps(), "recipes.md": _recipes(), "source-keys.md": _sources()}
    return {FOLDER / name: "\n".join([_NOTICE, *texts]) for name, texts in parts.items()}


def _steps() -> list[str]:
    steps: dict[str, type[Step]] = dict(sorted(STEPS.built_in()))
    sections = []
    for name, step in steps.items():
        declared = inspect.get_annotations(step)
        fields = dict(sorted(step.model_fields.items(), key=lambda item: item[0] not in declared))
        fields, notes = _unshared({} if name in _MAPPINGS else fields, _before(name, steps), 2)
        sections.append(_section(name, [_about(name, step), *notes], fields, step.short))
    return [_STEPS, _index("Step", steps), *sections]


def _recipes() -> list[str]:
    flows = {name: find_flow(name)[1] for name in FLOWS}
    takers = "Every flow but `pipeline` takes these."
    sections = [_section("Common keys", [takers], Recipe.model_fields)]
    for name, model in flows.items():
        step = {"[the step](steps.md#translate)": STEPS[name]} if name == "translate" else {}
        fields, notes = _unshared(_beyond(model.model_fields, Recipe), _before(name, flows) | step)
        sections.append(_section(name, [_about(name, model), *notes], fields))
    for key, model in _MAPPING_KEYS.items():
        sections.append(_section(f"`{key}`", [_about(key, model)], model.model_fields))
    return [_RECIPES, _index("Flow", flows), *sections]


def _sources() -> list[str]:
    places = dict(sorted(PLACES.built_in()))
    sections = [_section("Common keys", ["Every source takes these."], Place.model_fields)]
    for key, kind in places.items():
        fields, notes = _unshared(_beyond(kind.model_fields, Place), _before(key, places))
        sections.append(_section(key, [_about(key, kind), *notes], fields))
    identity = _section("`identity`", [_about("identity", Identity)], Identity.model_fields)
    return [_SOURCES.format(kinds=_listed(places)), *sections, identity]


def _before(name: str, models: dict[str, Any]) -> dict[str, Any]:
    """The models whose sections stand above this one's, by a link to each."""
    return {f"[`{key}`](#{key})": models[key] for key in takewhile(name.__ne__, models)}


def _unshared(fields: Fields, others: dict[str, Any], least: int = 1) -> tuple[Fields, list[str]]:
    """A key that several models have is described once, if it means the same. Notes say where."""
    notes = []
    for link, other in others.items():
        rest = _beyond(fields, other)
        if len(shared := [key for key in fields if key not in rest]) >= least:
            notes.append(f"As in {link}: {_listed(shared)}.")
            fields = rest
    return fields, notes


def _beyond(fields: Fields, other: type[BaseModel]) -> Fields:
    """The fields that the other model lacks, or describes otherwise."""
    known = {_row(name, field) for name, field in other.model_fields.items()}
    return {name: f for name, f in fields.items() if _row(name, f) not in known}


def _about(name: str, model: type[BaseModel]) -> str:
    links = [f"[Details]({page})." for page, names in _DETAILS.items() if name in names.split()]
    return " ".join([inspect.cleandoc(model.__doc__ or ""), *links])


def _index(kind: str, models: dict[str, Any]) -> str:
    rows = [f"| [`{name}`](#{name}) | {m.__doc__.splitlines()[0]} |" for name, m in models.items()]
    return "\n".join([f"| {kind} | What it does |", "|---|---|", *rows, ""])


def _section(title: str, texts: list[str], fields: Fields, short: str | None = None) -> str:
    lines = [f"## {title}", "", "\n\n".join(texts)]
    required_first = sorted(fields.items(), key=lambda item: not item[1].is_required())
    if rows := [_row(name, field, name == short) for name, field in required_first]:
        lines += ["", "| Key | Default | Meaning |", "|---|---|---|", *rows]
    return "\n".join([*lines, ""])


def _row(name: str, field: FieldInfo, is_short: bool = False) -> str:
    meaning = field.description or ""
    if choices := _choices(field.annotation):
        meaning += f" Choices: {_listed(choices)}."
    default = field.get_default(call_default_factory=True)
    shown = json.dumps(to_jsonable_python(default, serialize_unknown=True), ensure_ascii=False)
    if field.is_required():
        shown = "required"
    elif choices and default == choices:
        shown = "all"
    else:
        shown = "" if default in (None, [], {}) or len(shown) > 60 else f"`{shown}`"
    cells = [f"`{field.serialization_alias or name}`{' *' * is_short}", shown, meaning]
    return f"| {' | '.join(' '.join(cell.split()).replace('|', '&#124;') for cell in cells)} |"


def _listed(names: Iterable[Any]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    inner = [_choices(member) for member in get_args(annotation) if member is not type(None)]
    is_listed = get_origin(annotation) is not dict and len(inner) == 1
    return inner[0] if is_listed else []


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
