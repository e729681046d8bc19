"""MediaWiki dumps, whose articles become rows."""

from collections.abc import Sequence

from tokenkiln.records.account import Account
from tokenkiln.sources.reader import BuildAll, LoadedFile, Reader, SourceFile


class MediaWiki(Reader):
    name = "mediawiki"
    options = ("encoding", "variant", "keep_closing_sections", "templates")
    suffixes = (".xml",)
    bytes_together = 2**26

    def load(
        self, files: Sequence[SourceFile], build_all: BuildAll, account: Account
    ) -> list[LoadedFile]:
        from tokenkiln.sources.readers.mediawiki.jobs import load_dumps

        return load_dumps(files, build_all, account)
