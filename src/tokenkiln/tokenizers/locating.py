"""Finding a tokenizer's files, on disk or on the Hugging Face hub."""

import re
from fnmatch import fnmatch
from pathlib import Path

from tokenkiln.errors import RecipeError, TransientError
from tokenkiln.store.files import FileRef, hash_file
from tokenkiln.tokenizers.spec import TokenizerSpec

_SETTINGS_FILES = [
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "config.json",
    "chat_template.*",
]
_VOCABULARY_FILES = ["vocab.*", "merges.txt", "*.model", "*.spm"]
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def locate(spec: TokenizerSpec) -> dict[str, FileRef]:
    """The files that define the tokenizer, by the names that they take in a tokenizer folder."""
    path = Path(spec.path).absolute()
    if path.is_file():
        has_siblings = path.name in ("tokenizer.json", "vocab.txt")
        files = _in_folder(path.parent) if has_siblings else {"tokenizer.json": path}
    elif path.is_dir():
        files = _in_folder(path)
    elif _HUB_NAME.fullmatch(spec.path) and not spec.path.endswith((".json", ".model")):
        files = _in_folder(_download(spec.path, spec.revision))
    else:
        raise RecipeError(f"The tokenizer {spec.path} does not exist. Check `tokenizer`.")
    if not _matching(files, ["tokenizer.json", *_VOCABULARY_FILES]):
        raise RecipeError(
            f"{spec.path} holds no tokenizer: no tokenizer.json or vocabulary. Check `tokenizer`."
        )
    return {name: hash_file(file) for name, file in files.items()}


def _in_folder(folder: Path) -> dict[str, Path]:
    present = {path.name: path for path in sorted(folder.iterdir()) if path.is_file()}
    definition = ["tokenizer.json"] if "tokenizer.json" in present else _VOCABULARY_FILES
    return _matching(present, definition + _SETTINGS_FILES)


def _matching(files: dict[str, Path], patterns: list[str]) -> dict[str, Path]:
    return {name: path for name, path in files.items() if any(fnmatch(name, p) for p in patterns)}


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    def fetch(patterns: list[str]) -> Path:
        return Path(snapshot_download(name, revision=revision, allow_patterns=patterns))

    try:
        with disable_progress_bars():
            folder = fetch(["tokenizer.json", *_SETTINGS_FILES])
            return folder if (folder / "tokenizer.json").exists() else fetch(_VOCABULARY_FILES)
    except (
        errors.HfHubHTTPError,
        errors.LocalEntryNotFoundError,
        errors.HFValidationError,
    ) as error:
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        status = getattr(response, "status_code", None)
        if isinstance(error, errors.HFValidationError) or status in (400, 401, 403, 404):
            raise RecipeError(
                f"The tokenizer '{name}' is not a file or folder, and the Hugging Face hub doesn't "
                f"offer it{f' at {revision}' if revision else ''}. Check `tokenizer`; for a "
                "private or gated one, set HF_TOKEN."
            ) from error
        raise TransientError(
            f"Can't reach the Hugging Face hub for the tokenizer '{name}'. "
            "Check the network, or set `tokenizer` to a folder."
        ) from error
