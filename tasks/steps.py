"""Applying steps to a corpus."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from tokenkiln.base.errors import DataError, RecipeError, suggestion
from tokenkiln.base.summary import StepCounts
from tokenkiln.recipes.common import Recipe
from tokenkiln.records.account import Account
from tokenkiln.records.layers import Layer
from tokenkiln.records.ledger import rejections
from tokenkiln.records.views import GROUP
from tokenkiln.sources.corpus import Corpus, Piece
from tokenkiln.sources.place import Place
from tokenkiln.steps.chain import Operations, Requiring
from tokenkiln.steps.references import Reference
from tokenkiln.steps.step import CorpusOperation, Operation, Step
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Entry
from tokenkiln.tasks.engine.kiln import Kiln
from tokenkiln.tasks.lanes.run import RunLanes
from tokenkiln.tasks.reading_summary import note_readers
from tokenkiln.tasks.sources.load import load_references, load_sources

Result = TypeVar("Result")
_READERS_OWN_COLUMNS = ("title", "url")


class MissingColumn(RecipeError):
    """No row has a column that the recipe names."""


@dataclass(frozen=True)
class Prepared:
    """A step that is ready to run, and its key in the recipe."""

    key: str
    title: str
    operations: Sequence[Operation | CorpusOperation]


@dataclass(frozen=True)
class StepRun:
    """The `Run` that steps are given."""

    kiln: Kiln
    recipe: Recipe

    @property
    def account(self) -> Account:
        return self.kiln.account

    @property
    def written_columns(self) -> tuple[str, ...] | None:
        return self.recipe.carried_columns(_READERS_OWN_COLUMNS)

    @property
    def lanes(self) -> RunLanes:
        return RunLanes(self.kiln)

    def build(self, job: Job) -> Entry:
        return self.kiln.build(job)

    def build_all(self, jobs: Iterable[Job]) -> list[Entry]:
        return self.kiln.build_all(jobs)

    def call(self, name: str, label: str, function: Callable[..., Result], *args: Any) -> Result:
        return self.kiln.call(name, label, function, *args)

    def references(
        self, sources: Sequence[Place], *, held_out: bool = False
    ) -> dict[str, list[Reference]]:
        files: dict[str, list[Reference]] = {}
        for piece in load_references(self.kiln, self.recipe, sources, held_out=held_out):
            reference = Reference(piece.view.shard, piece.source.field, piece.view.file)
            files.setdefault(piece.view.file, []).append(reference)
        return files

    def survey(
        self, sources: Sequence[Place], operations: Sequence[Operation]
    ) -> list[list[Layer]]:
        keyed = [("against", operation) for operation in operations]
        chains = [
            Operations(piece.view, keyed, piece.chat, None, piece.label, piece.size)
            for piece in load_references(self.kiln, self.recipe, sources)
        ]
        written = [layers for [layers] in self.kiln.follow_all(chains)]
        for layer in (layer for layers in written for layer in layers):
            for index, problem in rejections(layer.entry):  # it could hide a copy
                raise DataError(
                    f"{layer.before.place(index)}: {problem}. Mend this row of `against`."
                )
        found = [[layers[back] for layers in written] for back in range(-len(operations), 0)]
        _check_columns("against", found[0])
        return found

    def prepare(self, steps: Iterable[tuple[str, Step]]) -> list[Prepared]:
        return [Prepared(key, step.title, step.operations(self)) for key, step in steps]

    def apply(self, corpus: Corpus, steps: Sequence[Prepared], source: int | None = None) -> None:
        """To every piece, or to one source's. Operations share a task until one needs them all."""
        chosen = [
            at for at, piece in enumerate(corpus.pieces) if source in (None, piece.source_index)
        ]
        pieces = [corpus.pieces[at] for at in chosen]
        pending: list[tuple[str, Sequence[Operation]]] = []
        for step in steps:
            for operation in step.operations:
                if isinstance(operation, CorpusOperation):
                    pending.append((step.key, [operation.survey] * len(pieces)))
                    pieces = self.layer(pieces, pending)
                    surveyed = [piece.layers[-1] for piece in pieces]
                    pending = [(step.key, operation.decide(self, surveyed))]
                else:
                    pending.append((step.key, [operation] * len(pieces)))
        pieces = self.layer(pieces, pending) if pending else pieces
        if chosen:  # a source's pieces lie together
            corpus.pieces[chosen[0] : chosen[-1] + 1] = pieces
        self.account.steps += [_counts(step, pieces) for step in steps]

    def layer(
        self,
        pieces: Sequence[Piece],
        operations: Sequence[tuple[str, Sequence[Operation]]],
    ) -> list[Piece]:
        """One task for each piece. Each of `operations` is a step's key, and one for each piece."""
        chains = [
            Operations(
                piece.view,
                [(key, each[at]) for key, each in operations],
                piece.chat,
                piece.split_by,
                piece.label,
                piece.size,
                ", ".join(dict.fromkeys(each[at].name for _, each in operations)) or "scan",
            )
            for at, piece in enumerate(pieces)
        ]
        written, layered = [], []
        for piece, parts in zip(pieces, self.kiln.follow_all(chains), strict=True):
            for layers in parts:
                for layer in layers:
                    self.account.add(layer, piece.source_index)
                    piece = piece.under(layer)
                layered.append(piece)
                piece = replace(piece, layers=())
            written += parts
        for back, (key, each) in enumerate(operations if pieces else (), -len(operations)):
            of_operation = [layers[back] for layers in written if len(layers) >= -back]
            _check_columns(key, of_operation)
            each[0].conclude(self.account, of_operation)
        return layered


def read_sources(kiln: Kiln, recipe: Recipe) -> Corpus:
    """The recipe's rows, after each source's steps and the recipe's."""
    clean = prepare_cleaning(kiln, recipe)
    return clean(load_sources(kiln, recipe))


def prepare_cleaning(kiln: Kiln, recipe: Recipe) -> Callable[[Corpus], Corpus]:
    """A mistake in any step fails here, before a source is fetched."""
    run = StepRun(kiln, recipe)
    by_source = [
        run.prepare((f"sources.{index}.steps.{at}", step) for at, step in enumerate(source.steps))
        for index, source in enumerate(recipe.all_sources)
    ]
    shared = run.prepare(recipe.cleaning_steps())

    def clean(corpus: Corpus) -> Corpus:
        kiln.corpus = corpus
        for index, steps in enumerate(by_source):
            if steps:
                run.apply(corpus, steps, index)
        run.apply(corpus, shared)
        for key in ("keep_columns", "split_by"):
            named = getattr(recipe, key, None) or []
            if named != "all" or key == "split_by":
                _require(run, corpus, key, [named] if isinstance(named, str) else named)
        note_readers(kiln.account, corpus)
        return corpus

    return clean


def _require(run: StepRun, corpus: Corpus, key: str, columns: Sequence[str]) -> None:
    """It takes a pass only if a column is in no file's first rows, and in no layer."""
    views = [piece.view for piece in corpus.pieces]
    known = {
        name for view in views for name in (*view.surveyed, *(o.column for o in view.overlays))
    }
    if unseen := tuple(name for name in columns if name not in known):
        checks = [Requiring(unseen)] * len(views)
        corpus.pieces = run.layer(corpus.pieces, [(key, checks)])


def build_layers(kiln: Kiln, corpus: Corpus, job_for: Callable[[Piece], Job]) -> list[Layer]:
    """Run a flow's own stage on every piece, and take in the verdicts of its ledger."""
    entries = build_each(kiln, corpus.pieces, job_for)
    layers = [
        Layer.over(piece.view, entry) for piece, entry in zip(corpus.pieces, entries, strict=True)
    ]
    for at, (piece, layer) in enumerate(zip(corpus.pieces, layers, strict=True)):
        kiln.account.add(layer, piece.source_index)
        corpus.pieces[at] = piece.under(layer)
    return layers


def build_each(kiln: Kiln, pieces: Sequence[Piece], job_for: Callable[[Piece], Job]) -> list[Entry]:
    return kiln.build_all(job_for(piece).about(piece.label, piece.size) for piece in pieces)


def _check_columns(key: str, layers: Sequence[Layer]) -> None:
    """What `Batch.require` found. Measures are left out of most views, but could be meant."""
    filled = [layer for layer in layers if layer.before.count]
    lacking = [layer.entry.facts.get("lacks", []) for layer in filled]
    for column in lacking[0] if lacking else ():
        if all(column in names for names in lacking):
            known = {name for layer in filled for name in layer.entry.facts["has"]}
            known |= {o.column for layer in filled for o in layer.before.overlays} - {GROUP}
            raise MissingColumn(
                f"{key}: no row has the column '{column}'. {suggestion(column, known)}"
            )


def _counts(step: Prepared, pieces: Sequence[Piece]) -> StepCounts:
    counts = StepCounts(name=step.title, key=step.key)
    for piece in pieces:
        if layers := [layer for layer in piece.layers if layer.step == step.key]:
            gone = sum(sum(layer.dropped.values()) - layer.added for layer in layers)
            counts.count({}, read=(layers[-1].after.count or 0) + gone)
        for layer in layers:
            counts.count(layer.dropped, layer.added)
            counts.changed += layer.changed
    return counts
