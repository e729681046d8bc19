"""The errors that users see. Each message names the value, the place and the remedy."""

import errno
import re
from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches
from importlib.util import find_spec


class TokenkilnError(Exception):
    """A failure that is explained in full by its message."""

    exit_code = 1


class RecipeError(TokenkilnError, ValueError):
    """The recipe or the call is wrong."""

    exit_code = 2


class DataError(TokenkilnError):
    """An input or a stored data set can't be used as it is."""


class TransientError(TokenkilnError):
    """A failure that may pass (network, a dead worker, device memory): the only kind retried."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or lists them all."""
    choices = sorted(known)
    for near in get_close_matches(word, choices, n=3):
        if _is_slip(word.lower(), near.lower()):
            return f"Did you mean '{near}'?"
    return f"Choose from: {', '.join(choices)}."


def _is_slip(word: str, known: str) -> bool:
    """A few letters off, or a word short or over: not just a word that shares some letters."""
    typed, other = (set(re.split(r"[\W_]+", each)) for each in (word, known))
    is_part = typed < other or other < typed or word.startswith(known) or known.startswith(word)
    least = 0.6 if len(word) <= 4 else 0.74
    return is_part or SequenceMatcher(None, word, known).ratio() >= least


def require_extra(extra: str, *modules: str) -> None:
    """Fail with the install command unless every module is installed. Imports none of them."""
    for module in modules:
        if find_spec(module) is None:
            raise RecipeError(
                f"This needs {module}, which is in tokenkiln's '{extra}' extra. "
                f"In tokenkiln's folder, run: pip install '.[{extra}]'"
            )


def explain(error: Exception) -> str:
    if isinstance(error, TokenkilnError):
        return str(error)
    if isinstance(error, OSError) and error.errno:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Make room in the workspace and beside the output" if is_full else "Mend that"
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror}. {remedy}, then run again: finished work is kept."
    return f"{type(error).__name__}: {error}\nRun again with --verbose to see the traceback."
