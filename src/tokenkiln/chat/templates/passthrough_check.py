"""Proving that a template copies the messages' texts without looking at them.

Then one rendering serves every conversation with the same roles. The proof is a rendering with
sealed texts, which can be added to and written out, and which stop it at any other use.
"""

from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import Template, nodes
from jinja2.filters import do_trim

from tokenkiln.chat.templates.sandbox import new_sandbox

_READ_THEIR_OWN_OUTPUT = (nodes.Macro, nodes.AssignBlock, nodes.FilterBlock, nodes.CallBlock)


class Opened(BaseException):
    """No Exception, since Jinja's filters and tests catch those and carry on."""


class Sealed:
    """Stands for any text that isn't empty and has no white space at its ends."""

    def __init__(self, text: str, *, is_bare: bool = True) -> None:
        self._text, self._is_bare = text, is_bare

    def __add__(self, other: object) -> "Sealed":
        return Sealed(self._text + _plain(other), is_bare=False)

    def __radd__(self, other: object) -> "Sealed":
        return Sealed(_plain(other) + self._text, is_bare=False)

    def __bool__(self) -> bool:
        return True

    def _stop(self, *_: object) -> NoReturn:
        raise Opened

    __str__ = __repr__ = __format__ = __getattr__ = __eq__ = __hash__ = _stop
    __len__ = __iter__ = __reversed__ = __contains__ = __getitem__ = __int__ = __float__ = _stop


def _plain(value: object) -> str:
    if isinstance(value, Sealed):
        return value._text
    if type(value) is not str:  # Markup, for one, escapes what is added to it
        raise Opened
    return value


def _trim(value: Any, chars: str | None = None) -> Any:
    is_trimmed = isinstance(value, Sealed) and value._is_bare and chars is None
    return value if is_trimmed else do_trim(value, chars)


@lru_cache(maxsize=8)
def compile_sealed(source: str) -> Template:
    """Raises Opened if the template could read a text once it has written it."""
    sandbox = new_sandbox()
    tree = sandbox.parse(source)
    if any(tree.find_all((*_READ_THEIR_OWN_OUTPUT, nodes.Block, nodes.EvalContextModifier))):
        raise Opened
    if any(loop.recursive for loop in tree.find_all(nodes.For)):
        raise Opened
    sandbox.finalize = lambda value: value._text if isinstance(value, Sealed) else value
    sandbox.filters["trim"] = _trim
    sandbox.tests["string"] = lambda value: isinstance(value, str | Sealed)
    return sandbox.from_string(source)
