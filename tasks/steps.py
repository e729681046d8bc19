"""Applying steps to a corpus."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

from tokenkiln.base.errors import DataError, RecipeError, suggestion
from tokenkiln.base.summary import StepCounts
from tokenkiln.recipes.common import Recipe
from tokenkiln.recipes.token_flows import TokenRecipe
from tokenkiln.records.account import Account
from tokenkiln.records.layers import Layer
from tokenkiln.records.ledger import rejections
from tokenkiln.records.paths import outer
from tokenkiln.records.views import GROUP
from tokenkiln.sources.corpus import Corpus, Piece
from tokenkiln.sources.place import Place
from tokenkiln.steps.chain import Operations, Requiring
from tokenkiln.steps.references import Reference
from tokenkiln.steps.step import CorpusOperation, Encoded, Operation, Step
from tokenkiln.steps.token_counts import AsEncoded
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Entry
from tokenkiln.tasks.engine.kiln import Kiln
from tokenkiln.tasks.lanes.run import RunLanes
from tokenkiln.tasks.reading_summary import note_readers
from tokenkiln.tasks.sources.load import load_references, load_sources
from tokenkiln.tasks.tokenizer import load_named_tokenizer
from tokenkiln.tokenizers.encoder import Encoder
from tokenkiln.tokenizers.spec import TokenizerSpec

Result = TypeVar("Result")
_READERS_OWN_COLUMNS = ("title", "url")


class MissingColumn(RecipeError):
    """No row has a column that the recipe names."""


class Encoding(Protocol):
    """How a flow makes tokens of its rows."""

    def for_steps(self, kiln: Kiln, pieces: Sequence[Piece], *, to_measure: bool) -> list[Encoded]:
        """By the jobs that the flow builds after its steps, so that it then finds them cached."""


@dataclass(frozen=True)
class Prepared:
    """A step that is ready to run, and its key in the recipe."""

    key: str
    title: str
    operations: Sequence[Operation | CorpusOperation]
    is_final: bool
    """Whether no later step may change a row."""
    fills_quota: bool


@dataclass(frozen=True)
class StepRun:
    """The `Run` that steps are given."""

    kiln: Kiln
    recipe: Recipe
    encoding: Encoding | None = None
    step: Prepared | None = None
    """The one that is deciding."""
    pieces: Sequence[Piece] = ()
    """What it decides on."""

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

    def also_survey(self, operation: Operation) -> list[Layer]:
        assert self.step
        surveyed = self.layer(self.pieces, [(self.step.key, [operation] * len(self.pieces))])
        return [piece.layers[-1] for piece in surveyed]

    def encoder(self, tokenizer: TokenizerSpec | None) -> Encoder | None:
        spec = tokenizer or (
            self.recipe.tokenizer if isinstance(self.recipe, TokenRecipe) else None
        )
        return load_named_tokenizer(self.kiln, spec, self.recipe.output).encoder if spec else None

    @property
    def can_encode(self) -> bool:
        return self.encoding is not None

    def encode(self, *, to_measure: bool) -> list[Encoded]:
        assert self.encoding
        pieces = [
            # A later step may add that column, and until then every row would be bad.
            piece if outer(piece.split_by or "") in _known(piece) else replace(piece, split_by=None)
            for piece in self.pieces
        ]
        return self.encoding.for_steps(self.kiln, pieces, to_measure=to_measure)

    @property
    def is_final(self) -> bool:
        return bool(self.step and self.step.is_final)

    def prepare(
        self, steps: Sequence[tuple[str, Step]], later: Sequence[tuple[str, Step]] = ()
    ) -> list[Prepared]:
        prepared = []
        for at, (key, step) in enumerate(steps):
            is_final = not any(each.may_change_rows for _, each in (*steps[at + 1 :], *later))
            operations = step.operations(self)
            if step.fills_quota and is_final and self.encoding:
                operations = [AsEncoded(()), *operations]
            prepared.append(Prepared(key, step.title, operations, is_final, step.fills_quota))
        return prepared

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
                    if operation.survey:
                        pending.append((step.key, [operation.survey] * len(pieces)))
                    pieces = self.layer(pieces, pending)
                    surveyed = [piece.layers[-1] for piece in pieces]
                    run = replace(self, step=step, pieces=pieces)
                    pending = [(step.key, operation.decide(run, surveyed))]
                else:
                    pending.append((step.key, [operation] * len(pieces)))
        pieces = self.layer(pieces, pending) if pending else pieces
        if chosen:  # a source's pieces lie together
            corpus.pieces[chosen[0] : chosen[-1] + 1] = pieces
        self.account.steps += (counts := [_counts(step, pieces) for step in steps])
        self.account.warnings += _spoilt_quotas(steps, counts)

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


def read_sources(kiln: Kiln, recipe: Recipe, encoding: Encoding | None = None) -> Corpus:
    """The recipe's rows, after each source's steps and the recipe's."""
    clean = prepare_cleaning(kiln, recipe, encoding)
    return clean(load_sources(kiln, recipe))


@dataclass(frozen=True)
class Cleaning:
    """A recipe's steps, ready to be applied to its sources."""

    run: StepRun
    by_source: Sequence[Sequence[Prepared]]
    shared: Sequence[Prepared]

    def __call__(self, corpus: Corpus) -> Corpus:
        run, kiln = self.run, self.run.kiln
        kiln.corpus = corpus
        for index, steps in enumerate(self.by_source):
            if steps:
                run.apply(corpus, steps, index)
        run.apply(corpus, self.shared)
        for key in ("keep_columns", "split_by"):
            named = getattr(run.recipe, key, None) or []
            if named != "all" or key == "split_by":
                _require(run, corpus, key, [named] if isinstance(named, str) else named)
        note_readers(kiln.account, corpus)
        return corpus

    @property
    def operations(self) -> list[Operation | CorpusOperation]:
        steps = (step for steps in (*self.by_source, self.shared) for step in steps)
        return [operation for step in steps for operation in step.operations]


def prepare_cleaning(kiln: Kiln, recipe: Recipe, encoding: Encoding | None = None) -> Cleaning:
    """A mistake in any step fails here, before a source is fetched."""
    run, for_all = StepRun(kiln, recipe, encoding), list(recipe.cleaning_steps())
    by_source = [
        run.prepare(
            [(f"sources.{index}.steps.{at}", s) for at, s in enumerate(source.steps)], for_all
        )
        for index, source in enumerate(recipe.all_sources)
    ]
    return Cleaning(run, by_source, run.prepare(for_all))


def _require(run: StepRun, corpus: Corpus, key: str, columns: Sequence[str]) -> None:
    """It takes a pass only if a column is in no file's first rows, and in no layer."""
    known = {name for piece in corpus.pieces for name in _known(piece)}
    if unseen := tuple(name for name in columns if name not in known):
        checks = [Requiring(unseen)] * len(corpus.pieces)
        corpus.pieces = run.layer(corpus.pieces, [(key, checks)])


def _known(piece: Piece) -> set[str]:
    """The columns in its file's first rows, and in its layers."""
    return {*piece.view.surveyed, *(overlay.column for overlay in piece.view.overlays)}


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


def _spoilt_quotas(steps: Sequence[Prepared], counts: Sequence[StepCounts]) -> list[str]:
    """Keys such as `dedup` run after `steps`, which is easy to miss."""
    last = max((at for at, step in enumerate(steps) if step.fills_quota), default=len(steps))
    return [
        f"{steps[last].key} ({steps[last].title}) chose {counts[last].rows_out:,} rows, and "
        f"`{later.key}` then dropped {sum(later.dropped.values()):,}. To keep the number, make "
        "that a step, and put it first."
        for later in counts[last + 1 :]
        if later.dropped and not later.key.startswith(("steps.", "sources."))
    ]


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
