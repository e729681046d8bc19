"""The output's tokenizer: its template renders the rows as we did, and it stops where they do."""

import re
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tokenkiln.chat.templates.rendering import FITTED
from tokenkiln.chat.templates.sandbox import TODAY
from tokenkiln.chat.templates.stage import TEMPLATE_FILE
from tokenkiln.chat.templates.template import ChatTemplate
from tokenkiln.store.files import FileRef, read_json, write_json
from tokenkiln.store.stages import Facts, stage
from tokenkiln.tokenizers.encoder import CONFIG, FOLDER
from tokenkiln.tokenizers.find import CHOICES

ROW_VALUES = "template_values"
"""In a prompt's first message: the tools and values that GRPOTrainer has no column for."""
_CHOICES = f"{FOLDER}/{CHOICES}"
SETTINGS_FILES = (CONFIG, f"{FOLDER}/special_tokens_map.json", _CHOICES)
_DATE = re.compile(r"""strftime_now\(\s*(["'])([^"'\\]*)\1\s*\)""")


def standalone_source(
    template: ChatTemplate, variables: Mapping[str, Any], needs: Collection[str], *, in_rows: bool
) -> str:
    """The template, after whatever we did for it. One that needed nothing is as it was.

    With `in_rows`, each of `needs` may come from the first message's ROW_VALUES.
    """
    lines = []
    for name, value in variables.items():
        if template.reads(name):
            # transformers defines the special tokens, so a default wouldn't reach those.
            given = "" if name.endswith("_token") else f"{name} if {name} is defined else "
            lines.append(f"{{%- set {name} = {given}{value!r} %}}\n")
    for name in sorted({*needs} - {FITTED}) if in_rows else ():
        holder = f"messages[0].{ROW_VALUES}"
        setting = f"{{% set {name} = {holder}['{name}'] %}}"
        lines.append(f"{{%- if {holder} and '{name}' in {holder} %}}{setting}{{% endif %}}\n")
    if FITTED in needs:
        lines.append(f"{{%- set kiln_can = {asdict(template.abilities)!r} %}}\n")
        lines.append(Path(__file__).with_name("fitting.jinja").read_text("utf-8"))
    return "".join(lines) + _DATE.sub(lambda date: repr(TODAY.strftime(date[2])), template.source)


@stage("export_tokenizer", version=1, cost="small")
def export_tokenizer(
    out: Path, source: str, settings: Mapping[str, FileRef], end: tuple[str, int] | None
) -> Facts:
    """The files that differ from the tokenizer's own."""
    (out / FOLDER).mkdir()
    (out / TEMPLATE_FILE).write_text(source, "utf-8")
    if end is not None:
        for name in dict.fromkeys([CONFIG, *settings]):
            values = read_json(settings[name].path) if name in settings else {}
            changed = {"eos_token_id": end[1]} if name == _CHOICES else {"eos_token": end[0]}
            write_json(out / name, values | changed)
    return {}
