"""Running a recipe on a few rows, to show what each step does. It publishes nothing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

from pydantic import BaseModel

from tokenkiln.ask.trail import Trail
from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.base.summary import RecordCounts, RowCounts, StepCounts
from tokenkiln.recipes.common import Recipe, RunOptions
from tokenkiln.recipes.token_flows import TokenRecipe
from tokenkiln.records.account import Account
from tokenkiln.sources.place import Place, source_names
from tokenkiln.store.stages import Facts
from tokenkiln.tasks.engine.kiln import Kiln, Work, kiln_maker, workspace_of
from tokenkiln.tasks.engine.workers import worker_pool
from tokenkiln.tasks.publish.assemble import gather_evidence
from tokenkiln.tasks.steps import MissingColumn, StepRun, read_sources

Result = TypeVar("Result")


class Trial(BaseModel):
    """What `tokenkiln try --json` prints."""

    records: RecordCounts
    sources: list[RowCounts]
    steps: list[StepCounts]
    reasons: list[Facts]
    changes: list[Facts]
    measures: list[Facts]
    written: list[str]
    """The first rows that are left, in the flows that write no tokens."""
    rendered: list[list[Facts]]
    """In the others, each part of some records, as runs of [text, whether loss applies]."""
    warnings: list[str]


class _Enough(BaseException):
    """Not for a flow to catch."""


class _TrialKiln(Kiln):
    """Builds in the real workspace, so that what was downloaded or paid for is kept."""

    def call(self, name: str, label: str, function: Callable[..., Result], *args: Any) -> Result:
        return self.pool.call(function, *args)

    def perform_all(self, stage: str, works: Sequence[Work]) -> list[Any]:
        if stage == "publish":
            raise _Enough
        return [work.perform()[0] for work in works]


def try_recipe(flow: Any, recipe: Recipe, options: RunOptions, rows: int) -> Trial:
    """On the first rows of each source. Flows that translate or train stop after the steps."""
    workspace, no_runner = workspace_of(options), None
    with ExitStack() as stack:
        stack.enter_context(workspace.in_use(""))
        kiln = _TrialKiln(workspace, stack.enter_context(worker_pool(1)), no_runner)  # type: ignore[arg-type]
        kiln.account = account = Account(source_names(recipe.all_sources))
        sample = _sampled(recipe, rows)

        @contextmanager
        def opened(*_: object) -> Iterator[Kiln]:
            yield kiln

        stack.callback(kiln_maker.reset, kiln_maker.set(opened))
        writes_tokens = isinstance(recipe, TokenRecipe)
        try:
            with suppress(_Enough):
                flow(sample, options) if writes_tokens else _apply_steps(kiln, sample)
        except MissingColumn as error:
            raise RecipeError(f"{error} If later rows have it, raise --rows from {rows}.") from None
        except DataError:
            if account.counts.kept or not account.counts.read:
                raise
            account.warnings.append("No row of the sample is left.")
        corpus, kind = kiln.corpus, flow.name if writes_tokens else "curate"
        trail = Trail.of(corpus, account, sample.public_paths)
        evidence = gather_evidence(kiln, sample, corpus, trail, kind)
    surveys = [each.survey for each in (account, *account.parts.values())]
    return Trial(
        records=account.counts,
        sources=account.sources,
        steps=account.steps,
        rendered=[record for survey in surveys for record in survey.get("samples", ())[:1]],
        warnings=account.warnings,
        **{kind: evidence[kind] for kind in ("reasons", "changes", "measures", "written")},
    )


def _apply_steps(kiln: Kiln, recipe: Recipe) -> None:
    common = Recipe.model_construct(**{key: getattr(recipe, key) for key in Recipe.model_fields})
    corpus = read_sources(kiln, common.located(recipe.folder))
    corpus.pieces = StepRun(kiln, recipe).layer(corpus.pieces, [])


def _sampled(recipe: Recipe, rows: int) -> Recipe:
    """Without the settings that only a whole corpus can meet."""
    whole_only: dict[str, Any] = {"test_fraction": 0.0, "validation_fraction": 0.0, "phases": []}
    whole_only |= dict.fromkeys(["total_tokens", "mix", "files_per_split", "dropped_output"])
    whole_only["max_bad_fraction"] = 1.0
    changes = {key: value for key, value in whole_only.items() if key in type(recipe).model_fields}
    for key in ("sources", "conversations", "prompts"):
        if key in type(recipe).model_fields:
            changes[key] = [_first_rows(source, rows) for source in getattr(recipe, key)]
    return recipe.model_copy(update=changes)


def _first_rows(source: Any, rows: int) -> Any:
    if not isinstance(source, Place):  # a curriculum's, with its share
        return source.model_copy(update={"source": _first_rows(source.source, rows)})
    limit = min(getattr(source, "limit", None) or rows, rows)
    unset = dict.fromkeys(["weight", "test_fraction", "validation_fraction"])
    return source.model_copy(update={"limit": limit, "repeat": 1, **unset})
