"""How far an epoch has come, and its saved form: plain values that any checkpoint can hold."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import orjson

from tokenkiln.base.errors import RecipeError
from tokenkiln.loaders.batch_packing import Packer
from tokenkiln.loaders.epochs import EpochPlan, EpochPosition
from tokenkiln.loaders.pieces import from_lists
from tokenkiln.loaders.sizes import Shaping
from tokenkiln.loaders.streaming import TextStream

VERSION = 1
"""Raise it with any change to the order of an epoch's batches."""


@dataclass(frozen=True)
class Bookmark:
    epoch: int
    positions: tuple[EpochPosition | None, ...] = ()
    """One for each plan that is followed, None where it has finished; none before the start."""
    turn: int = 0
    """Which lane gives the next batch; or, in another DataLoader's worker, the steps to skip."""
    layout: dict[str, Any] = field(default_factory=dict)
    """What must not change before the epoch ends. Mostly nothing, for a prepared data set."""
    truncates: bool = False
    """A loader that truncates began this epoch. Only its plan says which records remain."""
    packs_by_length: bool = False
    """Likewise for a loader of version 0.2 or earlier."""
    steps: int | None = 0
    """How many were taken. None after a state of a release that didn't count them."""
    dealt_from: tuple[int, EpochPosition] = (0, EpochPosition())
    """The step and the place since which the batches have had this size and this many ranks."""

    @property
    def is_finished(self) -> bool:
        return bool(self.positions) and all(position is None for position in self.positions)

    def check_layout(self, layout: dict[str, Any]) -> None:
        if self.layout and not self.is_finished and self.layout != layout:
            remedy = (
                "A stream resumes only on the layout that saved it, each rank from its own state. "
                "Restore that layout, or prepare the data with `tokenkiln run`: a prepared data "
                "set resumes on any."
                if "rank" in self.layout
                else "Another DataLoader's workers resume only on the layout that saved them. To "
                "change it between runs, give `num_workers` to this loader instead."
            )
            raise RecipeError(f"{_differences(self.layout, layout)} {remedy}")


def save(progress: Bookmark, plan: EpochPlan, ranks: int) -> dict[str, Any]:
    positions = [position and _plain(position) for position in progress.positions]
    # One string, because torch.distributed.checkpoint loads only into a state of the same shape.
    place: dict[str, Any] = {
        "positions": positions,
        "turn": progress.turn,
        "layout": progress.layout,
        "packs_by_length": progress.packs_by_length,
    }
    if plan.source.tape is not None and progress.steps is not None:
        step, position = progress.dealt_from
        place["steps"] = {"taken": progress.steps, "ranks": ranks, "from": [step, _plain(position)]}
    if isinstance(plan.source, TextStream) and plan.source.files:
        place["files"] = plan.source.files
    return {
        "version": VERSION,
        "epoch": progress.epoch,
        "settings": _settings(plan),
        "packer": asdict(plan.packer),
        "place": orjson.dumps(place).decode(),
    }


def load(state: Mapping[str, Any], shaping: Shaping, ranks: int) -> Bookmark:
    try:
        if state["version"] != VERSION:
            raise ValueError(f"version {state['version']}")
        settings, packer = dict(state["settings"]), Packer(**state["packer"])
        place = orjson.loads(state["place"])
        positions = tuple(saved and _position(*saved) for saved in place["positions"])
        progress = Bookmark(int(state["epoch"]), positions, place["turn"], place["layout"])
        by_length = bool(positions) and place.get("packs_by_length", True)
        progress = replace(progress, packs_by_length=by_length, steps=None if positions else 0)
        if steps := place.get("steps"):
            step, position = steps["from"]
            dealt_from = step, _position(*position)
            progress = replace(progress, steps=steps["taken"], dealt_from=dealt_from)
    except (KeyError, TypeError, ValueError) as error:
        raise RecipeError(
            f"This is not a state that this version's loaders saved ({error!r}). "
            "Pass what `state_dict()` returned."
        ) from error
    if shaping.options.overlong is None and settings.get("overlong") == "truncate":
        shaping = shaping.truncating()
        progress = replace(progress, truncates=bool(positions))
    plan = shaping.shape().plan
    saved, current = settings, _settings(plan)
    if plan.source.tape is None:
        saved, current = saved | asdict(packer), current | asdict(plan.packer)
    if saved != current:
        raise RecipeError(
            f"{_differences(saved, current)} Resuming would lose or repeat records. Restore the "
            "data and the settings, or start a new epoch without the state."
        )
    if isinstance(plan.source, TextStream) and plan.source.files and any(positions):
        _check_files(place.get("files"), plan.source.files)
    if not positions or positions[0] is None:
        return progress
    if packer == plan.packer:
        is_same = not steps or steps["ranks"] == ranks
        return progress if is_same else replace(progress, dealt_from=(steps["taken"], positions[0]))
    if progress.layout:
        raise RecipeError(
            f"{_differences(asdict(packer), asdict(plan.packer))} To change a batch's size "
            "between runs, give `num_workers` to this loader, not to a DataLoader around it."
        )
    position = replace(plan, epoch=progress.epoch, packs_by_length=by_length).repacked(
        positions[0], packer
    )
    return replace(progress, positions=(position,), dealt_from=(progress.steps or 0, position))


def _check_files(saved: str | None, current: str) -> None:
    if saved is None:
        warnings.warn(
            "This state has no digest of the streamed files. It resumes at the right record only "
            "if they are as they were when it was saved.",
            stacklevel=4,
        )
    elif saved != current:
        raise RecipeError(
            "The streamed files have changed since the state was saved. Resuming would lose or "
            "repeat records. Restore the files, or start a new epoch without the state."
        )


def _plain(position: EpochPosition) -> list[Any]:
    cursor, carried, ids, taken = position
    return [cursor, carried.tolist(), ids.tolist(), taken]


def _position(
    cursor: list[int], carried: list[list[int]], ids: list[int], taken: int
) -> EpochPosition:
    return EpochPosition(
        (cursor[0], cursor[1]), from_lists(carried), np.array(ids, np.uint32), taken
    )


def _settings(plan: EpochPlan) -> dict[str, Any]:
    ordering = plan.options.model_dump(include={"seed", "shuffle", "overlong", "blocks"})
    return {"data": plan.source.fingerprint, "max_seq_length": plan.max_seq_length, **ordering}


def _differences(saved: Mapping[str, Any], current: Mapping[str, Any]) -> str:
    names = [name for name in {**saved, **current} if saved.get(name) != current.get(name)]
    then, now = (", ".join(f"{n}={side.get(n)}" for n in names) for side in (saved, current))
    return f"The state was saved with {then}, but this loader has {now}."
