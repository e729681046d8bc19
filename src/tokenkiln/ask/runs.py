"""Finding what the run that wrote an output left beside it: its trail, and its dropped rows.

An output is published, so it names neither. This machine remembers where they are.
"""

from contextlib import suppress
from pathlib import Path

from tokenkiln.ask.trail import Trail
from tokenkiln.base.errors import TokenkilnError
from tokenkiln.base.home import home
from tokenkiln.output.dataset import find_output
from tokenkiln.output.manifest import MANIFEST, read_manifest
from tokenkiln.store.addresses import workspace_at
from tokenkiln.store.files import hash_file, read_json, write_json
from tokenkiln.store.history import read_trail, save_trail
from tokenkiln.store.workspace import Workspace

DROPPED_KIND, OUTPUT_VERSION = "dropped", "output_version"


def remember_run(workspace: Workspace, version: str, trail: Trail, dropped: str | None) -> None:
    """`version` is the digest of the output's manifest, so a moved output is still known."""
    save_trail(workspace, version, trail.to_bytes())
    with suppress(OSError):  # --workspace and --dropped say the same
        write_json(_note(version), {"workspace": workspace.address, "dropped_output": dropped})


def find_trail(output: Path, workspace: str | None) -> Trail | None:
    version = hash_file(output / MANIFEST).digest
    store = workspace_at(workspace or read_json(_note(version)).get("workspace"))
    return Trail.from_bytes(read_trail(store, version))


def find_dropped_output(output: Path) -> Path | None:
    """None unless it is that of this very version."""
    version = hash_file(output / MANIFEST).digest
    if address := read_json(_note(version)).get("dropped_output"):
        with suppress(TokenkilnError):
            if read_manifest(folder := find_output(address)).get(OUTPUT_VERSION) == version:
                return folder
    return None


def _note(version: str) -> Path:
    return home() / "outputs" / version
