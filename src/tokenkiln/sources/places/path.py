"""Files on this machine, or at a URL."""

from typing import ClassVar

from pydantic import Field, field_serializer

from tokenkiln.base.settings import Location, is_url
from tokenkiln.remote.downloading import Listing
from tokenkiln.remote.urls import public_url
from tokenkiln.sources.dump_settings import DumpSettings
from tokenkiln.sources.page_settings import PageSettings
from tokenkiln.sources.sheet_settings import SheetSettings


class PathSource(DumpSettings, PageSettings, SheetSettings):
    """Files, here or at a URL."""

    name: ClassVar[str] = "path"
    path: Location = Field(title="Path", description="A file, a folder, a glob or a URL.")

    @property
    def local_path(self) -> str | None:
        return None if is_url(self.path) else self.path

    def locate(self, output: str) -> Listing:
        from tokenkiln.sources.files.remote_folders import list_location

        return list_location(self.path, self, output)

    @field_serializer("path")
    def _without_credentials(self, path: str) -> str:
        return public_url(path)
