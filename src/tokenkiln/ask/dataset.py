"""What `tokenkiln.open` returns: a data set that can also be asked."""

import warnings
from os import PathLike
from typing import TYPE_CHECKING

from tokenkiln.output.dataset import Dataset, find_output
from tokenkiln.output.manifest import read_manifest

if TYPE_CHECKING:
    import pyarrow as pa


class AskableDataset(Dataset):
    def query(
        self, sql: str, *, workspace: str | None = None, dropped_output: str | None = None
    ) -> "pa.Table":
        """DuckDB's SQL over the tables `kept` and `dropped`.

        For `dropped`, give the run's workspace or its `dropped_output` if another machine ran it.
        """
        from tokenkiln.ask.tables import Tables

        with Tables(self, workspace, dropped_output) as tables:
            result = tables.query(sql)
        for warning in tables.warnings:
            warnings.warn(warning, stacklevel=2)
        return result


def open_askable(path: str | PathLike[str]) -> AskableDataset:
    folder = find_output(path)
    return AskableDataset(folder, read_manifest(folder))
