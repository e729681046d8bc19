"""The deployments that `tokenkiln serve` registers and runs."""

import asyncio
import copy
import os
import signal
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import InvalidNameError, TerminationSignal
from prefect.runner import Runner
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType
from pydantic import BaseModel

from tokenkiln.base.errors import RecipeError, TokenkilnError
from tokenkiln.base.home import home
from tokenkiln.base.validation import validate
from tokenkiln.blocks.saved import BLOCK_TYPES
from tokenkiln.recipes.catalog import FLOWS, find_flow
from tokenkiln.recipes.common import RunOptions, Schedule
from tokenkiln.recipes.forms import (
    SERVED,
    chosen_values,
    example_values,
    fits_server,
    has_secret_url,
    last_served,
    recipe_form,
)
from tokenkiln.server.local import how_to_sign_in, running_server
from tokenkiln.service.saved_settings import (
    anchored,
    check_is_ours,
    is_in_use,
    keep_settings,
    merged_values,
    pause,
    read_saved,
    update_schedule,
)
from tokenkiln.store.files import digest_json
from tokenkiln.store.locks import locked
from tokenkiln.tasks.engine.connection import connected

_LOCAL_POLL_SECONDS = 2


@dataclass(frozen=True)
class Offer:
    """What `serve` was given for one deployment."""

    flow: Any
    name: str
    parameters: dict[str, dict[str, Any]]
    schedule: dict[str, str] | None = None
    concurrency_limit: int | None = None
    folder: str | None = None
    """The recipe file's, from which a manifest shows paths."""

    @property
    def full_name(self) -> str:
        return f"{self.flow.name}/{self.name}"


def default_deployments(options: RunOptions) -> list[Offer]:
    """<flow>/default, with a form whose required fields start from their examples."""
    offers = []
    for name in FLOWS:
        flow, model = find_flow(name)
        recipe = validate(model, example_values(name, model))
        offers.append(Offer(flow, "default", _parameters(recipe, options)))
    return offers


def recipe_deployment(
    path: Path, flow: Any, recipe: BaseModel, options: RunOptions, schedule: Schedule | None
) -> Offer:
    """<flow>/<the file's stem>. Its runs share an output, so they take turns."""
    if not fits_server(parameters := _parameters(recipe, options)):
        raise RecipeError(
            f"{path} is larger than the 500 kB that a deployment can store. Put its long lists in "
            "files, as in `keep: {id: {file: ids.txt}}` or `replace: names.tsv`."
        )
    if has_secret_url(parameters):
        raise RecipeError(
            f"{path} has a URL with a password or a query, which may be a secret, and a deployment "
            "stores its recipe on the server. Put credentials in the environment or in a block."
        )
    try:
        cron = schedule.model_dump() if schedule else None
        _ = cron and CronSchedule(**cron)
    except ValueError:
        raise RecipeError(
            f"{path}: schedule: '{schedule and schedule.cron}' is not a valid cron line. "
            "Write minute, hour, day, month and weekday, such as '0 3 * * *'."
        ) from None
    try:
        RunnerDeployment(name=path.stem)
    except InvalidNameError as error:
        raise RecipeError(f"{path} can't name a deployment. Rename the file. {error}") from None
    return Offer(flow, path.stem, parameters, cron, 1, os.path.abspath(path.parent))


def _parameters(recipe: BaseModel, options: RunOptions) -> dict[str, dict[str, Any]]:
    return {"recipe": chosen_values(recipe), "run": chosen_values(options)}


def _register(client: SyncPrefectClient, runner: Runner, offer: Offer) -> list[str]:
    """Returns what there is to say of the changes that were saved in the UI."""
    saved = read_saved(client, offer.full_name)
    last, parameters, notes = last_served(saved), dict(offer.parameters), []
    if saved and last:
        if not offer.folder and is_in_use(offer.flow.model, saved):  # its examples follow the cwd
            parameters["recipe"] = last["recipe"]
            offer = replace(offer, parameters=dict(parameters))
        for key, model in (("recipe", offer.flow.model), ("run", RunOptions)):
            stored = anchored(model, saved.parameters.get(key), last.get("cwd"))
            parameters[key], merged = merged_values(model, parameters[key], last[key], stored)
            notes += merged
    flow = copy.copy(offer.flow)
    served = offer.parameters | {"schedule": offer.schedule, "folder": offer.folder}
    served |= {"cwd": os.getcwd(), "host": socket.gethostname()}
    flow.form = recipe_form(flow.model, parameters["recipe"]) | {SERVED: served}
    deployment: RunnerDeployment = flow.to_deployment(
        offer.name,
        parameters=parameters,
        tags=["tokenkiln"],
        paused=False,
        concurrency_limit=offer.concurrency_limit,
        entrypoint_type=EntrypointType.MODULE_PATH,
        enforce_parameter_schema=False,  # the flow checks them, and takes short forms too
    )
    keep_settings(deployment, saved)
    registered = client.read_deployment(runner.add_deployment(deployment))  # type: ignore[arg-type]
    return notes + update_schedule(client, registered, offer.schedule, last.get("schedule"))


@contextmanager
def _sole_server() -> Iterator[None]:
    """Two would take each other's runs, and the first to stop would pause the other's."""
    url = str(get_current_settings().api.url)
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(home() / f"serve-{digest_json(url)}.lock", wait=False))
        except BlockingIOError:
            raise RecipeError(
                f"`tokenkiln serve` is already running for {url}. Stop it and give one command all "
                "of the recipes, or give this one another TOKENKILN_HOME."
            ) from None
        yield


def serve_all(recipes: Sequence[Offer], defaults: Sequence[Offer], limit: int) -> None:
    """Runs until Ctrl-C or SIGTERM. A recipe called default.yaml replaces its flow's default."""
    names = [deployment.full_name for deployment in recipes]
    if twice := {name for name in names if names.count(name) > 1}:
        raise RecipeError(f"Two recipes would both be {twice.pop()}. Rename one of the files.")
    deployments = {deployment.full_name: deployment for deployment in (*defaults, *recipes)}
    with connected(), get_client(sync_client=True) as client, _sole_server():
        api_url, local = get_current_settings().api.url, running_server()
        if local and local.api_url != api_url:
            local = None
        if local:
            os.environ.update(local.client_environment)  # for the runs' processes
        if error := client.api_healthcheck():
            raise TokenkilnError(
                f"Can't reach the Prefect server at {api_url}: {error}. Check PREFECT_API_URL."
            )
        for name, offer in deployments.items():
            check_is_ours(read_saved(client, name), name, offer.folder)
        for block in BLOCK_TYPES:
            block.register_type_and_schema()
        poll = _LOCAL_POLL_SECONDS if local else None
        runner = Runner(limit=limit, query_seconds=poll, pause_on_shutdown=False)
        lines = [f"Serving on {api_url}:"]
        for name, offer in deployments.items():
            lines += [f"  {name}", *(f"    {note}" for note in _register(client, runner, offer))]
        if local:
            lines += [f"UI: {local.ui_url}", how_to_sign_in()]
            lines += ['For `prefect` commands, first run: eval "$(tokenkiln server env)"']
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # until the runner has its own
        try:
            with suppress(KeyboardInterrupt, TerminationSignal):
                print("\n".join(lines), file=sys.stderr, flush=True)
                asyncio.run(runner.start())
        finally:
            for name in deployments:
                pause(client, name)
