"""A data set on ModelScope."""

from dataclasses import replace
from typing import ClassVar

from pydantic import Field

from tokenkiln.remote.downloading import Listing
from tokenkiln.sources.files.repositories import RepositorySettings, choose_files
from tokenkiln.sources.sheet_settings import SheetSettings


class ModelScopeSource(RepositorySettings, SheetSettings):
    """A data set on ModelScope."""

    name: ClassVar[str] = "modelscope"
    modelscope: str = Field(min_length=1, title="ModelScope data set", description="As owner/name.")

    def locate(self, output: str) -> Listing:
        from tokenkiln.remote.model_scope import list_modelscope

        revision = self.revision or "master"
        files = list_modelscope(self.modelscope, revision)
        listing = choose_files(f"The data set {self.modelscope}", files, self)
        return replace(
            listing, facts={"modelscope": self.modelscope, "revision": revision} | listing.facts
        )
