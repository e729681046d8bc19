"""Jinja, set up so that rows' text stays text. The report and `explore` share it."""

import os
import re
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from tokenkiln.base.home import home
from tokenkiln.base.version import VERSION
from tokenkiln.report.passages import values_in

if TYPE_CHECKING:
    from jinja2 import Environment

# Controls would be invisible, and an override could make the data read as something else.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")


@cache
def environment(*packages: str) -> "Environment":
    """With the report's templates, after those of `packages`."""
    import jinja2

    loaders = [jinja2.PackageLoader(name, "") for name in (*packages, "tokenkiln.report")]
    pages = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # Compiling the page would be a third of an unchanged rerun's own work.
    compiled = home() / "templates" / f"{VERSION}-{jinja2.__version__}"
    with suppress(OSError):
        compiled.mkdir(parents=True, exist_ok=True)
    if os.access(compiled, os.W_OK):
        pages.bytecode_cache = jinja2.FileSystemBytecodeCache(str(compiled))
    pages.filters |= {"percent": "{:.1%}".format, "figure": figure, "values_in": values_in}
    pages.filters["with_breaks"] = lambda text: text.replace("\n", "↵\n")
    return pages


def figure(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def _shown(value: object) -> object:
    if type(value) is str:
        return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], value)
    return (
        f"{value:,}" if type(value) is int else f"{value:,.10g}" if type(value) is float else value
    )
