"""Writing encoded records in each of the formats."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace

from tokenkiln.formats.export import FORMATS, Export
from tokenkiln.report.survey import MEASURED_RECORDS, survey
from tokenkiln.sources.corpus import Corpus
from tokenkiln.store.stages import Job
from tokenkiln.tasks.engine.intermediates import Transients
from tokenkiln.tasks.engine.kiln import Kiln
from tokenkiln.tasks.publish.assemble import Product
from tokenkiln.tasks.shuffle import Shuffle
from tokenkiln.tasks.write_index import index_tokens


def write_formats(
    kiln: Kiln, corpus: Corpus, shuffle: Shuffle, export: Export, formats: Sequence[str]
) -> Product:
    if shuffle.has_phases:
        export = replace(export, drawn_from=shuffle.shards)
    files = dict(export.tokenizer.files)
    with ThreadPoolExecutor(2) as aside:  # writing one file leaves the other workers idle
        surveyed = aside.submit(copy_context().run, kiln.build, _survey_of(export))
        indexed = aside.submit(copy_context().run, index_tokens, kiln, corpus, shuffle, export)
        for name in dict.fromkeys(formats):
            written = Transients(kiln)
            for entry in FORMATS[name]().write(export, written.build_all):
                files |= entry.files()
                kiln.account.note(entry)
            kiln.written += written.jobs
    kiln.account.survey = surveyed.result().facts
    index, facts = indexed.result()
    splits = {
        name: {"records": len(span), "tokens": export.tokens(name)}
        for name, span in export.splits.items()
    }
    tokenizer = {"name": export.tokenizer.name, **export.tokenizer.facts}
    return Product(export.kind, files | index, splits, {"tokenizer": tokenizer} | facts)


def _survey_of(export: Export) -> Job:
    name, first = next(iter(export.splits.items()))
    facts, sample = export.tokenizer.facts, first.records(0, MEASURED_RECORDS)
    # GPT-2 and its kin name their end token as the unknown one, and never need the latter.
    is_shared = facts["unk_token_id"] in (facts["eos_token_id"], facts["bos_token_id"])
    unknown = None if is_shared else facts["unk_token_id"]
    specials = sorted(facts["special_tokens"].values())
    return survey(sample, export.tokenizer.encoder, unknown, specials).about(name)
