"""The step `extract`."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from tokenkiln.records.rows import BadRow, Dropped, json_kind
from tokenkiln.records.views import View
from tokenkiln.steps.step import Operation, Run, Step
from tokenkiln.web.extraction import NO_MAIN_TEXT, Extraction, Extractor, details_of

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch


class Extract(Step):
    """Turn a column of HTML into its text, as a source of web pages does."""

    name = "extract"
    short = "of"
    of: str = Field("html", min_length=1, description="The column that holds the HTML.")
    extractor: Extractor = Field(
        "main",
        description="The page's main text, what trafilatura finds, or its whole text. "
        "`whole` suits a post or an answer with no page around it.",
    )
    column: str = Field("text", min_length=1, description="The column to add or replace.")

    def operations(self, run: Run) -> Sequence[Operation]:
        return [_Extract(self.of, self.column, Extraction.installed(self.extractor))]


@dataclass(frozen=True)
class _Extract(Operation):
    name = "extract_html"
    reads_text = False
    of: str
    column: str
    extraction: Extraction

    def reads(self, view: View) -> Collection[str]:
        return [self.of]

    def apply(self, batch: "Batch") -> None:
        batch.require([of := batch.spelling(self.of)])
        texts, counts = {}, Counter[str]()
        for index, html in zip(batch.indexes.tolist(), batch.values(of), strict=True):
            try:
                if html is None:
                    raise Dropped(NO_MAIN_TEXT)
                if not isinstance(html, str | bytes):
                    raise BadRow(f"the column '{of}' is {json_kind(html)}, not HTML")
                texts[index] = self.extraction.text(html, None, counts)
            except BadRow as bad:
                batch.layer.reject(index, bad)
            except Dropped as dropped:
                batch.layer.drop(index, str(dropped))
        batch.layer.write(self.column, np.array(list(texts), np.int64), list(texts.values()))
        batch.facts["details"] = details_of(counts)
