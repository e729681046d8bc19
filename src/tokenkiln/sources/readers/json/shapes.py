"""A file that is one JSON object: a record, a wrapper around the records, or a table."""

from collections.abc import Iterable
from typing import Any

from tokenkiln.base.errors import DataError
from tokenkiln.chat.read.column_names import is_conversation
from tokenkiln.records.paths import outer
from tokenkiln.records.rows import Row, is_message
from tokenkiln.sources.fields import TEXT_FIELDS

ITSELF = "."
"""As `records`: each object is a record, whatever it holds."""
WRAPPERS = [
    "data",
    "rows",
    "records",
    "items",
    "results",
    "examples",
    "instances",
    "documents",
    "samples",
    "train",
]


def wrapper_key(whole: Row, field: str | None) -> str | None:
    """The key of the list of records, if there is one. Where that is a toss-up, DataError."""
    inner = {key: value for key, value in whole.items() if value and isinstance(value, list | dict)}
    if not inner or (field and outer(field) in whole) or is_conversation(whole):
        return None
    own_texts = [v for k, v in whole.items() if isinstance(v, str) and _is_text_name(k, None)]
    lists = {key: value for key, value in inner.items() if isinstance(value, list)}
    for key, held in inner.items():
        if isinstance(held, dict):
            values = list(held.values())
            if key.lower() in WRAPPERS and _all_are(values, dict) and _is_record(values[0], field):
                raise DataError(
                    f"the file is one object, whose `{key}` holds records by name. Save them as a "
                    f"list, or set the source's `records: {ITSELF}` to read the object itself."
                )
            usual = (name for name in WRAPPERS if held.get(name) and isinstance(held[name], list))
            lists |= {f"{key}.{name}": held[name] for name in usual}
    keys = [key for key, items in lists.items() if _holds_records(key, items, field, own_texts)]
    if len(keys) > 1 or (keys and own_texts):
        raise DataError(
            f"the file is one object, which may be a record or only wrap them. Set the source's "
            f"{' or '.join(f'`records: {key}`' for key in keys[:5])} to read that list, "
            f"or `records: {ITSELF}` to read the object itself."
        )
    return keys[0] if keys else None


def _holds_records(key: str, items: list[Any], field: str | None, own_texts: list[str]) -> bool:
    first, is_usual = items[0], key.lower().rpartition(".")[2] in WRAPPERS
    if not isinstance(first, dict) or is_message(first):
        return is_usual and isinstance(first, str)
    if _is_record(first, field):
        return True
    is_flat = not any(isinstance(v, list) and v and isinstance(v[0], dict) for v in first.values())
    return is_usual and is_flat and not own_texts


def table_rows(whole: Row, field: str | None) -> list[Row] | None:
    """The rows of what pandas' `to_json` or `to_dict` writes, in an `orient` other than records."""
    names, values = list(whole), list(whole.values())
    if {"columns", "data"} <= set(names) <= {"columns", "data", "index"}:
        columns, data = whole["columns"], whole["data"]
        is_split = _all_are([columns, data], list) and _all_are(data, list)
        if is_split and all(len(cells) == len(columns) for cells in data):
            return [dict(zip(map(str, columns), cells, strict=True)) for cells in data]
    if _all_are(values, dict):
        is_keyed = _are_indexes(names) or (len(names) > 1 and not _is_record(whole, field))
        if is_keyed and all(_is_record(value, field) for value in values):
            return values
        index = list(values[0])
        is_aligned = index and all(list(value) == index for value in values)
        is_nested_field = field and field not in whole and outer(field) in whole
        is_text = len(index) > 1 and any(_is_text_name(name, field) for name in names)
        if is_aligned and not is_nested_field and (_are_indexes(index) or is_text):
            return [{name: column[at] for name, column in whole.items()} for at in index]
        return values if _are_indexes(names) else None
    if _all_are(values, list) and len(set(map(len, values))) == 1:
        texts = (column for name, column in whole.items() if _is_text_name(name, field))
        if any(_all_are(text[:1], str) for text in texts):
            return [dict(zip(names, cells, strict=True)) for cells in zip(*values, strict=True)]
    if _are_indexes(names) and _all_are(values, str):
        return [{"text": text} for text in values]
    return None


def _all_are(values: list[Any], kind: type) -> bool:
    return bool(values) and all(isinstance(value, kind) for value in values)


def _are_indexes(keys: Iterable[str]) -> bool:
    return all(map(str.isdecimal, keys))


def _is_text_name(name: str, field: str | None) -> bool:
    return name.strip().lower() in TEXT_FIELDS or name == (field and outer(field))


def _is_record(row: Row, field: str | None) -> bool:
    return any(_is_text_name(name, field) for name in row) or is_conversation(row)
