"""The folder that `datasets.load_from_disk` opens, written without importing datasets."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tokenkiln.store.files import FileRef, digest_json, write_json
from tokenkiln.store.stages import Facts, Job, stage
from tokenkiln.store.workspace import Entry


def arrow_name(split: str, number: int, count: int, folder: str = "hf") -> str:
    """Where one of a split's Arrow streams goes."""
    return f"{folder}/{split}/data-{number:05d}-of-{count:05d}.arrow"


def index_of(entries: Sequence[Entry]) -> Job:
    """The job that describes the Arrow streams in these entries as one DatasetDict."""
    files = {name: file for entry in entries for name, file in entry.files().items()}
    return index(list(files), files).about("DatasetDict")


@stage("index", version=1)
def index(out: Path, names: Sequence[str], files: Mapping[str, FileRef]) -> Facts:
    splits: dict[Path, list[str]] = {}
    for name in names:
        splits.setdefault(Path(name).parent, []).append(name)
    for folder, file_names in splits.items():
        state: Facts = {
            "_data_files": [{"filename": Path(name).name} for name in file_names],
            # datasets caches `map` by this, so it must follow the content.
            "_fingerprint": digest_json([files[name].digest for name in file_names])[:16],
            "_format_columns": None,
            "_format_kwargs": {},
            "_format_type": None,
            "_output_all_columns": False,
            "_split": folder.name,
        }
        write_json(out / folder / "state.json", state)
        write_json(out / folder / "dataset_info.json", {})
    write_json(
        out / folder.parent / "dataset_dict.json", {"splits": [each.name for each in splits]}
    )
    return {}
