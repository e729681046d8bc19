"""Jinja as transformers sets it up for chat templates, without importing transformers."""

import json
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tokenkiln.chat.templates.control_tokens import SPAN_EDGE

TODAY = datetime(2024, 7, 26)
"""What `strftime_now` gives, so that a run's bytes don't depend on its day. It is Llama 3's own."""
SHOW_SPANS = "tokenkiln_show_spans"
_LOOP_FACTS = frozenset(("first", "last", "index", "index0"))


class _Generation(Extension):
    """`{% generation %}`, whose edges are written out when the variable SHOW_SPANS is set."""

    tags = {"generation"}

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        shown = nodes.Name(SHOW_SPANS, "load")
        edge = nodes.Output([nodes.CondExpr(shown, nodes.Const(SPAN_EDGE), nodes.Const(""))])
        return nodes.Scope([edge, *body, edge]).set_lineno(line)


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        # Jinja's own results for `message.role` and `loop.first`, without most of a render's time.
        if type(obj) is dict and attribute in obj and not hasattr(dict, attribute):
            return obj[attribute]
        if type(obj) is LoopContext and attribute in _LOOP_FACTS:
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)


def new_sandbox() -> ImmutableSandboxedEnvironment:
    sandbox = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols])
    sandbox.filters["tojson"] = to_json
    sandbox.globals |= {"raise_exception": _refuse, "strftime_now": TODAY.strftime}
    return sandbox


@lru_cache(maxsize=8)
def compile_template(source: str) -> Template:
    template = new_sandbox().from_string(source)
    template.globals = dict(template.globals)  # a ChainMap, which each render would copy slowly
    return template


def to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Unlike Jinja's own filter, it escapes no HTML."""
    layout: dict[str, Any] = {"indent": indent, "separators": separators, "sort_keys": sort_keys}
    return json.dumps(value, ensure_ascii=ensure_ascii, default=str, **layout)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)
