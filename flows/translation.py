"""`curate`, with the step `translate` last."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

from pydantic import Field

from tokenkiln.base.summary import Summary
from tokenkiln.formats.export import RowFormat
from tokenkiln.recipes.common import RunOptions
from tokenkiln.recipes.row_flows import RowRecipe
from tokenkiln.steps.step import Step
from tokenkiln.steps.translate.flagged import FLAGGED, write_flagged
from tokenkiln.steps.translate.operations import SAMPLES
from tokenkiln.steps.translate.step import Translate
from tokenkiln.tasks.engine.flow import kiln_flow
from tokenkiln.tasks.engine.kiln import open_kiln
from tokenkiln.tasks.publish.assemble import publish
from tokenkiln.tasks.steps import read_sources
from tokenkiln.tasks.write_rows import write_rows
from tokenkiln.translation.settings import TranslationOptions

_WRITING = ("to_hf", "index", "to_jsonl", "to_parquet")
STAGES = ("load", "extract", "cut", "convert", "translate", *_WRITING, "publish")


class _LastStep(Translate):
    is_last = True


class TranslateRecipe(TranslationOptions, RowRecipe):
    """A data set in another language, with its other columns and its layout intact."""

    formats: list[RowFormat] = Field(
        ["hf"], min_length=1, title="Formats", description="What to write: hf, jsonl, parquet."
    )

    def cleaning_steps(self) -> Iterator[tuple[str, Step]]:
        yield from super().cleaning_steps()
        options = {key: getattr(self, key) for key in TranslationOptions.model_fields}
        yield "translate", _LastStep.model_construct(**options)


@kiln_flow("translate")
def translate(recipe: TranslateRecipe, run: RunOptions | None = None) -> Summary:
    """Translate a data set, with a sub-flow for each device."""
    with open_kiln(recipe, run, STAGES) as kiln, kiln.workspace.scratch() as scratch:
        corpus = read_sources(kiln, recipe)
        # No later step can have removed what these quote, so only this flow publishes them.
        restored = [
            next(layer for layer in reversed(piece.layers) if layer.step == "translate")
            for piece in corpus.pieces
        ]
        flagged = write_flagged(scratch, restored, recipe.public_paths, recipe.flagged == "drop")
        samples = chain.from_iterable(layer.entry.facts["samples"] for layer in restored)
        kiln.account.remarks += [f"`{FLAGGED}` lists them."] if flagged.size else []
        rows = write_rows(kiln, recipe, corpus, "translate")
        facts = rows.facts | {"samples": list(islice(samples, SAMPLES))}
        return publish(
            kiln, recipe, corpus, replace(rows, files=rows.files | {FLAGGED: flagged}, facts=facts)
        )
