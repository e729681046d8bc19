"""The step `translate`: its model, and the work that it gives to the lanes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from tokenkiln.models.devices import Placement
from tokenkiln.models.endpoint import REQUESTS
from tokenkiln.records.account import Account
from tokenkiln.records.layers import Layer
from tokenkiln.records.paths import outer
from tokenkiln.records.shards import Shard
from tokenkiln.steps.step import CorpusOperation, Operation, Run, Step
from tokenkiln.steps.translate.operations import Extract, Restore
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Entry
from tokenkiln.translation.chunks import (
    TEXTS,
    chunks_by_view,
    chunks_of,
    cut,
    first_requests,
    translate_chunk,
)
from tokenkiln.translation.llm import LlmSetup, resolve_llm
from tokenkiln.translation.provenance import facts_of, remarks_on
from tokenkiln.translation.settings import TranslationOptions
from tokenkiln.translation.setup import Setup, require_engines, resolve

_CHUNK_BYTES = {"cpu": 64 * 2**10, "cuda": 256 * 2**10, "endpoint": 256 * 2**10}


class Translate(Step, TranslationOptions):
    """Translate each document or conversation, and leave its layout, code and maths alone."""

    name = "translate"
    short = "target_language"
    is_last: ClassVar[bool] = False
    """If so, nothing reads a column that isn't written."""

    def operations(self, run: Run) -> Sequence[CorpusOperation]:
        setup: Setup | LlmSetup
        if self.endpoint:
            served = partial(run.lanes.served, asker=self.name)
            setup, place = resolve_llm(self, served), Placement("endpoint")
        else:
            require_engines()
            place = run.lanes.place(self.devices, needs_torch=self.engine != "ctranslate2")
            options = TranslationOptions(**dict(self))
            arguments = (options, place.kind, run.lanes.workspace)
            setup = run.call("find model", Path(self.model).name, resolve, *arguments)
        columns, written = tuple(dict.fromkeys(self.columns or ())) or None, run.written_columns
        among = tuple(map(outer, written)) if self.is_last and written is not None else None
        extract = Extract(columns, among, self.is_last, written)
        size = self.chunk_bytes or _CHUNK_BYTES[place.kind]
        return [Translating(extract, setup, place, size, self.flagged == "drop")]

    def published(self) -> dict[str, Any]:
        languages = {
            "source_language": self.source_language,
            "target_language": self.target_language,
        }
        return super().published() | languages


@dataclass(frozen=True)
class Translating(CorpusOperation):
    extract: Extract
    setup: Setup | LlmSetup
    place: Placement
    chunk_bytes: int
    drop_flagged: bool

    @property
    def survey(self) -> Operation:
        return self.extract

    def decide(self, run: Run, surveyed: Sequence[Layer]) -> Sequence[Operation]:
        if not surveyed:
            return []
        texts, step = [layer.entry.file(TEXTS) for layer in surveyed], surveyed[0].step
        chunks = chunks_of(run.build(cut(texts, self.chunk_bytes).about("chunks")))
        translated = self._translated(run, chunks, step) if chunks else []
        self._report(run.account, translated, step)
        which = self.extract.columns, self.extract.among, self.extract.prefers_prompts
        return [
            Restore(*which, files, skipped, self.drop_flagged)
            for files, skipped in chunks_by_view([layer.after for layer in surveyed], translated)
        ]

    def _translated(self, run: Run, chunks: list[Shard], step: str) -> list[Entry]:
        def each(stage: Callable[..., Job], setup: Setup | LlmSetup) -> list[Job]:
            return [
                stage(chunk, setup).about(f"chunk {at}", chunk.size)
                for at, chunk in enumerate(chunks)
            ]

        setup, lanes = self.setup, run.lanes
        if isinstance(setup, Setup):  # a model is converted only if a chunk is missing
            jobs = each(translate_chunk, setup)
            if (conversion := setup.conversion) and not all(map(lanes.workspace.lookup, jobs)):
                jobs = each(translate_chunk, replace(setup, converted=run.build(conversion)))
            return lanes.build_all(jobs, self.place)
        # All first attempts at once. Each chunk's task finds them stored, and asks for retries.
        listed = run.build_all(each(first_requests, setup))
        lanes.answer([entry.file(REQUESTS) for entry in listed], setup.server, step)
        server, answers = lanes.served(setup.server, step)  # it may have come up since
        share = max(1, server.concurrency // min(lanes.workers, len(chunks)))
        setup = replace(setup, server=replace(server, concurrency=share), answers=answers)
        return lanes.build_beside_answers(each(translate_chunk, setup))

    def _report(self, account: Account, translated: list[Entry], step: str) -> None:
        facts = account.described["translation"] = facts_of(self.setup)
        account.details["translation"] |= {
            k: facts[k] for k in ("engine", "precision") if k in facts
        }
        for entry in translated:
            account.note(entry)
        flagged = sum(entry.facts["details"]["translation"]["flagged_rows"] for entry in translated)
        account.remarks += remarks_on(self.setup, flagged, were_dropped=self.drop_flagged)
        if flagged:
            fate, other = ("were dropped for", "keep` keeps them")
            if not self.drop_flagged:
                fate, other = ("keep", "drop` leaves them out")
            account.warnings.append(
                f"{step}: {flagged:,} row(s) {fate} a sentence that the model failed to translate. "
                f"`flagged: {other}."
            )
