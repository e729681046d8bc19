"""The step `embed`: a sentence encoder's vector for each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from tokenkiln.base.settings import NameOrLocation
from tokenkiln.models.heads import ENCODER, encoding_head
from tokenkiln.models.inference import InferenceSettings
from tokenkiln.steps.inference import Measuring, ModelInputs, PlacedModel, Results
from tokenkiln.steps.step import CorpusOperation, Operation, Run, Step

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch


class Embed(Step, InferenceSettings):
    """Add each row's embedding, as sentence-transformers gives it."""

    name = "embed"
    short = "model"
    model: NameOrLocation = Field(ENCODER, description="A hub name or a folder.")
    column: str = Field("embedding", min_length=1, description="Where the vector goes.")
    of: str | None = Field(None, description="The column to read. Default: the row's text.")
    prefix: str = Field("", description="Put before each text, such as E5's 'query: '.")

    @property
    def may_change_rows(self) -> bool:
        return False

    def operations(self, run: Run) -> Sequence[CorpusOperation]:
        model = PlacedModel.find(
            run, self.model, self, partial(encoding_head, has_prefix=bool(self.prefix))
        )
        texts = ModelInputs((self.of,) if self.of else None, model.chunk_bytes, self.prefix)
        return [Measuring(model, texts, self.name, self.column, partial(Vectors, self.column))]


@dataclass(frozen=True)
class Vectors(Operation):
    name = "vectors"
    reads_text = False
    column: str
    results: Results

    def apply(self, batch: "Batch") -> None:
        import pyarrow as pa

        rows, values = self.results.read()
        is_whole = Results.are_numbers(values)
        has_one = np.isin(batch.indexes, rows[is_whole])
        offsets = pa.array(np.cumsum([0, *has_one]) * values.shape[1], pa.int32())
        numbers = pa.array(values[is_whole].ravel())
        batch.measure(
            self.column, pa.ListArray.from_arrays(offsets, numbers, mask=pa.array(~has_one))
        )
