"""A data set of prompts, conversations or preference pairs to the same in another language."""

from tokenkiln.flows.base import kiln_flow
from tokenkiln.recipes import RunOptions
from tokenkiln.summary import Summary
from tokenkiln.tasks.device_flows import translate_on_devices
from tokenkiln.tasks.kiln import open_kiln
from tokenkiln.tasks.sources import load_sources
from tokenkiln.tasks.translating import (
    cut_chunks,
    extract_texts,
    prepare_model,
    publish_translation,
)
from tokenkiln.translation.recipe import TranslateRecipe as TranslateRecipe

_WRITING = ("to_hf", "index", "to_jsonl", "to_parquet")
STAGES = ("load", "extract", "cut", "convert", "translate", *_WRITING, "publish")


@kiln_flow("translate")
def translate(recipe: TranslateRecipe, run: RunOptions | None = None) -> Summary:
    """Translate a data set, with a sub-flow for each device."""
    with open_kiln(recipe, run, STAGES) as kiln:
        setup, devices = prepare_model(kiln, recipe)
        corpus = load_sources(kiln, recipe)
        texts = extract_texts(kiln, recipe, corpus)
        chunks = cut_chunks(kiln, recipe, texts, setup)
        translated = translate_on_devices(kiln, chunks, setup, devices)
        return publish_translation(kiln, recipe, corpus, texts, translated, setup)
