"""A flow's form in the Prefect UI: what is required or set comes first, and the rest is folded.

The form has no defaults and no nulls, so it sends only what someone entered.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

import orjson
from pydantic import BaseModel

from tokenkiln.base.settings import keys_of
from tokenkiln.remote.urls import HIDDEN
from tokenkiln.steps.step import STEPS, Step

Schema = dict[str, Any]

SERVED = "x-served"
"""A key of the recipe's form, which the UI leaves alone: what `serve` was last given."""
_ALWAYS_SHOWN = ("steps", "formats")
_GROUPS = {
    "more_cleaning": (
        "Cleaning",
        re.compile(r"replace|strip|filters|dedup.*|decontaminate.*|dropped_output"),
    ),
    "more_limits": (
        "Limits and safeguards",
        re.compile(r"limit|max_(bad_fraction|record_bytes|shrink)|.*_bytes|keep_versions"),
    ),
    "more_settings": ("More settings", re.compile(r".*")),
}
_BLOCKS = {"tokenizer": "Tokenizer", "model": "Translator", "endpoint": "Endpoint"}
_FEWEST_GROUPED = 3
_MOST_PARAMETER_BYTES = 500_000  # Prefect refuses 512 KiB
_UNTOUCHED: tuple[Any, ...] = (None, "", {}, [])
_PLACE_KEYS = ("path", "output", "dropped_output", "workspace", "model", "chat_template")


def recipe_form(model: type[BaseModel], values: dict[str, Any]) -> Schema:
    """The fields that `values` has are shown with the required ones."""
    return _folded(_plain_schema(model), [values], is_top=True)


def options_form(model: type[BaseModel]) -> Schema:
    fields = _plain_schema(model)["properties"]
    return _fold({name: _shaped(field, []) for name, field in fields.items()})


def last_served(deployment: Any) -> dict[str, Any]:
    """Empty if there is no deployment, or `serve` didn't make it."""
    schema = (deployment and deployment.parameter_openapi_schema) or {}
    return dict(schema.get("properties", {}).get("recipe", {}).get(SERVED, {}))


def from_form(model: type[BaseModel], given: Any) -> Any:
    """The values that a form sent, as a recipe file would have them."""
    return _unfolded(given, _plain_schema(model))


def laid_over(model: type[BaseModel], saved: Any, entered: Any) -> Any:
    """`saved`, but for the fields that were entered. An empty one was left alone."""
    return _overlaid(saved, entered, _plain_schema(model))


def chosen_values(settings: BaseModel) -> dict[str, Any]:
    """What was given, in its long form, without the defaults."""
    chosen: dict[str, Any] = _chosen(settings, settings.model_dump(mode="json"))
    return chosen


def fits_server(parameters: Any) -> bool:
    return len(json.dumps(parameters)) < _MOST_PARAMETER_BYTES


def has_secret_url(values: Any) -> bool:
    """Whether a URL in a dumped recipe had a password or a query, which the dump hides."""
    return bool(re.search(rf'://{HIDDEN}@|\?{HIDDEN}"', json.dumps(values)))


def example_values(flow: str, model: type[BaseModel]) -> dict[str, Any]:
    """The required keys' examples, with an output that is this flow's own."""
    fields = model.model_fields.items()
    values = {key: (field.examples or [None])[0] for key, field in fields if field.is_required()}
    return values | ({"output": f"out/{flow}"} if "output" in values else {})


def _chosen(value: Any, dumped: Any) -> Any:
    if isinstance(value, Step):
        return dumped if value.model_fields_set else value.name
    if isinstance(value, list):
        return [_chosen(*pair) for pair in zip(value, dumped, strict=True)]
    if isinstance(value, BaseModel) and dumped.keys() <= (names := keys_of(type(value))).keys():
        fields = type(value).model_fields
        return {
            key: _chosen(getattr(value, name), inner)
            for key, inner in dumped.items()
            if (name := names[key]) in value.model_fields_set
            and not (inner is None and fields[name].default is None)
        }
    return dumped


def _plain_schema(model: type[BaseModel]) -> Schema:
    """With references written out, and `X | None` as X."""
    whole = model.model_json_schema()

    def plain(schema: Schema, within: tuple[str, ...]) -> Schema:
        if name := schema.get("$ref", "").rpartition("/")[2]:
            beside = {key: value for key, value in schema.items() if key != "$ref"}
            return (
                beside if name in within else plain(whole["$defs"][name] | beside, (*within, name))
            )
        schema = {key: value for key, value in schema.items() if key not in ("$defs", "examples")}
        if kinds := schema.pop("anyOf", None):
            kinds = [plain(kind, within) for kind in kinds if kind.get("type") != "null"]
            return kinds[0] | schema if len(kinds) == 1 else schema | {"anyOf": kinds}
        for key in ("items", "additionalProperties"):
            if isinstance(schema.get(key), dict):
                schema[key] = plain(schema[key], within)
        if fields := schema.get("properties"):
            schema["properties"] = {key: plain(field, within) for key, field in fields.items()}
        return schema

    return plain(whole, ())


def _shaped(schema: Schema, values: Sequence[Any]) -> Schema:
    """`values` are those that the deployment has in this place."""
    schema = dict(schema)
    default = schema.pop("default", None)
    if default not in (None, [], {}) and "efault" not in schema.get("description", ""):
        shown = default if isinstance(default, str) else orjson.dumps(default).decode()
        schema["description"] = f"{schema.get('description', '')} Default: {shown}.".lstrip()
    if schema.get("type") == "boolean":  # a switch can't show that it was left alone
        schema["enum"] = [True, False]
    if "anyOf" in schema:
        schema["anyOf"] = [_shaped(kind, values) | _tab_title(kind) for kind in schema["anyOf"]]
    if "items" in schema:
        items = [item for value in values if isinstance(value, list) for item in value]
        schema["items"] = _shaped(schema["items"], items)
    return _folded(schema, values) if schema.get("properties") else schema


def _tab_title(kind: Schema) -> Schema:
    """A kind of source goes by the key that names it, where its class's name would be shown."""
    if required := kind.get("required"):
        return {"title": kind["properties"][required[0]]["title"]}
    if "const" in kind:
        return {"title": str(kind["const"]).capitalize()}
    words = {"array": "A list", "object": "A mapping", "string": "Text", "boolean": "Yes or no"}
    return {"title": words.get(kind.get("type", ""), "A number")}


def _folded(schema: Schema, values: Sequence[Any], *, is_top: bool = False) -> Schema:
    given, required = (
        [each for each in values if isinstance(each, dict)],
        schema.get("required", []),
    )
    shown, groups = {}, {key: dict[str, Schema]() for key in _GROUPS}
    for name in sorted(schema["properties"], key=lambda name: name not in required):
        field_values = [each[name] for each in given if name in each]
        field = _shaped(schema["properties"][name], field_values)
        if name in _BLOCKS and is_top and "block://" not in field["description"]:
            field["description"] += f" Or block://NAME, for a Tokenkiln {_BLOCKS[name]} block."
        if name == "steps":
            field["items"] = _any_step()
        is_few = len(schema["properties"]) - len(required) < _FEWEST_GROUPED
        if name in required or field_values or is_few or (is_top and name in _ALWAYS_SHOWN):
            shown[name] = field
        else:
            keys = [key for key, (_, members) in _GROUPS.items() if members.fullmatch(name)]
            groups[keys[0 if is_top else -1]][name] = field
    for key, fields in groups.items():
        if fields:
            titles = ", ".join(field.get("title", name).lower() for name, field in fields.items())
            summary = {"description": f"{titles.capitalize()}."} if is_top else {}
            shown[key] = _fold(fields) | {"title": _GROUPS[key][0]} | summary
    return schema | {"properties": _in_order(shown), "additionalProperties": True}


def _fold(fields: dict[str, Schema]) -> Schema:
    """Tabs are the one thing in Prefect's forms that hides fields."""
    closed = {"title": "Leave as is", "type": "object", "maxProperties": 0}
    return {
        "anyOf": [closed, {"title": "Change", "type": "object", "properties": _in_order(fields)}]
    }


def _in_order(fields: dict[str, Schema]) -> dict[str, Schema]:
    return {name: field | {"position": at} for at, (name, field) in enumerate(fields.items())}


def _any_step() -> Schema:
    """One line, however many steps there are. The UI opens a mapping on the first tab."""
    in_json = 'JSON, such as {"dedup": "near"} or {"keep": {"stars": {"min": 2}}}'
    in_yaml = "As in a recipe, such as dedup: near or keep: {stars: {min: 2}}"
    return {
        "anyOf": [
            {"title": "With options", "description": in_json},
            {"title": "As YAML", "type": "string", "description": in_yaml},
            {"title": "By name", "type": "string", "enum": STEPS.names()},
        ]
    }


def _fields_of(schema: Schema) -> dict[str, Schema]:
    kinds = [schema, *schema.get("anyOf", ())]
    return {name: field for kind in kinds for name, field in kind.get("properties", {}).items()}


def _unfolded(value: Any, schema: Schema, key: str = "") -> Any:
    if isinstance(value, str) and schema:
        # Every text box takes Enter as a newline. Only in prose can it be meant.
        is_word = key and re.fullmatch(r"\S+\s+", value) and key != "system"
        return value.strip("\r\n") if is_word or key in _PLACE_KEYS else value
    if isinstance(value, list):
        key = "path" if _fields_of(schema.get("items", {})) else ""
        filled = (item for item in value if not schema or item not in (None, {}))
        return [_unfolded(item, schema.get("items", {}), key) for item in filled]
    if not isinstance(value, dict) or not (fields := _fields_of(schema)):
        return value
    flat = {name: inner for name, inner in value.items() if name not in _GROUPS}
    for group in _GROUPS:
        if isinstance(fold := value.get(group), dict):
            flat |= fold
    return {name: _unfolded(inner, fields.get(name, {}), name) for name, inner in flat.items()}


def _overlaid(saved: Any, entered: Any, schema: Schema) -> Any:
    if not isinstance(entered, dict) or not (fields := _fields_of(schema)):
        if isinstance(entered, list):  # "Add item" leaves a blank one
            entered = [item for item in entered if item not in _UNTOUCHED]
        return saved if entered in _UNTOUCHED else entered
    source = {"path": saved} if isinstance(saved, str) else dict(saved or {})
    for name, value in entered.items():
        if (new := _overlaid(source.get(name), value, fields.get(name, {}))) is not None:
            source[name] = new
    return source or saved
