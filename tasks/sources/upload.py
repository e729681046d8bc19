"""Putting this machine's source files where a cluster with no shared disk can read them."""

from collections.abc import Sequence
from pathlib import Path

from tokenkiln.store.bucket import is_bucket
from tokenkiln.store.files import InputFile, RangedPath
from tokenkiln.store.uploads import upload
from tokenkiln.tasks.engine.kiln import Kiln

_BATCH_FILES = 256


def shared(kiln: Kiln, files: Sequence[InputFile]) -> list[InputFile]:
    """The same files, as copies in the workspace where that is all that the workers share."""
    if not (kiln.cluster and is_bucket(kiln.workspace.address)):
        return list(files)
    local = [file for file in files if not isinstance(file.content.path, RangedPath)]
    copies: dict[InputFile, InputFile] = {}
    for batch in _batches(local):
        numbered = {str(at): file.content for at, file in enumerate(batch)}
        entry = kiln.build(upload(numbered).about(Path(batch[0].name).name))
        copies |= {
            file: InputFile(entry.file(str(at)), file.name, "") for at, file in enumerate(batch)
        }
    return [copies.get(file, file) for file in files]


def _batches(files: list[InputFile]) -> list[list[InputFile]]:
    """Cut by content, so that a new file uploads one batch again. A large file is its own."""
    batches: list[list[InputFile]] = [[]]
    for file in files:
        is_large = file.content.size > 2**20
        batches += [[file], []] if is_large else []
        batches[-1] += [] if is_large else [file]
        if int(file.content.digest, 16) % _BATCH_FILES == 0:
            batches.append([])
    return list(filter(None, batches))
