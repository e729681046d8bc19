"""Walking a flow without doing its work, to say what a run would reuse and rebuild."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

from pydantic import BaseModel

from tokenkiln.base.errors import DataError
from tokenkiln.base.progress import forecasts
from tokenkiln.base.summary import Changes, some_of
from tokenkiln.formats.export import FORMATS
from tokenkiln.models.answering import count_requests
from tokenkiln.output.destination import Destination
from tokenkiln.recipes.common import Recipe, RunOptions
from tokenkiln.recipes.token_flows import TokenRecipe
from tokenkiln.records.account import Account
from tokenkiln.remote.urls import file_name
from tokenkiln.sources.place import source_names
from tokenkiln.steps.step import Step
from tokenkiln.store.chains import Chain, Unbuilt
from tokenkiln.store.history import Inputs
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Entry, Workspace
from tokenkiln.tasks.engine.kiln import Kiln, Work, kiln_maker, workspace_of
from tokenkiln.tasks.engine.workers import WorkerPool, worker_pool
from tokenkiln.tasks.publish.swap import Publish, settings_since

Result = TypeVar("Result")

_ARGUMENTS = {"operation": "options or code", "view": "rows", "reader": "layout"}
_MOST_PREPARED_BYTES = 2 * 2**30


class StagePlan(BaseModel):
    built: int | None = 0
    cached: int | None = 0
    """Both are None where they depend on work that hasn't been done."""
    why: list[str] = []


class Plan(BaseModel):
    output: str
    stages: dict[str, StagePlan] = {}
    changes: Changes = Changes()
    """Since the output was last written."""
    later_steps: list[str] = []
    """Those that run again only if the work before them changes their input."""
    forecasts: list[str] = []
    """What steps and flows say of the run, such as how many requests it will make."""
    problem: str | None = None
    """Why the run would stop short of publishing."""


class _Unknowable(BaseException):
    """What comes next depends on work that a plan doesn't do. Not for a flow to catch."""


class _Planner(Kiln):
    def __init__(
        self, workspace: Workspace, pool: WorkerPool, plan: Plan, last: Inputs, scratch: Workspace
    ) -> None:
        no_runner: Any = None
        super().__init__(workspace, pool, no_runner)
        self.plan, self.last, self.scratch = plan, last, scratch
        self.titles: dict[str, str] = {}
        self.steps: set[str] = set()
        """The keys of those that the plan has come to."""
        self.uncounted: list[str] = []
        """What will send requests to an LLM, which the plan has yet to count."""

    def expect(self, jobs: Sequence[Job]) -> None:
        if not all(self._look_up(jobs)):
            raise _Unknowable

    def build_all(self, jobs: Iterable[Job], *, on_gpus: bool = False) -> list[Entry]:
        listed = list(jobs)
        found = self._look_up(listed)
        missing = [job for job, entry in zip(listed, found, strict=True) if not entry]
        is_cheap = sum(job.size for job in missing) <= _MOST_PREPARED_BYTES
        if missing and not (self._prepares(missing[0]) and is_cheap):
            raise _Unknowable
        return [
            entry or self.pool.call(self.scratch.build, job)
            for job, entry in zip(listed, found, strict=True)
        ]

    def follow_all(self, chains: Sequence[Chain[Result]]) -> list[Result]:
        jobs: list[Job] = []
        is_cheap = sum(chain.size for chain in chains) <= _MOST_PREPARED_BYTES

        def entry_of(job: Job) -> Entry:
            jobs.append(job)
            if found := self.workspace.lookup(job):
                return found
            if self._prepares(job) and is_cheap:
                return self.pool.call(self.scratch.build, job)
            raise Unbuilt(job)

        results = []
        for chain in chains:
            with suppress(Unbuilt):
                results.append(chain.follow(entry_of))
        self._look_up(jobs)
        if len(results) < len(chains):
            raise _Unknowable
        return results

    def build(self, job: Job) -> Entry:
        return self.build_all([job])[0]

    def call(self, name: str, label: str, function: Callable[..., Result], *args: Any) -> Result:
        if function is count_requests:
            del self.uncounted[:1]
        return self.pool.call(function, *args)

    def perform_all(self, stage: str, works: Sequence[Work]) -> list[Any]:
        if not works:
            return []
        row = self.plan.stages.setdefault(stage, StagePlan())
        if not isinstance(work := works[0], Publish):
            row.built, row.cached = None, None
            raise _Unknowable
        try:
            outcome = work.review()
        except DataError as error:
            outcome, self.plan.problem = "", str(error)
        self.plan.changes = work.summary.changes or Changes()
        if work.is_in_place():
            row.cached = 1
        elif outcome:
            is_same = outcome.startswith("Nothing")
            row.built, row.why = 1, ["the output is not as it was left" if is_same else outcome]
        raise _Unknowable

    def _prepares(self, job: Job) -> bool:
        """Requests cost money, so the steps before them are run to count them."""
        return job.cost != "outside" if self.uncounted else job.cost == "small"

    def _look_up(self, jobs: Sequence[Job]) -> list[Entry | None]:
        found = [self.workspace.lookup(job) for job in jobs]
        self.inputs.note(jobs)
        self.steps |= {job.step for job in jobs}
        causes, counted = defaultdict(list), set()
        for job, entry in zip(jobs, found, strict=True):
            row = self.plan.stages.setdefault(job.name, StagePlan())
            if entry or job.key in counted:
                row.cached = (row.cached or 0) + 1
            else:
                row.built = (row.built or 0) + 1
                causes[job.name, job.step, self._cause(job)].append(job.label or job.name)
                counted.add(job.key)
        for (name, step, cause), labels in causes.items():
            where = f"{step} ({self.titles.get(step, name)}): " if step else ""
            self.plan.stages[name].why.append(f"{where}{cause} ({some_of(labels)})")
        return found

    def _cause(self, job: Job) -> str:
        if self.workspace.entry_path(job).exists():
            return "damaged in the cache"
        if (new := self.last.new_in(job)) is None:
            return "not built for this output before"
        new = [_ARGUMENTS.get(name, name) for name in new] if job.step else new
        return f"new or changed {', '.join(new)}" if new else "no longer in the cache"


def _steps_of(recipe: Recipe) -> Iterator[tuple[str, Step]]:
    for number, source in enumerate(recipe.all_sources):
        yield from ((f"sources.{number}.steps.{at}", step) for at, step in enumerate(source.steps))
    yield from recipe.cleaning_steps()


def _needed(recipe: Recipe, stages: Sequence[str]) -> list[str]:
    """Of all the stages that a flow may have, those that this recipe asks for."""
    formats = getattr(recipe, "formats", ())
    is_token = isinstance(recipe, TokenRecipe)
    wanted = {
        "steps": False,  # they are listed by name
        "extract": not is_token or any(FORMATS[name].needs_data for name in formats),
        "pack": getattr(recipe, "packing", False),
        "chunk": "hf" in formats,
        "index": "hf" in formats,
    }
    common = [name for name in stages if wanted.get(name, not name.startswith("to_"))]
    writers = [f"to_{name}" for name in formats if not (name == "hf" and "chunk" in stages)]
    return [*(name for name in common if name != "publish"), *dict.fromkeys(writers)]


def plan_run(flow: Any, recipe: Recipe, options: RunOptions) -> Plan:
    """Adds nothing to the cache, leaves the output alone, and records no run."""
    plan, expected = Plan(output=recipe.output), list[str]()

    @contextmanager
    def open_planner(resolved: Recipe, run: RunOptions, stages: Sequence[str]) -> Iterator[Kiln]:
        workspace = workspace_of(run)
        destination = Destination(recipe.output, recipe.keep_versions, workspace)
        if not expected:  # the outermost flow
            destination.check()
            before = destination.manifest() or {}
            plan.changes = Changes(settings=settings_since(before, resolved, destination))
        titles = {key: step.title for key, step in _steps_of(resolved)}
        expected.extend([*_needed(resolved, stages), "publish"])
        last = Inputs.load(workspace, destination.address)
        with worker_pool(1) as pool:
            stack.enter_context(workspace.in_use(""))
            scratch = Workspace(stack.enter_context(workspace.scratch()))
            planner = _Planner(workspace, pool, plan, last, scratch)
            planner.titles = titles
            planner.uncounted = [
                key for key, step in _steps_of(resolved) if getattr(step, "endpoint", None)
            ]
            planner.account = Account(source_names(resolved.all_sources))
            try:
                yield planner
            finally:
                plan.forecasts += [
                    f"The requests of {key} can be counted once the work before it is done."
                    for key in planner.uncounted
                ]
                now = planner.inputs.file_names
                plan.later_steps = [
                    f"{key} ({title})" for key, title in titles.items() if key not in planner.steps
                ] * ("publish" not in plan.stages)
                if now and last.file_names and "publish" not in plan.stages:
                    plan.changes.added = sorted(map(file_name, now - last.file_names))
                    plan.changes.removed = sorted(map(file_name, last.file_names - now))

    with ExitStack() as stack, suppress(_Unknowable):
        stack.callback(kiln_maker.reset, kiln_maker.set(open_planner))
        stack.callback(forecasts.reset, forecasts.set(plan.forecasts))
        flow(recipe, options)
    if "publish" not in plan.stages:
        reached = max(
            (expected.index(name) for name in plan.stages if name in expected), default=-1
        )
        for name in [*(name for name in expected[reached + 1 :] if name != "publish"), "publish"]:
            plan.stages.setdefault(name, StagePlan(built=None, cached=None))
    return plan
