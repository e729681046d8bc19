"""Putting this machine's source files where a cluster with no shared disk can read them."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from tokenkiln.store.bucket import is_bucket
from tokenkiln.store.files import InputFile, RangedPath, hash_file
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import changed_while_reading
from tokenkiln.tasks.engine.kiln import Kiln

_BATCH_FILES = 256


def shared(kiln: Kiln, files: Sequence[InputFile]) -> list[InputFile]:
    """The same files, as copies in the workspace where that is all that the workers share."""
    if not (kiln.cluster and is_bucket(kiln.workspace.address)):
        return list(files)
    local = [file for file in files if not isinstance(file.content.path, RangedPath)]
    copies: dict[InputFile, InputFile] = {}
    for batch in _batches(local):
        entry = kiln.build(upload(batch).about(Path(batch[0].name).name))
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


@stage("upload", version=1)
def upload(out: Path, files: Sequence[InputFile]) -> Facts:
    for number, file in enumerate(files):
        copy = Path(shutil.copyfile(file.content.path, out / str(number)))
        if hash_file(copy).digest != file.content.digest:
            raise changed_while_reading(file.name)
    return {}
