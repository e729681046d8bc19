"""The JSON Schema of a recipe file, short forms included. The models have the last word."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from tokenkiln.recipes.catalog import FLOWS, find_flow
from tokenkiln.recipes.chat_shares import ConversationSource
from tokenkiln.recipes.common import RunOptions, Schedule
from tokenkiln.sources.place import PLACES
from tokenkiln.steps.step import STEPS, Step

Schema = dict[str, Any]
_STEP = {"$ref": "#/$defs/step"}
_NO_MAPPING = {"type": ["string", "number", "boolean", "array", "null"]}


class _WithShortForms(GenerateJsonSchema):
    """A validator that runs before a type's own takes other spellings, which pydantic can't see."""

    def function_before_schema(self, schema: Any) -> Schema:
        plain = super().function_before_schema(schema)
        if schema["function"]["function"].__name__ in ("_refuse_unknown_keys", "_path_as_text"):
            return plain
        if plain.get("type") == "object" and "properties" not in plain:
            return {"type": "object"}
        return {"anyOf": [plain, {"type": ["string", "number", "boolean"]}]}


def recipe_schema() -> Schema:
    flows = {name: find_flow(name)[1] for name in FLOWS}
    steps = dict(STEPS.items())
    models: list[type[BaseModel]] = [*flows.values(), *steps.values(), RunOptions, Schedule]
    keyed, whole = models_json_schema(
        [(model, "validation") for model in models], schema_generator=_WithShortForms
    )
    named, defined = {model: ref for (model, _), ref in keyed.items()}, whole["$defs"]
    for definition in defined.values():
        fields = definition.get("properties", {})
        if "steps" in fields:
            fields["steps"]["items"] = _STEP
        if "anyOf" in definition:  # pydantic set it beside the forms, where it refuses every key
            definition["anyOf"][0]["additionalProperties"] = definition.pop("additionalProperties")
    _add_flat_forms(defined[ConversationSource.__name__]["anyOf"], defined)
    of_file = {
        "flow": {"enum": list(FLOWS), "description": "What the recipe makes."},
        "run": named[RunOptions],
        "schedule": {"anyOf": [named[Schedule], {"type": "string"}]},
    }
    for model in flows.values():
        defined[model.__name__]["properties"] |= of_file
    members = defined[flows["pipeline"].__name__]["properties"]["recipes"]
    members["items"] = {"anyOf": [{"type": "string"}, {"$ref": "#"}]}
    options = {name: _options(step, named[step]) for name, step in steps.items()}
    defined["step"] = _any_step(options)
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        "title": "A tokenkiln recipe",
        "type": "object",
        "required": ["flow"],
        "properties": {"flow": of_file["flow"]},
        "allOf": [
            {
                "if": {"properties": {"flow": {"const": name}}, "required": ["flow"]},
                "then": named[model],
            }
            for name, model in flows.items()
        ],
        "$defs": _without_positions(defined),
    }


def _add_flat_forms(forms: list[Schema], defined: dict[str, Schema]) -> None:
    """A curriculum's source may have its keys beside those of its share."""
    share = {key: field for key, field in forms[0]["properties"].items() if key != "source"}
    for _, place in PLACES.built_in():
        source = defined[place.__name__]
        forms.append(source | {"properties": source["properties"] | share})


def _options(step: type[Step], fields: Schema) -> Schema:
    """A step that is written otherwise than its fields, as `keep` is, takes any mapping."""
    is_free = step.in_recipe is not Step.in_recipe
    summary = (step.__doc__ or "").strip().partition("\n")[0]
    return {
        "description": summary,
        "anyOf": [{"type": "object"} if is_free else fields, _NO_MAPPING],
    }


def _any_step(options: dict[str, Schema]) -> Schema:
    one_key = {"minProperties": 1, "maxProperties": 1, "additionalProperties": False}
    return {"anyOf": [{"enum": list(options)}, {"type": "object", "properties": options} | one_key]}


def _without_positions(defined: dict[str, Schema]) -> dict[str, Schema]:
    """Those are for Prefect's form."""
    for definition in defined.values():
        for field in definition.get("properties", {}).values():
            field.pop("position", None)
    return defined
