"""Which of a repository's files a config and a split stand for. `datasets` decides."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from pydantic import Field, field_validator

from tokenkiln.base.errors import RecipeError, suggestion
from tokenkiln.output.index import INDEX_FILE
from tokenkiln.output.manifest import MANIFEST
from tokenkiln.remote.downloading import Listing, RemoteFile
from tokenkiln.sources.files.by_name import (
    admitted,
    choose_splits,
    data_among,
    format_of,
    matcher,
    of_split,
    splits_among,
)
from tokenkiln.sources.place import Place

CONVERTED = "refs/convert/parquet"
_CONVERTED_FILE = re.compile(r"([^/]+)/(partial[-/])?([^/]+?)(?:-part\d+)?/\d+\.parquet")
_UNREADABLE = re.compile(r"(?i).*\.(zip|tar|tgz|tar\.\w+|7z|rar|jpe?g|png|webp|wav|mp[34]|flac|h5)")
_NOT_DATA = re.compile(r"(?i)(.*/)?requirements[\w-]*\.txt")
_OF_THE_CARD = {"config_name", "data_files", "data_dir", "default", "description", "features"}
_OF_NO_BEARING = {"encoding_errors", "chunksize", "block_size", "batch_size", "keep_linebreaks"}
_SETTINGS = {
    "sep": "delimiter",
    "delimiter": "delimiter",
    "encoding": "encoding",
    "sample_by": "text_unit",
    "field": "records",
    "names": "column_names",
    "column_names": "column_names",
}
_MOST_LISTED = 12
_Splits = dict[str, list[str]]


class RepositorySettings(Place):
    """Which part of a data set's repository to read."""

    config: str | None = Field(
        None, title="Config", description="Which subset, of a data set that has several."
    )
    files: list[str] = Field(
        [], title="Files", description="Globs in the repository, in place of `config`."
    )
    revision: str | None = Field(
        None, title="Revision", description="A branch, tag or commit. Default: the main branch."
    )

    @property
    def pin(self) -> dict[str, Any] | None:
        named = self.model_dump(
            include={self.name, "revision", "config", "split", "files", "include", "exclude"}
        )
        return named if re.fullmatch("[0-9a-f]{40}", self.revision or "") else None

    @field_validator("files", mode="before")
    @classmethod
    def _one_or_many(cls, given: object) -> object:
        return [given] if isinstance(given, str) else given


def choose_files(
    repository: str,
    files: Mapping[str, RemoteFile],
    source: RepositorySettings,
    card: Mapping[str, Any] | None = None,
) -> Listing:
    """`card` is README.md's YAML, if the server has given that already."""
    files = {name: file for name, file in files.items() if not _is_index(name, files)}
    names = data_among(admitted(sorted(files), source), source, or_documents=False)
    if source.files:
        matching = _matching(repository, files, source)
        chosen, warnings = of_split(repository, matching, source.split, is_glob=True)
        return Listing([files[name] for name in chosen], {}, warnings)
    if source.revision == CONVERTED:
        config, splits, warnings = _converted(repository, names, source.config)
        declared: Mapping[str, Any] = {}
    else:
        config, declared = _config(repository, names, source.config, card or _card(files))
        usable = {name for name in names if not _NOT_DATA.fullmatch(name)}
        splits, warnings = _of_one_kind(_resolved(repository, files, declared), usable), []
        _refuse_strays(repository, files, splits, is_declared="data_files" in declared)
        if not (source.split or declared.get("data_files")):
            _refuse_lone_held_out(repository, splits, usable, declared.get("data_dir") or "")
    wanted = choose_splits(repository, source.split, splits)
    if not (chosen := [name for split in wanted for name in splits[split]]):
        raise RecipeError(f"{repository} has no data files for {config}/{wanted[0]}. Set `files`.")
    if wanted == ["train"]:
        warnings += _held_out_among(repository, chosen)
    facts = {"config": config, "split": ", ".join(wanted)}
    return Listing(
        [files[name] for name in chosen], facts, warnings, _settings(repository, declared, source)
    )


def _is_index(name: str, files: Mapping[str, RemoteFile]) -> bool:
    """Of an output that someone uploaded."""
    match = INDEX_FILE.fullmatch(name)
    return bool(match and f"{match[1] or ''}/{MANIFEST}".lstrip("/") in files)


def _matching(repository: str, files: Iterable[str], source: RepositorySettings) -> list[str]:
    names = admitted(sorted(files), source)
    for pattern in source.files:
        if not data_among(filter(matcher([pattern]), names), source):
            raise RecipeError(
                f"No data file in {repository} matches '{pattern}'. Check `files`. "
                + _offer(pattern, data_among(names, source))
            )
    return data_among(filter(matcher(source.files), names), source)


def _config(
    repository: str, names: list[str], wanted: str | None, card: Mapping[str, Any]
) -> tuple[str, Mapping[str, Any]]:
    """Its name, and what the card says of it. Without configs, a folder's name serves."""
    listed = card.get("configs")
    configs = {
        str(config.get("config_name", "default")): config
        for config in (listed if isinstance(listed, list) else ())
        if isinstance(config, dict)
    }
    if not configs:
        folders = {
            parts[end - 1]: "/".join(parts[:end])
            for parts in (name.split("/") for name in reversed(names))
            for end in range(1, len(parts))
        }
        config = _choice(repository, "config", wanted or "default", [*folders, "default"])
        return config, {"data_dir": folders.get(config, "")}
    marked = (name for name, config in configs.items() if config.get("default") in (True, "true"))
    default = next(marked, next(iter(configs)) if len(configs) == 1 else "default")
    config = _choice(repository, "config", wanted or default, configs)
    return config, configs[config]


def _resolved(repository: str, names: Iterable[str], declared: Mapping[str, Any]) -> _Splits:
    from datasets.data_files import get_data_patterns, resolve_pattern, sanitize_patterns

    splits: _Splits = {}
    with _skeleton(names) as root, suppress(FileNotFoundError):
        base = f"{root}/{declared.get('data_dir') or ''}".rstrip("/")
        try:
            given = declared.get("data_files")
            by_split = sanitize_patterns(given) if given else get_data_patterns(base)
        except (TypeError, ValueError):
            raise RecipeError(
                f"{repository} has a card or file names that give no valid splits. Set `files`."
            ) from None
        for split, patterns in by_split.items():
            found: set[str] = set()
            for pattern in map(str, patterns):
                with suppress(FileNotFoundError):  # a card's patterns stay in its repository
                    is_inside = not (pattern.startswith("/") or ":" in pattern or ".." in pattern)
                    found.update(resolve_pattern(pattern, base) if is_inside else ())
            splits[str(split)] = sorted(Path(path).relative_to(root).as_posix() for path in found)
    return splits


@contextmanager
def _skeleton(names: Iterable[str]) -> Iterator[str]:
    """Empty files of these names, for `datasets` to search."""
    with TemporaryDirectory() as folder:
        for path in (Path(folder, name) for name in names if ".." not in name.split("/")):
            if path.is_relative_to(folder):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
        yield folder


def _of_one_kind(splits: _Splits, usable: set[str]) -> _Splits:
    """One builder reads one kind of file: a JSON file beside Parquet files describes them."""
    formats = Counter(
        format_of(name) for names in splits.values() for name in names if name in usable
    )
    kind = max(formats, key=lambda n: (formats[n], n == "parquet", n != "json"), default=None)
    return {
        split: [name for name in names if name in usable and format_of(name) == kind]
        for split, names in splits.items()
    }


def _refuse_strays(
    repository: str, files: Mapping[str, RemoteFile], splits: _Splits, *, is_declared: bool
) -> None:
    """Where the data lies in archives or behind a script, a readable file is only a stray one."""
    readable = sum(files[name].size or 1 for names in splits.values() for name in names)
    packed = sum(file.size or 1 for name, file in files.items() if _UNREADABLE.fullmatch(name))
    has_script = f"{re.split('[ /]', repository)[-1]}.py" in files
    if not readable or (not is_declared and (has_script or packed > readable)):
        raise RecipeError(
            f"{repository} has no data files that can be read as they are: loading scripts are not "
            f"run, and archives are not opened. Set `files`, or `revision: {CONVERTED}` on "
            "Hugging Face."
        )


def _refuse_lone_held_out(repository: str, splits: _Splits, usable: set[str], folder: str) -> None:
    """Of corpus.jsonl and test.jsonl, `datasets` sees only the second."""
    if len(splits) == 1 and (split := next(iter(splits))) in ("validation", "test"):
        others = sorted(name for name in usable - set(splits[split]) if name.startswith(folder))
        if others:
            raise RecipeError(
                f"{repository} has only the split {split}, and {others[0]} belongs to none. "
                f"Set the source's `files` to read that, or `split: {split}`."
            )


def _converted(
    repository: str, names: list[str], wanted: str | None
) -> tuple[str, _Splits, list[str]]:
    """The hub's own Parquet copies: CONFIG/SPLIT/0000.parquet."""
    found = list(filter(None, map(_CONVERTED_FILE.fullmatch, names)))
    configs = list(dict.fromkeys(match[1] for match in found))
    config = _choice(
        repository, "config", wanted or (configs[0] if len(configs) == 1 else "default"), configs
    )
    splits = defaultdict(list)
    for match in (match for match in found if match[1] == config):
        splits[match[3]].append(match[0])
    partial = sorted({match[3] for match in found if match[1] == config and match[2]})
    warnings = [f"The hub converted only the start of {config}/{split}." for split in partial]
    return config, dict(splits), warnings


def _held_out_among(repository: str, names: list[str]) -> list[str]:
    by_name = splits_among(names)
    if not (suspects := by_name.get("validation", []) + by_name.get("test", [])):
        return []
    return [
        f"{repository} counts {', '.join(suspects[:_MOST_LISTED])} in its train split, though the "
        "names suggest held-out data. To leave them out, set the source's `exclude`."
    ]


def _settings(repository: str, declared: Mapping[str, Any], source: Place) -> dict[str, Any]:
    """The card's parameters for its builder, as the source's settings, where it sets none."""
    settings = {}
    for key in declared.keys() - _OF_THE_CARD - _OF_NO_BEARING:
        if key == "header" and declared[key] in (None, "null") and "names" in declared:
            continue
        if key not in _SETTINGS:
            raise RecipeError(
                f"{repository} has a card that reads its files with `{key}`, which can't be "
                f"followed. Set `files` and the source's own settings, or `revision: {CONVERTED}`."
            )
        setting = _SETTINGS[key]
        if getattr(source, setting) == type(source).model_fields[setting].default:
            settings[setting] = "file" if declared[key] == "document" else declared[key]
    return settings


def _choice(repository: str, key: str, wanted: str, known: Iterable[str]) -> str:
    if wanted not in (names := list(known)):
        raise RecipeError(
            f"{repository} has no {key} '{wanted}'. Set the source's `{key}`. "
            + _offer(wanted, names)
        )
    return wanted


def _offer(wanted: str, known: list[str]) -> str:
    """A data set may have thousands of configs."""
    offer = suggestion(wanted, known)
    if len(known) > _MOST_LISTED and offer.startswith("Choose"):
        return f"It has {len(known):,}, such as: {', '.join(sorted(known)[:_MOST_LISTED])}."
    return offer


def _card(files: Mapping[str, RemoteFile]) -> dict[str, Any]:
    if "README.md" not in files:
        return {}
    with TemporaryDirectory() as folder:
        files["README.md"].fetch(path := Path(folder, "card"))
        front = re.match(r"(?s)\s*---(.*?)\n---", path.read_text("utf-8-sig", "replace"))
    with suppress(yaml.YAMLError):
        if front and isinstance(card := yaml.load(front[1], yaml.BaseLoader), dict):
            return card
    return {}
