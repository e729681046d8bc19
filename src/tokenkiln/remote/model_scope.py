"""Data sets on ModelScope."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from tokenkiln.base.errors import TransientError, require_extra
from tokenkiln.remote.downloading import RemoteFile
from tokenkiln.remote.hub_answers import Result, ask_hub
from tokenkiln.remote.web import UNVERSIONED

_BLOCK_BYTES = 2**16
_PAGE_FILES = 200


@dataclass(frozen=True, kw_only=True)
class _ScopeFile(RemoteFile):
    repository: str
    revision: str
    path: str

    def fetch(self, target: Path) -> None:
        """A bare stream: the client's download manager would also probe for a cloud region."""

        def stream() -> None:
            held = target.stat().st_size if target.exists() else 0
            headers = {"Range": f"bytes={held}-"} if 0 < held < (self.size or 0) else {}
            response = _client().download_stream(
                self.repository, "dataset", self.path, self.revision, headers
            )
            with response, target.open("ab" if response.status_code == 206 else "wb") as file:
                file.writelines(response.iter_content(_BLOCK_BYTES))

        _ask(self.repository, stream)


def list_modelscope(name: str, revision: str) -> dict[str, RemoteFile]:
    require_extra("modelscope", "modelscope_hub")
    return {
        path: _ScopeFile(
            name=f"modelscope://{name}/{path}",
            size=file.get("Size") or None,
            checksum=("sha256", file["Sha256"]) if file.get("Sha256") else None,
            version=f"git:{file['BlobId']}"
            if file.get("BlobId")
            else UNVERSIONED + uuid.uuid4().hex,
            repository=name,
            revision=revision,
            path=path,
        )
        for path, file in _tree(name, revision).items()
        if file.get("Type") != "tree" and path != f"{name.rpartition('/')[2]}.json"  # its settings
    }


def _tree(name: str, revision: str) -> dict[str, dict[str, Any]]:
    """Page until the stated total. The client's own listing stops at any short page."""
    client, files = _client(), dict[str, dict[str, Any]]()
    pages, total = count(1), None
    query = {"Revision": revision, "Recursive": "True", "PageSize": _PAGE_FILES}

    def page(number: int) -> Any:
        path, page_query = f"datasets/{name}/repo/tree", query | {"PageNumber": number}
        return _ask(
            name,
            lambda: client._request_repo_tree(
                path, page_query, repo_id=name, authorized=number > 1
            ).json(),
        )

    while total is None or len(files) < total:
        before, answer = len(files), page(next(pages))
        data = answer.get("Data") or {}
        total = answer.get("TotalCount") or data.get("TotalCount") or total
        files |= {file["Path"]: file for file in data.get("Files") or ()}
        if len(files) == before:
            break
    if len(files) < (total or 0):
        raise TransientError(
            f"ModelScope listed {len(files):,} of the {total:,} files of {name}. Run again."
        )
    return files


def _client() -> Any:
    from modelscope_hub import HubApi, HubConfig

    return HubApi(HubConfig()).legacy  # the default config reads the environment only once


def _ask(name: str, request: Callable[[], Result]) -> Result:
    absent = (
        f"ModelScope doesn't offer the data set '{name}'. Check `modelscope` and `revision`; "
        "for a private one, set MODELSCOPE_API_TOKEN."
    )
    return ask_hub("ModelScope", f"the data set '{name}'", absent, request)
