"""A table's metadata may hold what steps removed from its rows, such as a ClassLabel's names."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import orjson

from tokenkiln.chat.read.conversation import each_string
from tokenkiln.formats.row_tables import read_schema, serialised

Clean = Callable[[str | None, list[str]], list[str]]
"""Given a column's name, what the run's steps make of these texts in it."""
_HUGGING_FACE = b"huggingface"


def with_clean_metadata(serialised_schema: str, clean: Clean) -> str:
    """Labels are cleaned. Any other entry that holds removed text is left out."""
    schema = read_schema(serialised_schema)
    given, metadata = schema.metadata or {}, {}
    for key, value in given.items():
        if key == _HUGGING_FACE and (cleaned := _hugging_face(value, schema.names, clean)):
            metadata[key] = cleaned
        elif _is_clean([key.decode(errors="replace"), _parsed(value)], clean):
            metadata[key] = value
    if metadata == given:
        return serialised_schema
    return serialised(schema.with_metadata(metadata) if metadata else schema.remove_metadata())


def _hugging_face(value: bytes, columns: list[str], clean: Clean) -> bytes | None:
    """Only the features of the columns that are written. None if it isn't as `datasets` writes."""
    match _parsed(value):
        case {"info": {"features": dict(features), **info}, **others}:
            written = {n: _labelled(features[n], n, clean) for n in features if n in columns}
            if written == features and _is_clean([info, others], clean):
                return value
            return orjson.dumps({"info": {"features": written}})
    return None


def _labelled(feature: Any, column: str, clean: Clean) -> Any:
    match feature:
        case {"_type": "ClassLabel", "names": list(names)}:
            distinct: dict[str, None] = {}  # datasets refuses a name that occurs twice
            for number, name in enumerate(clean(column, list(map(str, names)))):
                while name in distinct:
                    name += f"_{number}"
                distinct[name] = None
            return feature | {"names": list(distinct)}
        case dict():
            return {key: _labelled(inner, column, clean) for key, inner in feature.items()}
        case list():
            return [_labelled(inner, column, clean) for inner in feature]
    return feature


def _parsed(value: bytes) -> Any:
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(value)
    return value.decode(errors="replace")


def _is_clean(value: Any, clean: Clean) -> bool:
    texts = [orjson.dumps(value).decode()]  # with the keys, and else without JSON's escapes

    def note(text: str) -> str:
        texts.append(text)
        return text

    each_string(value, note)
    return clean(None, texts) == texts
