"""`tokenkiln cache`."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.cli.recipe_options import AsJson, WorkspaceOption
from tokenkiln.cli.workspaces import reached

if TYPE_CHECKING:
    from tokenkiln.store.bucket_gc import BucketSweeper
    from tokenkiln.store.gc import FolderSweeper
    from tokenkiln.store.gc_items import Item
    from tokenkiln.store.workspace import Workspace

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}

OlderThan = Annotated[
    str | None, typer.Option(metavar="AGE", help="Remove entries unused for this long: 30d, 12h.")
]
MaxSize = Annotated[
    str | None,
    typer.Option(metavar="SIZE", help="Remove the least recently used down to this size: 200GB."),
]
Superseded = Annotated[
    bool, typer.Option("--superseded", help="Remove all that no output's latest run uses.")
]
WithAnswers = Annotated[
    bool, typer.Option("--answers", help="Remove LLM answers too: all, or the superseded.")
]
Force = Annotated[
    bool,
    typer.Option(
        "--force", help="With --superseded --answers: also unfinished runs' and earlier releases'."
    ),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only say what would be removed.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
    for command in (du, gc):
        group.command()(command)
    app.add_typer(group, name="cache", help="Measure the cache, or remove from it.")


def du(workspace: WorkspaceOption = None, as_json: AsJson = False) -> None:
    """Show the cache's size, by stage."""
    from rich.filesize import decimal

    from tokenkiln.store.answers import Answers

    with _opened(workspace) as (store, sweeper):
        entries, by_stage = sweeper.entries(), defaultdict(list)
        leftovers = sweeper.sweep(math.inf, math.inf, dry_run=True).leftovers
        answers = Answers(store).items()
    for item in entries:
        by_stage[item.stage].append(item)
    stages = {name: _tally(items) for name, items in sorted(by_stage.items())}
    sums = {
        "total": _tally(entries),
        "stored_answers": _tally(answers),
        "downloading": _tally(sweeper.downloads()),
        "leftovers": _tally(leftovers),
    }
    if as_json:
        print(json.dumps({"workspace": store.address, "stages": stages, **sums}))
        return
    print(f"{store.address}\n{'stage':<16}{'entries':>10}{'size':>12}")
    for name, row in [*stages.items(), *sums.items()]:
        print(f"{name:<16}{row['entries']:>10,}{decimal(row['bytes']):>12}")


def gc(
    workspace: WorkspaceOption = None,
    older_than: OlderThan = None,
    max_size: MaxSize = None,
    superseded: Superseded = False,
    answers: WithAnswers = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
    force: Force = False,
) -> None:
    """Clear what killed runs left, and entries by age, size or use. Safe beside a running flow."""
    from rich.filesize import decimal

    from tokenkiln.store.answer_files import STAGE
    from tokenkiln.store.answers import Answers

    seconds = _quantity(older_than, _SECONDS, "--older-than", "30d, 12h or 90m")
    size = _quantity(max_size, _BYTES, "--max-size", "200GB or 1.5TiB")
    if superseded and (older_than or max_size):
        raise RecipeError("Give --superseded by itself, and then --older-than or --max-size.")
    if force and not (superseded and answers):
        raise RecipeError("--force goes with --superseded --answers.")
    with _opened(workspace) as (store, sweeper):
        unused, doubtful = _unused_answers(store, must_know=answers) if superseded else ([], [])
        if force:
            unused, doubtful = unused + doubtful, []
        stored = [] if not answers else unused if superseded else Answers(store).items()
        has_copies = answers and not superseded  # else the entries that stay hold only used ones
        copies = [item for item in sweeper.entries() if item.stage == STAGE] if has_copies else []
        if (stored or copies) and not dry_run:
            Answers(store).clear(copies, stored if superseded else None)
        swept = (
            sweeper.sweep_superseded(dry_run)
            if superseded
            else sweeper.sweep(seconds, size, dry_run)
        )
        gone = {item.name: item for item in [*copies, *swept.entries]}
        kept_bytes = swept.kept_bytes
        if copies:
            kept_bytes = sum(item.size for item in sweeper.entries() if item.name not in gone)
    lists = {"removed": [*gone.values()], "leftovers": swept.leftovers, "in_use": swept.spared}
    rows = {name: _tally(items) for name, items in (lists | {"stored_answers": stored}).items()}
    if as_json:
        spared = {"spared_answers": _tally(doubtful), "kept_bytes": kept_bytes}
        print(json.dumps({"dry_run": dry_run, **rows, **spared}))
        return
    removed, left, in_use, paid = (
        f"{row['entries']:,} ({decimal(row['bytes'])})" for row in rows.values()
    )
    verb = "To remove" if dry_run else "Removed"
    print(f"{verb}: entries {removed}, leftovers of killed runs {left}.")
    if answers:
        print(f"{verb}: stored answers {paid}.")
    print(f"Kept: {decimal(kept_bytes)}.")
    if unused and not answers:
        print(
            f"Kept too: {len(unused):,} stored LLM answers that no latest run uses. Add --answers."
        )
    if doubtful:
        print(
            f"Kept too: {len(doubtful):,} stored LLM answers that an unfinished run, `try` or an "
            "earlier release paid for. Run their recipes first, and then add --answers --force."
        )
    if swept.spared:
        print(f"Spared, since a running flow or a trainer uses them: entries {in_use}.")


def _unused_answers(store: "Workspace", *, must_know: bool) -> "tuple[list[Item], list[Item]]":
    """Those that no latest run uses: the superseded, and those that no finished run has used."""
    from tokenkiln.store.answer_uses import ever_used, stems_of
    from tokenkiln.store.answers import Answers
    from tokenkiln.store.history import latest_runs

    used: set[str] = set()
    for run in latest_runs(store) if (items := Answers(store).items()) else ():
        for path, model in run.requests:
            try:
                used.update(stems_of(store, path, model))
            except (OSError, DataError):
                if not must_know:
                    return [], []
                raise RecipeError(
                    f"The cache no longer says which LLM answers {run.output} uses. "
                    "Run its recipe again, which asks for none of them anew."
                ) from None
    superseded, doubtful, known = list["Item"](), list["Item"](), ever_used(store) if items else ()
    for item in items:
        if (stem := item.key.partition(".")[0]) not in used:
            (superseded if stem in known else doubtful).append(item)
    return superseded, doubtful


@contextmanager
def _opened(workspace: str | None) -> "Iterator[tuple[Workspace, FolderSweeper | BucketSweeper]]":
    from tokenkiln.output.versions import clear_drafts
    from tokenkiln.store.addresses import workspace_at
    from tokenkiln.store.bucket_gc import BucketSweeper
    from tokenkiln.store.bucket_workspace import BucketWorkspace
    from tokenkiln.store.gc import FolderSweeper

    with reached(workspace) as given:
        if isinstance(store := workspace_at(given), BucketWorkspace):
            yield store, BucketSweeper(store)
        elif given and not store.root.is_dir():
            raise RecipeError(f"There is no workspace at {store.root}. Check --workspace.")
        else:
            yield store, FolderSweeper(store, clear_drafts)


def _tally(items: "list[Item]") -> dict[str, int]:
    return {"entries": len(items), "bytes": sum(item.size for item in items)}


def _quantity(given: str | None, units: dict[str, int], flag: str, examples: str) -> float:
    if given is None:
        return math.inf
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]*)", given.lower())
    if not match or (match[2] not in units and given != "0"):
        raise RecipeError(f"{flag} {given}: write a number and a unit, such as {examples}.")
    return float(match[1]) * units.get(match[2], 0)
