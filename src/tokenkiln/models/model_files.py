"""A transformers model's files, on disk or on the hub."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.remote.hub_models import HUB_NAME, fetch_from_hub
from tokenkiln.store.files import UNKEYED, FileRef, read_json
from tokenkiln.store.uploads import HasLocalFiles, Uploads
from tokenkiln.store.workspace import Workspace

CONFIG = "config.json"
# In transformers' order of preference. NLLB is published in the second form only.
_WEIGHTS = (["model*.safetensors*"], ["pytorch_model*.bin*"])


@dataclass(frozen=True)
class Model(HasLocalFiles):
    """Known to the cache by its files' content, not by its name or place."""

    files: Mapping[str, FileRef]
    name: str = field(metadata=UNKEYED)

    @property
    def folder(self) -> Path:
        """On a cluster's worker, this fetches its files."""
        return Path(os.fspath(self.files[CONFIG].path.parent))

    def uploaded(self, uploads: Uploads) -> "Model":
        return replace(self, files=uploads.copies(self.files)) if uploads.are_needed else self

    def settings(self, name: str = CONFIG) -> dict[str, Any]:
        return read_json(self.files[name].path) if name in self.files else {}


@dataclass(frozen=True)
class ModelName:
    name: str
    revision: str | None

    def fetch(self, patterns: list[str]) -> Path:
        """The folder that holds whichever files match."""
        if Path(self.name).is_dir():
            return Path(self.name).absolute()
        if not HUB_NAME.fullmatch(self.name) or Path(self.name).exists():
            raise RecipeError(
                f"The model {self.name} is not a folder or a hub name. Check `model`."
            )
        return fetch_from_hub("model", self.name, self.revision, patterns)

    def with_weights(self, folder: Path, patterns: list[str], workspace: Workspace) -> Model:
        """The files that `fetch` brought for these patterns, and the weights."""
        for form in _WEIGHTS:
            if weights := _matching(self.fetch(form), form):
                found = _matching(folder, patterns)
                paths = {path.relative_to(folder).as_posix(): path for path in found}
                paths |= {path.name: path for path in weights}
                return Model({n: workspace.file(paths[n]) for n in sorted(paths)}, self.name)
        raise RecipeError(
            f"The model {self.name} has no weights: no model.safetensors or pytorch_model.bin. "
            "Check `model`."
        )


def _matching(folder: Path, patterns: list[str]) -> list[Path]:
    return [path for pattern in patterns for path in folder.glob(pattern) if path.is_file()]


@contextmanager
def reading_weights(model: Model) -> Iterator[None]:
    """Keeps transformers' bars off the terminal, and explains a damaged file."""
    from pickle import UnpicklingError

    from safetensors import SafetensorError
    from transformers.utils import logging

    logging.disable_progress_bar()
    try:
        yield
    except (SafetensorError, UnpicklingError, EOFError) as error:
        raise DataError(
            f"The weights of {model.name} are damaged ({error}). Copy or download them again."
        ) from error
