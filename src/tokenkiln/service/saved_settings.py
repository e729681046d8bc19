"""Registering a deployment again, without losing what was saved in the UI since the last time."""

import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentUpdate
from prefect.client.schemas.objects import DeploymentStatus
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound

from tokenkiln.base.errors import RecipeError
from tokenkiln.base.validation import validate
from tokenkiln.recipes.forms import chosen_values, from_form, last_served

_NOT_SERVED = "not-served"
"""Tags a deployment that was paused because `serve` stopped, and not by a person."""
_Cron = dict[str, str] | None


def read_saved(client: SyncPrefectClient, name: str) -> DeploymentResponse | None:
    with suppress(ObjectNotFound):
        return client.read_deployment_by_name(name)
    return None


def check_is_ours(saved: DeploymentResponse | None, name: str, folder: str | None) -> None:
    """Refuse a deployment that another machine is serving, or that is another project's."""
    if not saved or not (last := last_served(saved)):
        return
    is_polled = saved.status == DeploymentStatus.READY and _NOT_SERVED not in saved.tags
    if is_polled and (host := last.get("host")) not in (None, socket.gethostname()):
        raise RecipeError(f"{host} is serving {name}. Stop `tokenkiln serve` there first.")
    if (
        (theirs := last.get("folder"))
        and folder
        and os.path.realpath(theirs) != os.path.realpath(folder)
    ):
        files = [Path(theirs, saved.name + suffix) for suffix in (".yaml", ".yml")]
        if other := next(filter(Path.exists, files), None):
            raise RecipeError(
                f"The deployment {name} is that of {other}. Rename this recipe's file, or delete "
                "that deployment in the UI."
            )


def is_in_use(model: Any, saved: DeploymentResponse) -> bool:
    """Whether someone has given it values or a schedule in the UI."""
    is_edited = from_form(model, saved.parameters.get("recipe")) != last_served(saved)["recipe"]
    return is_edited or bool(saved.schedules)


def anchored(model: Any, saved: Any, folder: str | None) -> Any:
    """Relative paths that were saved in the UI go on meaning the folder that `serve` was in."""
    if folder not in (None, os.getcwd()) and isinstance(saved, dict):
        with suppress(RecipeError):
            return chosen_values(validate(model, from_form(model, saved), Path(str(folder), "_")))
    return saved


def merged_values(
    model: Any, given: dict[str, Any], last: dict[str, Any], saved: Any
) -> tuple[dict[str, Any], list[str]]:
    """Each key's value from the side that has changed it, the file winning; and what to say."""
    saved = from_form(model, saved)
    saved = saved if isinstance(saved, dict) else last
    values, notes = {}, []
    for key in {**given, **last, **saved}:
        new, old, edited = (side.get(key) for side in (given, last, saved))
        if edited not in (old, new):
            notes.append(_verdict(f"`{key}`", has_changed=new != old))
        winner = given if new != old else saved
        if key in winner:
            values[key] = winner[key]
    return values, notes


def keep_settings(deployment: RunnerDeployment, saved: DeploymentResponse | None) -> None:
    """Prefect updates only the fields that were set. Schedules are left to `update_schedule`."""
    deployment.model_fields_set.discard("schedules")
    if saved and last_served(saved):
        deployment.description = saved.description
        deployment.tags = [tag for tag in saved.tags if tag != _NOT_SERVED]
        deployment.paused = saved.paused and _NOT_SERVED not in saved.tags
        deployment.model_fields_set.difference_update({"concurrency_limit", "concurrency_options"})


def update_schedule(
    client: SyncPrefectClient, deployment: DeploymentResponse, given: _Cron, last: _Cron
) -> list[str]:
    """Only the schedule that came from the file is ever touched, and only if the file changed."""
    schedule = next((each for each in deployment.schedules if each.slug == "recipe"), None)
    was_edited = (schedule and _cron_of(schedule.schedule)) != last
    if given == last:
        return [_verdict("the schedule", has_changed=False)] * was_edited
    if schedule and given:
        client.update_deployment_schedule(
            deployment.id, schedule.id, schedule=CronSchedule(**given)
        )
        return [_verdict("the schedule", has_changed=True)] * was_edited
    # One with no slug that equals the file's came from an earlier version of `serve`.
    for each in deployment.schedules:
        if each is schedule or (not each.slug and given and _cron_of(each.schedule) == given):
            client.delete_deployment_schedule(deployment.id, each.id)
    if given:
        body = [{"schedule": given, "active": True, "slug": "recipe"}]
        client.request(
            "POST", "/deployments/{id}/schedules", path_params={"id": deployment.id}, json=body
        )
    return [_verdict("the schedule", has_changed=True)] * was_edited


def pause(client: SyncPrefectClient, name: str) -> None:
    """So that scheduled runs don't pile up while nothing serves them."""
    if (saved := read_saved(client, name)) and not saved.paused:
        change = DeploymentUpdate(paused=True, tags=[*saved.tags, _NOT_SERVED])
        client.update_deployment(saved.id, change)


def _cron_of(schedule: Any) -> dict[str, Any]:
    return {"cron": getattr(schedule, "cron", None), "timezone": schedule.timezone}


def _verdict(what: str, *, has_changed: bool) -> str:
    if has_changed:
        return f"{what} has changed both in the recipe and in the UI. The recipe won."
    return f"{what} stays as it was saved in the UI."
