"""A model's files: finding them on disk or on the hub, and converting them for CTranslate2."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenkiln.errors import DataError, RecipeError, TransientError
from tokenkiln.store.files import FileRef, read_json
from tokenkiln.store.stages import UNKEYED, Facts, stage
from tokenkiln.store.workspace import Workspace
from tokenkiln.translation.families import Direction, find_direction
from tokenkiln.translation.settings import TranslatorSettings

_SMALL_FILES = ["config.json", "*token*.json", "vocab.json", "*.model", "*.spm"]
# In transformers' order of preference. NLLB is published in the second form only.
_WEIGHTS = (["model*.safetensors*"], ["pytorch_model*.bin*"])
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


@dataclass(frozen=True)
class Model:
    """Known to the cache by its files' content, not by its name or place."""

    files: Mapping[str, FileRef]
    folder: Path = field(metadata=UNKEYED)
    name: str = field(metadata=UNKEYED)

    @property
    def positions(self) -> int:
        config = read_json(self.folder / "config.json")
        return int(config.get("max_position_embeddings") or config.get("n_positions") or 512)


def find_model(settings: TranslatorSettings, workspace: Workspace) -> tuple[Model, Direction]:
    """Checks the languages before it fetches or reads any weights."""
    folder = _fetch(settings, _SMALL_FILES)
    direction = find_direction(folder, settings)
    for patterns in _WEIGHTS:
        if weights := _matching(_fetch(settings, patterns), patterns):
            paths = sorted({*_matching(folder, _SMALL_FILES), *weights})
            files = {path.name: workspace.file(path) for path in paths}
            return Model(files, folder, settings.model), direction
    raise RecipeError(
        f"The model {settings.model} has no weights: no model.safetensors or pytorch_model.bin. "
        "Check `model`."
    )


def _matching(folder: Path, patterns: list[str]) -> list[Path]:
    return [path for pattern in patterns for path in folder.glob(pattern) if path.is_file()]


def _fetch(settings: TranslatorSettings, patterns: list[str]) -> Path:
    name = settings.model
    if Path(name).is_dir():
        return Path(name).absolute()
    if not _HUB_NAME.fullmatch(name) or Path(name).exists():
        raise RecipeError(f"The model {name} is not a folder or a hub name. Check `model`.")

    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with disable_progress_bars():
            return Path(
                snapshot_download(name, revision=settings.revision, allow_patterns=patterns)
            )
    except (
        errors.HfHubHTTPError,
        errors.LocalEntryNotFoundError,
        errors.HFValidationError,
    ) as error:
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        is_refused = getattr(response, "status_code", None) in (400, 401, 403, 404)
        if is_refused or isinstance(error, errors.HFValidationError):
            at = f" at {settings.revision}" if settings.revision else ""
            raise RecipeError(
                f"The model '{name}' is not a folder, and the Hugging Face hub doesn't offer "
                f"it{at}. Check `model`; for a private or gated one, set HF_TOKEN."
            ) from error
        raise TransientError(
            f"Can't reach the Hugging Face hub for the model '{name}'. "
            "Check the network, or set `model` to a folder."
        ) from error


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


@stage("convert", version=1)
def convert(out: Path, model: Model, precision: str) -> Facts:
    from ctranslate2.converters import TransformersConverter

    class Converter(TransformersConverter):  # type: ignore[misc]
        def load_tokenizer(self, *args: Any, **kwargs: Any) -> Any:
            tokenizer = super().load_tokenizer(*args, **kwargs)
            # M2M100's tags have ids that its get_vocab may leave out or misplace.
            if tags := getattr(tokenizer, "lang_token_to_id", None):
                tokenizer.get_vocab = lambda: tokenizer.encoder | tags
            return tokenizer

    with reading_weights(model):
        Converter(str(model.folder)).convert(str(out), quantization=precision, force=True)
    return {}
