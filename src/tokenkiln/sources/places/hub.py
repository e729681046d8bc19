"""A data set on the Hugging Face hub."""

from dataclasses import replace
from typing import ClassVar

from pydantic import Field

from tokenkiln.remote.downloading import Listing
from tokenkiln.sources.files.repositories import RepositorySettings, choose_files
from tokenkiln.sources.sheet_settings import SheetSettings


class HubSource(RepositorySettings, SheetSettings):
    """A data set on the Hugging Face hub."""

    name: ClassVar[str] = "hub"
    hub: str = Field(min_length=1, title="Hugging Face data set", description="As owner/name.")

    def locate(self, output: str) -> Listing:
        from tokenkiln.remote.hugging_face import list_hub

        files, commit, card = list_hub(self.hub, self.revision)
        listing = choose_files(f"The data set {self.hub}", files, self, card)
        return replace(listing, facts={"hub": self.hub, "revision": commit} | listing.facts)
