"""Having workers carry the workspace's files to the output."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tokenkiln.output.copying import CopyAll, copy_here
from tokenkiln.store.bucket import is_bucket
from tokenkiln.store.files import FileRef, RangedPath
from tokenkiln.tasks.engine.intermediates import Transients
from tokenkiln.tasks.engine.kiln import Kiln

_SMALL_BYTES = 2**20


def carrier(kiln: Kiln, output: str) -> CopyAll:
    """A cluster's workers take the files that they can reach, if they can reach the output."""

    def copy_all(copy: Callable[..., None], calls: Sequence[tuple[Any, ...]]) -> None:
        Transients(kiln, kiln.written).fill()
        copy_here(copy, [call for call in calls if call[0].size < _SMALL_BYTES])
        if large := [call for call in calls if call[0].size >= _SMALL_BYTES]:
            is_near = is_bucket(output) or _all_see(kiln, large[0][1])
            kiln.spread(copy, [call for call in large if is_near and _is_shared(kiln, call[0])])
            rest = [call for call in large if not (is_near and _is_shared(kiln, call[0]))]
            kiln.spread(copy, rest, on_this_machine=True)

    return copy_all


def _is_shared(kiln: Kiln, file: FileRef) -> bool:
    return isinstance(file.path, RangedPath) or not is_bucket(kiln.workspace.address)


def _all_see(kiln: Kiln, target: Path) -> bool:
    if kiln.cluster is None:
        return True
    target.parent.mkdir(parents=True, exist_ok=True)
    return kiln.cluster.sees(target.parent)
