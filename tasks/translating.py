"""The steps of the translate flow before and after the devices' work."""

from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import orjson

from tokenkiln.errors import RecipeError
from tokenkiln.formats.dataset_dict import index_of
from tokenkiln.output.publishing import check_before_run
from tokenkiln.sources.corpus import Corpus, Piece
from tokenkiln.sources.shards import Shard
from tokenkiln.store.files import FileRef, hash_file
from tokenkiln.store.workspace import Entry
from tokenkiln.summary import Summary
from tokenkiln.tasks.encoding import build_each
from tokenkiln.tasks.kiln import Kiln
from tokenkiln.tasks.publishing import Product, publish
from tokenkiln.translation.card import facts_of, remarks_on
from tokenkiln.translation.chunks import INDEXES, TEXTS, TRANSLATED, chunks_of, cut, extract
from tokenkiln.translation.columns import choose_columns
from tokenkiln.translation.devices import Device, find_devices
from tokenkiln.translation.recipe import TranslateRecipe
from tokenkiln.translation.rows import Original, TranslatedRows
from tokenkiln.translation.setup import Setup, require_engines, resolve
from tokenkiln.translation.writing import common_schema, to_hf, to_jsonl, to_parquet

_CHUNK_BYTES = {"cpu": 64 * 2**10, "cuda": 256 * 2**10}
_FLAGGED = "flagged.jsonl"
_SAMPLES = 5


@dataclass(frozen=True)
class Texts:
    originals: list[Original]
    files: list[FileRef]
    schema: str


def prepare_model(kiln: Kiln, recipe: TranslateRecipe) -> tuple[Setup, list[Device]]:
    """Finds the model, and checks the devices and the languages. On a cluster, no devices."""
    require_engines()
    if Path(recipe.model).exists():
        check_before_run(Path(recipe.output), [Path(recipe.model)])
    if kiln.cluster:
        devices, kind = [], "cuda" if kiln.cluster.gpus and "cpu" not in recipe.devices else "cpu"
    else:
        devices = find_devices(recipe.devices, recipe.engine)
        kind = devices[0].kind
    label = Path(recipe.model).name
    return kiln.call("find model", label, resolve, recipe.translator, kind, kiln.workspace), devices


def extract_texts(kiln: Kiln, recipe: TranslateRecipe, corpus: Corpus) -> Texts:
    def columns(piece: Piece) -> list[str]:
        field = piece.source.field
        return choose_columns(piece.columns, [field] if field else recipe.columns, piece.file)

    pieces, originals = corpus.pieces, []
    entries = build_each(kiln, pieces, lambda p: extract(p.shard, columns(p), recipe.replace))
    for piece, entry in zip(pieces, entries, strict=True):
        kiln.account.add(entry, piece.file, piece.shard)
        originals.append(Original(piece.shard, columns(piece), entry.file(INDEXES)))
    kiln.account.check(recipe.max_bad_fraction)
    names = list(dict.fromkeys(name for each in originals for name in each.columns))
    if textless := sum(entry.facts["rows_without_text"] for entry in entries):
        problem = f"no text to translate in {', '.join(names)}"
        if textless == kiln.account.counts.kept:
            raise RecipeError(f"There is {problem}. Set `columns`.")
        kiln.account.warnings.append(f"{textless:,} row(s) have {problem}, and stay as they are.")
    kiln.account.details["translation"] = {"columns": names}
    # Now, so that columns that fit no table cost no translating.
    shards, shapes = [piece.shard for piece in pieces], [entry.facts["shape"] for entry in entries]
    schema = common_schema(shards, shapes) if set(recipe.formats) != {"jsonl"} else ""
    return Texts(originals, [entry.file(TEXTS) for entry in entries], schema)


def cut_chunks(kiln: Kiln, recipe: TranslateRecipe, texts: Texts, setup: Setup) -> list[Shard]:
    size = recipe.chunk_bytes or _CHUNK_BYTES[setup.device_kind]
    return chunks_of(kiln.build(cut(texts.files, size).about("chunks")))


def publish_translation(
    kiln: Kiln,
    recipe: TranslateRecipe,
    corpus: Corpus,
    texts: Texts,
    translated: list[Entry],
    setup: Setup,
) -> Summary:
    drop = recipe.flagged == "drop"
    flagged = _count_flags(kiln, recipe, translated, setup)
    rows = TranslatedRows(texts.originals, [entry.file(TRANSLATED) for entry in translated], drop)
    files = _write_formats(kiln, recipe, rows, texts.schema)
    samples = chain.from_iterable(entry.facts["samples"] for entry in translated)
    facts = {"translation": facts_of(setup), "samples": list(islice(samples, _SAMPLES))}
    splits = {"train": {"records": kiln.account.counts.kept}}
    remarks = remarks_on(setup, flagged, were_dropped=drop)
    with kiln.workspace.scratch() as scratch:
        with (scratch / _FLAGGED).open("wb") as file:
            listed = rows.flagged([piece.file for piece in corpus.pieces]) if flagged else ()
            file.writelines(orjson.dumps(row) + b"\n" for row in listed)
        files[_FLAGGED] = hash_file(scratch / _FLAGGED)
        return publish(kiln, recipe, corpus, Product("translate", files, splits, facts, remarks))


def _count_flags(kiln: Kiln, recipe: TranslateRecipe, translated: list[Entry], setup: Setup) -> int:
    account = kiln.account
    account.details["translation"] |= {"engine": setup.engine, "precision": setup.precision}
    for entry in translated:
        account.note(entry)
    flagged: int = account.details["translation"]["flagged_rows"]
    if recipe.flagged == "drop":
        account.drop({"flagged": flagged})
        account.check(recipe.max_bad_fraction)
    elif flagged:
        account.warnings.append(
            f"{flagged:,} row(s) keep a sentence that the model failed to translate. "
            f"{_FLAGGED} lists them; `flagged: drop` leaves them out."
        )
    return flagged


def _write_formats(
    kiln: Kiln, recipe: TranslateRecipe, rows: TranslatedRows, schema: str
) -> dict[str, FileRef]:
    jobs = {
        "hf": to_hf(rows, schema, kiln.account.counts.kept),
        "jsonl": to_jsonl(rows),
        "parquet": to_parquet(rows, schema),
    }
    files: dict[str, FileRef] = {}
    for name in dict.fromkeys(recipe.formats):
        entry = kiln.build(jobs[name].about("train"))
        files |= entry.files()
        if name == "hf":
            files |= kiln.build(index_of([entry])).files()
    return files
