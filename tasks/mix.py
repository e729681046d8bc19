"""Repeating and sampling records until each source, or value, has its share of every phase."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from tokenkiln.base.errors import DataError, RecipeError, suggestion
from tokenkiln.mixture.shares import Quota, UnsampledRows, copies_name, count_copies, cut_off
from tokenkiln.mixture.sizes import SHOWN, ValueRange, survey_sizes, weigh
from tokenkiln.mixture.values import VALUES, ValuedShard, column_values, hash_of, name_in
from tokenkiln.recipes.mixing import Mix, source_weights
from tokenkiln.recipes.token_flows import TokenRecipe
from tokenkiln.records.external_sort import Draw, EncodedShard
from tokenkiln.records.hashing import TRAIN
from tokenkiln.records.tables import Table
from tokenkiln.sources.corpus import Piece
from tokenkiln.sources.place import source_names
from tokenkiln.steps.dedup.pairs import part_count
from tokenkiln.store.files import FileRef
from tokenkiln.store.workspace import Entry
from tokenkiln.tasks.engine.kiln import Kiln
from tokenkiln.tasks.mix_report import MixReport, Share

_RUN_RECORDS = 2**20
_NO_VALUE = hash_of("")


class _Phase(NamedTuple):
    """Without `phases`, the split train is the only one."""

    number: int
    name: str
    tokens: int | None
    weights: Mapping[str, float] | None
    key: str
    """Where the recipe has the weights."""


class _Copies(NamedTuple):
    """What the phases so far have taken of a shard."""

    file: FileRef | None = None
    total: int = 0
    unused: int = 0


def draw_phases(
    kiln: Kiln,
    recipe: TokenRecipe,
    pieces: Sequence[Piece],
    shards: list[EncodedShard],
    counts: Sequence[Entry],
) -> dict[str, list[EncodedShard]]:
    """For each training split, the same shards, with how often their records appear in it."""
    mixer = _Mixer(kiln, recipe, pieces, shards, counts)
    report = MixReport(kiln.account, recipe)
    quotas = [(phase, mixer.quota(phase)) for phase in mixer.phases]
    mixer.warn_of_unweighted([quota for _, quota in quotas], report)
    cuts: Sequence[Entry | None] = [None] * len(mixer.ranges)
    copies, drawn = [_Copies()] * len(shards), {}
    for phase, quota in quotas:
        cuts = built = kiln.build_all(
            cut_off(values, quota, earlier).about(f"{phase.name} part {values.part}")
            for values, earlier in zip(mixer.ranges, cuts, strict=True)
        )
        tokens = sum(cut.facts["tokens"] for cut in built)
        report.add(phase.name, quota.tokens, tokens, mixer.shares(quota, built))
        before, copies = copies, mixer.copies(phase.name, built)
        drawn[phase.name] = list(map(_drawn, shards, before, copies))
    report.close()
    for piece, shard, (file, _, unused) in zip(pieces, shards, copies, strict=True):
        if file and unused:
            kiln.account.sources[piece.source_index].count({"not_sampled": unused})
            kiln.account.unsampled.append(UnsampledRows(piece.view, _bare(shard), file))
    return drawn


def _drawn(shard: EncodedShard, before: _Copies, after: _Copies) -> EncodedShard:
    assert after.file
    mean = -((before.total - after.total) // max(len(shard.table), 1))
    return replace(shard, repeat=1, draw=Draw(before.file, after.file, mean))


def _bare(shard: EncodedShard) -> EncodedShard:
    """So that a new format weighs nothing again."""
    return replace(shard, repeat=1, data=None)


class _Mixer:
    """The sizes of what the tokens are shared among. It holds only the largest and the named."""

    def __init__(
        self,
        kiln: Kiln,
        recipe: TokenRecipe,
        pieces: Sequence[Piece],
        shards: list[EncodedShard],
        counts: Sequence[Entry],
    ) -> None:
        self._kiln, self._recipe, self._counts = kiln, recipe, counts
        mix, self._sources = recipe.mix or Mix(), source_names(recipe.sources)
        self._column, self._exponent = mix.by, 1.0 if mix.exponent is None else mix.exponent
        self.phases = list(_phases(recipe, mix))
        self._values = _column_values(kiln, mix.by, pieces, shards) if mix.by else []
        values: list[FileRef | int] = [entry.file(VALUES) for entry in self._values]
        values = values or [piece.source_index for piece in pieces]
        self._groups = list(_in_runs(list(map(ValuedShard, map(_bare, shards), values))))
        runs = kiln.build_all(
            weigh(group, counts).about(f"run {number}") for number, group in enumerate(self._groups)
        )
        self._tokens: int = sum(run.facts["tokens"] for run in runs)
        parts = part_count(sum(run.facts["records"] for run in runs)) if mix.by else 1
        self.ranges = [ValueRange(runs, part, parts) for part in range(parts)]
        named = {_NO_VALUE, *(hash_of(name) for each in self.phases for name in each.weights or ())}
        wanted = sorted(named) if mix.by else list(range(len(self._sources)))
        surveys = kiln.build_all(
            survey_sizes(each, wanted, self._exponent).about(f"part {each.part}")
            for each in self.ranges
        )
        self._powers = math.fsum(survey.facts["powers"] for survey in surveys)
        found = sorted(chain(*(s.facts["sizes"] for s in surveys)), key=lambda row: -row[1])
        self._sizes: dict[int, int] = {value: tokens for value, tokens, _ in found}
        self._shard_with: dict[int, int] = {value: shard for value, _, shard in found}
        if not self._tokens:
            raise self._no_records(0)
        if mix.by and self._sizes.get(_NO_VALUE) == self._tokens:
            raise RecipeError(
                f"`mix` is by the column '{mix.by}', which no training record has. "
                f"{suggestion(mix.by, _columns(pieces))} To mix the sources, leave `by` out."
            )

    def quota(self, phase: _Phase) -> Quota:
        if self._column and not phase.weights:
            return Quota(
                phase.number, phase.tokens or self._tokens, {}, self._exponent, self._powers
            )
        weights = self._of_values(phase) if self._column else self._of_sources(phase)
        total = sum(weights.values())
        shares = {value: weight / total for value, weight in weights.items()}
        held = sum(self._sizes[value] for value, weight in weights.items() if weight)
        return Quota(phase.number, phase.tokens or held, shares)

    def _of_sources(self, phase: _Phase) -> dict[int, float]:
        sources = self._recipe.sources
        weights = source_weights(phase.key, phase.weights, sources)
        weights |= {n: source.weight for n, source in enumerate(sources) if source.weight}
        for number, weight in weights.items():
            if weight and number not in self._sizes:
                raise self._no_records(number)
        by_size = {n: size**self._exponent * sources[n].repeat for n, size in self._sizes.items()}
        return {n: (weights or by_size).get(n, 0.0) for n in range(len(sources))}

    def _of_values(self, phase: _Phase) -> dict[int, float]:
        weights = {name: weight for name, weight in (phase.weights or {}).items() if weight}
        for name in weights:
            if hash_of(name) not in self._sizes:
                largest = [self._name(value) for value in list(self._sizes)[:SHOWN]]
                hint = " With `mix`, weights name its column's values." * (name in self._sources)
                raise DataError(
                    f"{phase.key}: no training record has '{name}' in the column "
                    f"'{self._column}', so it can't have its share.{hint} "
                    f"{suggestion(name, largest)}"
                )
        return {hash_of(name): weight for name, weight in weights.items()}

    def _no_records(self, source: int) -> DataError:
        return DataError(
            f"{self._sources[source]} has no training record left, so it can't have its share. "
            "Remove the source, or check `dedup`, `filters`, `limit` and `test_fraction`."
        )

    def warn_of_unweighted(self, quotas: Sequence[Quota], report: MixReport) -> None:
        """It names no value, since warnings are published and those rows are not."""
        if not all(quota.shares for quota in quotas):
            if missing := self._sizes.get(_NO_VALUE):
                report.warn(
                    f"{missing:,} of {self._tokens:,} training tokens are in records with no value "
                    f"in '{self._column}'. They are mixed as one more value."
                )
            return
        if self._column:
            weighted = {hash_of(name) for phase in self.phases for name in phase.weights or ()}
        else:
            given = (source_weights("", p.weights, self._recipe.sources) for p in self.phases)
            weighted = {n for each in given for n in each or range(len(self._sources))}
        if left := self._tokens - sum(self._sizes.get(value, 0) for value in weighted):
            whose = f"value in '{self._column}'" if self._column else "source"
            report.warn(
                f"{left:,} of {self._tokens:,} training tokens are left out, since their {whose} "
                "has no weight. If that is meant, give it the weight 0."
            )

    def shares(self, quota: Quota, cuts: Sequence[Entry]) -> list[Share]:
        """Of every source and every named value; or else of the values that matter most."""
        rows = {row[0]: row[1:] for cut in cuts for row in cut.facts["shown"]}
        self._shard_with |= {value: row[0] for value, row in rows.items()}
        shown = {value: Share("", *row[1:]) for value, row in rows.items()}
        chosen = list(quota.shares)
        if not chosen:  # a value of which nothing is taken stays unpublished
            taken = [value for value in shown if shown[value].tokens]
            chosen = sorted(taken, key=lambda value: (-shown[value].weight, value))[:SHOWN]
            chosen += sorted(taken, key=lambda value: (-shown[value].total_epochs, value))[:1]
        return [
            shown.get(value, Share(""))._replace(name=self._name(value))
            for value in dict.fromkeys(chosen)
        ]

    def copies(self, phase: str, cuts: Sequence[Entry]) -> list[_Copies]:
        entries = self._kiln.build_all(
            count_copies(group, self._counts, cuts).about(f"{phase} run {number}")
            for number, group in enumerate(self._groups)
        )
        return [
            _Copies(entry.file(copies_name(valued.shard)), *totals)
            for group, entry in zip(self._groups, entries, strict=True)
            for valued, totals in zip(group, entry.facts["copies_and_unused"], strict=True)
        ]

    def _name(self, value: int) -> str:
        if not self._column:
            return self._sources[value]
        return name_in(self._values[self._shard_with[value]], value) or "(no value)"


def _phases(recipe: TokenRecipe, mix: Mix) -> Iterator[_Phase]:
    if not recipe.phases:
        yield _Phase(0, TRAIN, recipe.total_tokens, mix.weights, "mix.weights")
    for number, phase in enumerate(recipe.phases):
        key = f"phases.{number}.weights" if phase.weights else "mix.weights"
        yield _Phase(number, phase.name, phase.total_tokens, phase.weights or mix.weights, key)


def _column_values(
    kiln: Kiln, column: str, pieces: Sequence[Piece], shards: Sequence[EncodedShard]
) -> list[Entry]:
    return kiln.build_all(
        column_values(
            replace(piece.view.only([column]), verdicts=()), column, Table(shard.table.entry)
        ).about(piece.label)
        for piece, shard in zip(pieces, shards, strict=True)
    )


def _columns(pieces: Sequence[Piece]) -> list[str]:
    views = [piece.view for piece in pieces]
    names = chain(*([*view.surveyed, *(o.column for o in view.overlays)] for view in views))
    return [name for name in dict.fromkeys(names) if not name.startswith("\0")]


def _in_runs(shards: Sequence[ValuedShard]) -> Iterator[list[ValuedShard]]:
    run: list[ValuedShard] = []
    records = 0
    for valued in shards:
        if run and records + len(valued.shard.table) > _RUN_RECORDS:
            yield run
            run, records = [], 0
        run.append(valued)
        records += len(valued.shard.table)
    yield run
