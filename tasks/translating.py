"""The steps of the translate flow before and after the devices' work."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import orjson

from tokenkiln.base.errors import RecipeError
from tokenkiln.base.summary import Summary
from tokenkiln.models.devices import Placement
from tokenkiln.models.endpoint import REQUESTS
from tokenkiln.output.swapping import check_before_run
from tokenkiln.recipes.translate_flow import TranslateRecipe
from tokenkiln.records.shards import Shard
from tokenkiln.sources.corpus import Corpus, Piece
from tokenkiln.steps.forms import columns_of
from tokenkiln.store.files import FileRef, hash_file
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Entry
from tokenkiln.tasks.applying import StepRun, build_layers, finder_of
from tokenkiln.tasks.engine.kiln import Kiln
from tokenkiln.tasks.publishing import Product, publish
from tokenkiln.tasks.run_lanes import RunLanes
from tokenkiln.tasks.writing import scan_rows, write_rows
from tokenkiln.translation.choosing import choose_columns
from tokenkiln.translation.chunks import (
    TEXTS,
    chunks_of,
    cut,
    extract,
    first_requests,
    translate_chunk,
)
from tokenkiln.translation.prompting import LlmSetup, resolve_llm
from tokenkiln.translation.provenance import facts_of, remarks_on
from tokenkiln.translation.restoring import Restore, chunks_by_view
from tokenkiln.translation.setup import Setup, require_engines, resolve

_CHUNK_BYTES = {"cpu": 64 * 2**10, "cuda": 256 * 2**10, "endpoint": 256 * 2**10}
_FLAGGED = "flagged.jsonl"
_SAMPLES = 5
AnySetup = Setup | LlmSetup


def prepare_model(kiln: Kiln, recipe: TranslateRecipe) -> tuple[AnySetup, Placement]:
    """Finds the model, and checks the devices and the languages."""
    if recipe.endpoint:
        served = partial(RunLanes(kiln).served, asker="translate")
        return resolve_llm(recipe.translator, served), Placement("endpoint")
    require_engines()
    if Path(recipe.model).exists():
        check_before_run(Path(recipe.output), [Path(recipe.model)])
    place = RunLanes(kiln).place(recipe.devices, needs_torch=recipe.engine != "ctranslate2")
    arguments = (recipe.translator, place.kind, kiln.workspace)
    return kiln.call("find model", Path(recipe.model).name, resolve, *arguments), place


def extract_texts(kiln: Kiln, recipe: TranslateRecipe, corpus: Corpus) -> list[FileRef]:
    def job(piece: Piece) -> Job:
        columns = _columns(recipe, piece)
        return extract(piece.view.only(columns), columns)

    scan_rows(kiln, recipe, corpus)
    entries = [layer.entry for layer in build_layers(kiln, corpus, job)]
    kiln.account.check(recipe.max_bad_fraction)
    names = list(dict.fromkeys(name for own in corpus.pieces for name in _columns(recipe, own)))
    if textless := sum(entry.facts["rows_without_text"] for entry in entries):
        problem = f"no text to translate in {', '.join(names)}"
        if textless == kiln.account.counts.kept:
            raise RecipeError(f"There is {problem}. Set `columns`.")
        kiln.account.warnings.append(f"{textless:,} row(s) have {problem}, and stay as they are.")
    kiln.account.details["translation"] = {"columns": names}
    _name_untranslated(kiln, recipe, corpus, entries)
    return [entry.file(TEXTS) for entry in entries]


def _name_untranslated(
    kiln: Kiln, recipe: TranslateRecipe, corpus: Corpus, extracted: list[Entry]
) -> None:
    found = [name for entry in extracted for name in entry.facts["other_prose"]]
    for piece in corpus.pieces:
        added = (o.column for o in piece.view.overlays if o.is_text and not o.is_measure)
        found += [name for name in added if name not in _columns(recipe, piece)]
    if names := [name for name in dict.fromkeys(found) if _is_written(recipe, name)]:
        kiln.account.details["translation"]["untranslated_columns"] = names
        kiln.account.warnings.append(
            f"Text in {', '.join(names)} was not translated. To translate it, add it to `columns`."
        )


def _is_written(recipe: TranslateRecipe, column: str) -> bool:
    kept = recipe.keep_columns
    return kept == "all" or column.partition(".")[0] in {name.partition(".")[0] for name in kept}


def cut_chunks(
    kiln: Kiln, recipe: TranslateRecipe, texts: list[FileRef], place: Placement
) -> list[Shard]:
    size = recipe.chunk_bytes or _CHUNK_BYTES[place.kind]
    return chunks_of(kiln.build(cut(texts, size).about("chunks")))


def translate_chunks(
    kiln: Kiln, chunks: list[Shard], setup: AnySetup, place: Placement
) -> list[Entry]:
    """A model is converted only if a chunk is missing."""
    if isinstance(setup, LlmSetup):
        return _ask_llm(kiln, chunks, setup)
    jobs = _each(translate_chunk, chunks, setup)
    if (conversion := setup.conversion) and not all(map(kiln.workspace.lookup, jobs)):
        jobs = _each(translate_chunk, chunks, replace(setup, converted=kiln.build(conversion)))
    return RunLanes(kiln).build_all(jobs, place)


def _ask_llm(kiln: Kiln, chunks: list[Shard], setup: LlmSetup) -> list[Entry]:
    """All first attempts at once. Each chunk's task finds them stored, and asks for retries."""
    listed = kiln.build_all(_each(first_requests, chunks, setup))
    RunLanes(kiln).answer([entry.file(REQUESTS) for entry in listed], setup.server, "translate")
    server, answers = RunLanes(kiln).served(setup.server, "translate")  # it may have come up since
    setup = replace(setup, server=server, answers=answers)
    share = max(1, setup.server.concurrency // min(kiln.pool.size, len(chunks)))
    setup = replace(setup, server=replace(setup.server, concurrency=share))
    return RunLanes(kiln).build_beside_answers(_each(translate_chunk, chunks, setup))


def _each(stage: Callable[..., Job], chunks: list[Shard], setup: AnySetup) -> list[Job]:
    return [stage(own, setup).about(f"chunk {at}", own.size) for at, own in enumerate(chunks)]


def publish_translation(
    kiln: Kiln, recipe: TranslateRecipe, corpus: Corpus, translated: list[Entry], setup: AnySetup
) -> Summary:
    drop, originals = recipe.flagged == "drop", corpus.pieces
    flagged = _count_flags(kiln, recipe, translated, setup)
    places = chunks_by_view([piece.view for piece in originals], translated)
    restores = [
        Restore(_columns(recipe, piece), chunks, skipped, drop)
        for piece, (chunks, skipped) in zip(originals, places, strict=True)
    ]
    corpus.pieces = StepRun(kiln, recipe).layer(originals, [("", restores)], finder_of)
    files = write_rows(kiln, recipe, corpus)
    samples = chain.from_iterable(entry.facts["samples"] for entry in translated)
    facts = {"translation": facts_of(setup), "samples": list(islice(samples, _SAMPLES))}
    splits = {"train": {"records": kiln.account.counts.kept}}
    remarks = remarks_on(setup, flagged, were_dropped=drop)
    with kiln.workspace.scratch() as scratch:
        with (scratch / _FLAGGED).open("wb") as file:
            listed = _flagged_rows(recipe, originals, restores) if flagged else ()
            file.writelines(orjson.dumps(row) + b"\n" for row in listed)
        files[_FLAGGED] = hash_file(scratch / _FLAGGED)
        return publish(kiln, recipe, corpus, Product("translate", files, splits, facts, remarks))


def _columns(recipe: TranslateRecipe, piece: Piece) -> list[str]:
    chosen = [piece.source.field] if piece.source.field else recipe.columns
    found = choose_columns(columns_of(piece.view), chosen, piece.view.file, piece.source.fields)
    return [name for name in found if _is_written(recipe, name)]


def _count_flags(
    kiln: Kiln, recipe: TranslateRecipe, translated: list[Entry], setup: AnySetup
) -> int:
    account = kiln.account
    facts = facts_of(setup)
    account.details["translation"] |= {k: facts[k] for k in ("engine", "precision") if k in facts}
    for entry in translated:
        account.note(entry)
    flagged: int = account.details["translation"]["flagged_rows"]
    if flagged and recipe.flagged == "keep":
        account.warnings.append(
            f"{flagged:,} row(s) keep a sentence that the model failed to translate. "
            f"{_FLAGGED} lists them; `flagged: drop` leaves them out."
        )
    elif flagged:
        account.warnings.append(
            f"{flagged:,} row(s) were dropped for a sentence that the model failed to translate. "
            f"{_FLAGGED} lists them; `flagged: keep` keeps them."
        )
    return flagged


def _flagged_rows(
    recipe: TranslateRecipe, pieces: list[Piece], restores: list[Restore]
) -> Iterator[dict[str, Any]]:
    """Each flagged row's place in its source, and only if it is kept, its row and its sentences."""
    numbers, public = count(), cache(recipe.public_paths.of_file)
    for piece, restore in zip(pieces, restores, strict=True):
        indexes, drop = piece.view.indexes().tolist(), restore.drop_flagged
        for index, (_, flags), number in zip(
            indexes, restore.lines(len(indexes)), numbers, strict=False
        ):
            if flags:
                place = piece.view.shard.position(index)
                yield {
                    "file": public(place.file),
                    "line": place.line,
                    "row": None if drop else number,
                    "flags": [{"reason": f["reason"]} for f in flags] if drop else flags,
                }
