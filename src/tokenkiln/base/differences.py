"""A changed setting, in words."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from os.path import commonprefix
from typing import Any

_SHOWN, _CONTEXT = 80, 20
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?(e[-+]?\d+)?")
_PLACES = ("path", "hub", "modelscope", "wikipedia")


def changed_settings(before: Any, after: Any, place: str = "") -> dict[str, tuple[Any, Any]]:
    """(before, after) by key path. A key that only one version of tokenkiln has is no change."""
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        pairs = list(enumerate(zip(before, after, strict=True)))
    elif isinstance(before, dict) and isinstance(after, dict) and _are_alike(before, after, place):
        pairs = [(key, (before[key], after[key])) for key in after if key in before]
    else:
        # A recipe file's numbers reach some options as text.
        return {} if before == after or str(before) == str(after) else {place: (before, after)}
    changed: dict[str, tuple[Any, Any]] = {}
    for key, (old, new) in pairs:
        changed |= changed_settings(old, new, f"{place}.{key}".lstrip("."))
    return changed


def in_words(key: str, before: Any, after: Any) -> Iterator[str]:
    if isinstance(before, list) and isinstance(after, list) and _names([*before, *after]):
        yield from _listed(key, before, after)
    elif (names := _names([before, after])) and names[0] != names[1] and key[-1].isdigit():
        yield f"{key}: {names[0]} -> {names[1]}"
    elif isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            if name not in before or name not in after:
                yield f"{key}: {'added' if name in after else 'removed'} {name!s:.80}"
            elif before[name] != after[name]:
                yield from in_words(f"{key}.{name}", before[name], after[name])
    else:
        old, new = _short(before), _short(after)
        same = shared_start(old, new) if max(len(old), len(new)) > _SHOWN else 0
        skipped = max(0, same - _CONTEXT)
        yield f"{key}: {_window(old, skipped)} -> {_window(new, skipped)}"


def shared_start(old: str, new: str) -> int:
    return len(commonprefix([old, new]))  # noqa: RUF071 (these are not paths)


def _listed(key: str, before: list[Any], after: list[Any]) -> Iterator[str]:
    old, new = _names(before), _names(after)
    for tag, a, a_end, b, b_end in SequenceMatcher(None, old, new, False).get_opcodes():
        if tag == "equal":
            for was, now in zip(range(a, a_end), range(b, b_end), strict=True):
                changed = changed_settings(before[was], after[now], f"{key}.{now}")
                for place, pair in changed.items():
                    yield from in_words(place, *pair)
        else:
            yield from (f"{key}: removed {name}" for name in old[a:a_end])
            yield from (f"{key}.{at}: added {new[at]}" for at in range(b, b_end))


def _names(items: list[Any]) -> list[str]:
    """Of steps and sources. Empty unless each has one."""
    names = list(map(_name, items))
    return names if all(names) else []


def _name(item: Any) -> str:
    if not isinstance(item, dict):
        return ""
    if len(item) == 1:
        return str(next(iter(item)))
    return next((str(item[key]) for key in _PLACES if key in item), _name(item.get("source")))


def _are_alike(before: dict[str, Any], after: dict[str, Any], place: str) -> bool:
    """Settings have unset keys, which a mapping that the user fills has not."""
    are_settings = None in before.values() and None in after.values()
    is_one_kind = all((key in before) == (key in after) for key in _PLACES)
    return not place or before.keys() == after.keys() or (are_settings and is_one_kind)


def _short(value: Any) -> str:
    """A recipe file's numbers reach some options as text, and are shown as it had them."""
    if isinstance(value, dict):
        pairs = (f"{key!r}: {_short(inner)}" for key, inner in value.items() if inner is not None)
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_short, value))}]"
    return value if isinstance(value, str) and _NUMBER.fullmatch(value) else repr(value)


def _window(text: str, start: int) -> str:
    return f"{'…' * bool(start)}{text[start:][:_SHOWN]}{'…' * (len(text) > start + _SHOWN)}"
