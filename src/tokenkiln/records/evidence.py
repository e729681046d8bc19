"""Values by which a job judged its rows, and that no view holds. Only those who ask read them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenkiln.records.ragged import Array
from tokenkiln.store.files import digest_bytes
from tokenkiln.store.workspace import Entry

if TYPE_CHECKING:
    import pyarrow as pa


def write_evidence(
    out: Path, name: str, indexes: Array, values: "Sequence[Any] | Array | pa.Array"
) -> None:
    """For the rows at these indexes, which ascend."""
    if len(indexes):
        from tokenkiln.records.columns import to_column, write_column

        write_column(out / _file_name(name), indexes, to_column(values))


def has_evidence(entry: Entry, name: str) -> bool:
    return _file_name(name) in entry.checksums


def read_evidence(entry: Entry, name: str, indexes: Array) -> "pa.Array | None":
    """With a null for each row that has none. None if the job wrote no such values."""
    if not has_evidence(entry, name):
        return None
    from tokenkiln.records.columns import read_column, values_at

    return values_at(*read_column(entry.file(_file_name(name)).path), indexes)


def _file_name(name: str) -> str:
    return f".evidence-{digest_bytes(name.encode())[:16]}.arrow"
