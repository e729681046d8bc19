"""The recipe's `replace`."""

import re
from collections.abc import Callable, Mapping


def replacer(replacements: Mapping[str, str]) -> Callable[[str], str]:
    """Replace in one pass, the longest string first. What was put in is never replaced again."""
    if not replacements:
        return str
    pattern = re.compile("|".join(map(re.escape, sorted(replacements, key=len, reverse=True))))
    return lambda text: pattern.sub(lambda match: replacements[match[0]], text)
