"""The settings of the sources that may hold web pages."""

from pydantic import Field, field_serializer

from tokenkiln.base.settings import Location
from tokenkiln.remote.urls import public_url
from tokenkiln.sources.place import Place
from tokenkiln.web.extraction import Extraction, Extractor


class PageSettings(Place):
    """Where a crawl's archives are, and how to find a page's main text."""

    extractor: Extractor = Field(
        "main",
        title="Extractor",
        description="Of web pages: their main text, what trafilatura finds, or their whole text.",
    )
    base_url: Location | None = Field(
        None,
        title="Crawl's base",
        description="The URL or folder that the paths in a warc.paths.gz start from.",
    )

    @field_serializer("base_url")
    def _base_without_credentials(self, base: str | None) -> str | None:
        return base and public_url(base)


def extraction_of(source: Place) -> Extraction:
    return Extraction.installed(source.extractor if isinstance(source, PageSettings) else "main")
