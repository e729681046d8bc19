"""What the manifest and the card say about a machine translation."""

from pathlib import Path
from typing import Any

from tokenkiln.output.card import as_text
from tokenkiln.store.files import digest_json
from tokenkiln.store.keys import identity
from tokenkiln.translation.llm import LlmSetup
from tokenkiln.translation.setup import Setup


def facts_of(setup: Setup | LlmSetup) -> dict[str, Any]:
    direction = setup.direction
    facts: dict[str, Any] = {
        "family": direction.family,
        "source_language": direction.source,
        "target_language": direction.target,
    }
    if isinstance(setup, LlmSetup):
        return facts | {"model": setup.body["model"], "engine": "endpoint"}
    return facts | {
        "model": setup.model.name,
        "model_digest": digest_json(identity(setup.model)),
        "engine": setup.engine,
        "engine_version": setup.engine_version,
        "precision": setup.precision,
        "beams": setup.beams,
    }


def remarks_on(setup: Setup | LlmSetup, flagged_rows: int, *, were_dropped: bool) -> list[str]:
    direction, model = setup.direction, facts_of(setup)["model"]
    model = as_text(Path(model).name if Path(model).exists() else model)
    if isinstance(setup, Setup):
        model = f"model {model} ({setup.engine}, {setup.precision})"
    remarks = [
        f"**This data is machine-translated,** from {as_text(direction.source)} to "
        f"{as_text(direction.target)}, by the {direction.family} {model}. Expect mistakes. "
        "Labels and scores were given to the original text."
    ]
    if direction.family == "NLLB":
        remarks.append("NLLB's weights are licensed for non-commercial use only (CC BY-NC 4.0).")
    if flagged_rows:
        fate = "were dropped" if were_dropped else "keep those sentences in the source language"
        remarks.append(
            f"{flagged_rows:,} row(s) hold a sentence that the model failed to translate, and "
            f"{fate}."
        )
    return remarks
