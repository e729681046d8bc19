"""JSON schemas for structured answers."""

import re
from typing import Any

import orjson

from tokenkiln.models.endpoint import typed

_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_NESTED = ("items", "prefixItems", "additionalProperties", "contains", "propertyNames")
_COMBINED = ("anyOf", "oneOf", "allOf", "not", "if", "then", "else")
_VALUES = ("enum", "const", "default", "examples")
_SCALAR = re.compile(r"(?:min|max|exclusiveM|unevaluated)\w+|multipleOf|uniqueItems|nullable")
_NOT_STRICT = (
    *("allOf", "oneOf", "not", "if", "dependentRequired", "dependentSchemas", "contains"),
    *("patternProperties", "propertyNames", "minProperties", "maxProperties", "uniqueItems"),
    *("prefixItems", "unevaluatedProperties", "unevaluatedItems"),
)
_FENCED = re.compile(r"```(?i:json)?(.*?)```(?=[ \t]*(?:\n|\Z)| \w)", re.DOTALL)


def typed_schema(schema: Any) -> Any:
    """With a recipe's text typed by what each keyword takes: an enum of strings stays one."""
    if isinstance(schema, list):
        return list(map(typed_schema, schema))
    if not isinstance(schema, dict):
        return typed(schema)
    kinds = schema.get("type", [])
    kinds = [kind or "null" for kind in (kinds if isinstance(kinds, list) else [kinds])]

    def value_of(key: str, value: Any) -> Any:
        if key == "type":
            return kinds if isinstance(value, list) else kinds[0]
        if key in _BY_NAME and isinstance(value, dict):
            return {name: typed_schema(inner) for name, inner in value.items()}
        if key in _NESTED or key in _COMBINED:
            return typed_schema(value)
        is_typed = _SCALAR.fullmatch(key) or (key in _VALUES and "string" not in kinds)
        return typed(value) if is_typed else value

    return {key: value_of(key, value) for key, value in schema.items()}


def validator_for(schema: dict[str, Any]) -> Any:
    """Raises ValueError if it is no schema. It follows no reference to another document."""
    from jsonschema import Draft202012Validator, SchemaError
    from referencing import Registry

    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"not a JSON schema, at {error.json_path}: {error.message}.") from None
    if re.search(rb'"\$ref":"[^#]', orjson.dumps(schema)):
        raise ValueError("a `$ref` points outside the schema. Put its target under `$defs`.")
    return Draft202012Validator(schema, registry=Registry())


def response_format(schema: dict[str, Any]) -> dict[str, Any]:
    """OpenAI holds a model to a schema only in strict mode, which takes only closed objects."""
    is_strict = schema.get("type") == "object" and "anyOf" not in schema and _is_closed(schema)
    described = {"name": "answer", "schema": schema, "strict": is_strict}
    return {"type": "json_schema", "json_schema": described}


def _is_closed(schema: Any) -> bool:
    if not isinstance(schema, dict) or not schema.keys().isdisjoint(_NOT_STRICT):
        return False
    kinds = schema.get("type", [])
    kinds = kinds if isinstance(kinds, list) else [kinds]
    if not kinds and schema.keys().isdisjoint(("anyOf", "$ref")):
        return False
    if "object" in kinds or "properties" in schema:
        needs_all = set(schema.get("required", ())) == set(schema.get("properties", ()))
        if not needs_all or schema.get("additionalProperties") is not False:
            return False
    inner = [subschema for key in _BY_NAME for subschema in schema.get(key, {}).values()]
    inner += [*schema.get("anyOf", ()), *[schema.get("items")] * ("array" in kinds)]
    return all(map(_is_closed, inner))


def parse_answer(text: str, validator: Any) -> Any:
    """Raises ValueError unless the text is JSON that fits."""
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        [fenced] = _FENCED.findall(text)  # with two, neither is known to be the answer
        value = orjson.loads(fenced)
    if not validator.is_valid(value):
        raise ValueError("it doesn't fit the schema")
    return value
