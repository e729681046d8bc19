"""A commented recipe, written from a flow's model so that the two can't disagree."""

import textwrap
from typing import Any

import yaml
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from tokenkiln.recipes.forms import example_values

_FOR_EDITORS = """\
# yaml-language-server: $schema=recipe.schema.json
# Editors complete and check this file after: tokenkiln schema > recipe.schema.json
"""
_HOW_AND_WHEN = """\
# How the recipe runs, which never changes its output.
# run: {workspace: workspace, workers: 4}

# When `tokenkiln serve` runs it.
# schedule: {cron: "0 3 * * 1", timezone: UTC}
"""


def starter_recipe(flow: str, model: type[BaseModel]) -> str:
    """Required keys take their first example. The others are comments that show their defaults."""
    examples = example_values(flow, model)
    sections = [_FOR_EDITORS, f"# Relative paths start at this file's folder.\nflow: {flow}\n"]
    for name, field in sorted(
        model.model_fields.items(), key=lambda item: not item[1].is_required()
    ):
        comment = textwrap.fill(
            field.description or "", 98, initial_indent="# ", subsequent_indent="# "
        )
        if field.is_required():
            setting = _as_yaml(name, examples[name], inline=False)
        else:
            default = to_jsonable_python(field.get_default(call_default_factory=True))
            setting = textwrap.indent(_as_yaml(name, default, inline=True), "# ")
        sections.append(f"{comment}\n{setting}")
    return "\n".join([*sections, _HOW_AND_WHEN])


def _as_yaml(name: str, value: Any, *, inline: bool) -> str:
    style = None if inline and isinstance(value, list | dict) else False
    return yaml.safe_dump(
        {name: value}, sort_keys=False, default_flow_style=style, allow_unicode=True
    )
