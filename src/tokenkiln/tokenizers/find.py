"""Finding a tokenizer's files: on disk, on the Hugging Face hub or at a URL."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tokenkiln.base.errors import RecipeError
from tokenkiln.remote.hub_models import HUB_NAME, fetch_from_hub
from tokenkiln.remote.urls import file_name
from tokenkiln.store.files import FileRef, read_json
from tokenkiln.tokenizers.spec import TokenizerSpec

if TYPE_CHECKING:
    from tokenkiln.remote.downloading import RemoteFile

Kind = Literal["definition", "pieces", "ranks", "python"]
CHOICES = "tokenkiln.json"
"""In an output's tokenizer folder: what the recipe's preset and overrides chose."""
PIECES_CLASS = "SentencePieceBackend"
FILE_NAMES: dict[Kind, str] = {
    "definition": "tokenizer.json",
    "pieces": "tokenizer.model",
    "ranks": "ranks.tiktoken",
}
_TOOL_TEMPLATE = "additional_chat_templates/tool_use.jinja"
_SETTINGS_FILES = [
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "config.json",
    "chat_template.jinja",
    "chat_template.json",
    _TOOL_TEMPLATE,
    CHOICES,
]
_VOCABULARY_FILES = ["vocab.*", "merges.txt", "*.model", "*.spm", "*.tiktoken"]
_PARTS_OF_FOLDERS = ("tokenizer.json", "vocab.txt", "vocab.json", "tokenizer_config.json")
_RANK_LINE = re.compile(rb"[A-Za-z0-9+/]+=*[ \t]+\d+[ \t]*[\r\n]")
_MOST_BYTES = 512 * 2**20


def locate(spec: TokenizerSpec) -> dict[str, Path]:
    """The tokenizer's files by name. A file that stands alone has the name ''."""
    path = Path(spec.path).absolute()
    if path.is_file():
        return _in_folder(path.parent) if path.name in _PARTS_OF_FOLDERS else {"": path}
    if path.is_dir():
        return _in_folder(path)
    if HUB_NAME.fullmatch(spec.path) and not spec.path.endswith((".json", ".model", ".tiktoken")):
        return _in_folder(_download(spec.path, spec.revision))
    raise RecipeError(f"The tokenizer {spec.name} does not exist. Check `tokenizer`.")


def locate_remote(spec: TokenizerSpec) -> "dict[str, RemoteFile]":
    """The same for a URL, without fetching them."""
    from tokenkiln.remote.filesystems import list_url

    found = list_url(spec.path)
    if "" not in found:
        return {name: found[name] for name in _wanted(name for name in found if "/" not in name)}
    _check_size(spec, found[""].size or 0)
    if (last_name := file_name(spec.path)) in (
        "tokenizer.json",
        "vocab.txt",
    ) and "?" not in spec.path:
        found = {last_name: found[""]}
        for name in _SETTINGS_FILES:  # one by one, because the folder may be vast, or unlistable
            with suppress(RecipeError, KeyError):
                found[name] = list_url(spec.path.removesuffix(last_name) + name)[""]
    return found


def classify(spec: TokenizerSpec, files: Mapping[str, FileRef]) -> tuple[Kind, dict[str, FileRef]]:
    """What kind of tokenizer the files make, and the names that they take in its folder."""
    if "tokenizer.json" in files:
        return "definition", dict(files)
    vocabularies = [""] if "" in files else _matching(files, _VOCABULARY_FILES)
    if not vocabularies:
        raise RecipeError(
            f"{spec.name} holds no tokenizer: no tokenizer.json or vocabulary. Check `tokenizer`."
        )
    models = [name for name in vocabularies if not name.startswith(("vocab.", "merges."))]
    is_declared = _names_a_class(files)
    if len(models) > 1 and not is_declared:
        raise RecipeError(f"{spec.name} holds {', '.join(models)}. Name one as `tokenizer`.")
    kind = _kind_of(spec, files[models[0]]) if len(models) == 1 else "python"
    if kind == "python" or (kind == "pieces" and is_declared):
        return "python", dict(files)  # its class may add tokens, or shift the ids
    settings = {name: files[name] for name in _matching(files, _SETTINGS_FILES)}
    return kind, {FILE_NAMES[kind]: files[models[0]], **settings}


def _kind_of(spec: TokenizerSpec, file: FileRef) -> Kind:
    """By content, because Llama 2's SentencePiece model and Llama 3's ranks share a name."""
    _check_size(spec, file.size)
    with file.path.open("rb") as opened:
        start = opened.read(256)
    if start.startswith(b"version https://git-lfs"):
        raise RecipeError(f"The tokenizer {spec.name} is a Git LFS pointer. Run: git lfs pull")
    if start.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise RecipeError(f"The tokenizer {spec.name} is in UTF-16. Save it as UTF-8.")
    start = start.removeprefix(BOM_UTF8).lstrip()
    if start.startswith(b"{"):
        return "definition"
    return "ranks" if _RANK_LINE.match(start) else "pieces"


def _check_size(spec: TokenizerSpec, size: int) -> None:
    if size > _MOST_BYTES:
        raise RecipeError(f"{spec.name} has {size:,} bytes: no tokenizer. Check `tokenizer`.")


def _names_a_class(files: Mapping[str, FileRef]) -> bool:
    settings, model = (
        read_json(files[name].path) if name in files else {}
        for name in ("tokenizer_config.json", "config.json")
    )
    return (settings.get("tokenizer_class") or model.get("model_type")) not in (None, PIECES_CLASS)


def _in_folder(folder: Path) -> dict[str, Path]:
    names = [*sorted(path.name for path in folder.iterdir()), _TOOL_TEMPLATE]
    present = (name for name in names if (folder / name).is_file())
    return {name: folder / name for name in _wanted(present)}


def _wanted(names: Iterable[str]) -> list[str]:
    present = list(names)
    vocabulary = ["tokenizer.json"] if "tokenizer.json" in present else _VOCABULARY_FILES
    return _matching(present, vocabulary + _SETTINGS_FILES)


def _matching(names: Iterable[str], patterns: list[str]) -> list[str]:
    return [name for name in names if any(fnmatch(name, pattern) for pattern in patterns)]


def _download(name: str, revision: str | None) -> Path:
    folder = fetch_from_hub("tokenizer", name, revision, ["tokenizer.json", *_SETTINGS_FILES])
    if (folder / "tokenizer.json").exists():
        return folder
    return fetch_from_hub("tokenizer", name, revision, _VOCABULARY_FILES)
