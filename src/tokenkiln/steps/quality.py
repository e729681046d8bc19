"""The step `quality`: logistic regression on hashed words, word pairs and characters."""

import heapq
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field
from xxhash import xxh3_64_intdigest

from tokenkiln.base.errors import DataError
from tokenkiln.chat.read.layouts import read_conversation
from tokenkiln.chat.read.pairs import read_pair
from tokenkiln.chat.read.record_text import own_text
from tokenkiln.records.hashing import mix
from tokenkiln.records.ragged import Array, Ragged
from tokenkiln.records.rows import BadRow, Dropped
from tokenkiln.sources.fields import TEXT_FIELDS
from tokenkiln.sources.specs import ReferenceSource
from tokenkiln.steps.references import Reference
from tokenkiln.steps.step import Listed, Operation, Run, Step
from tokenkiln.steps.words import Words, code_points, in_parts, spread
from tokenkiln.store.files import FileRef
from tokenkiln.store.stages import Facts, stage

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

_FEATURES = 2**20
_READ_CHARACTERS = 3000
_FEWEST_EXAMPLES, _MOST_EXAMPLES = 5, 10_000
_HELD_OUT_EVERY = 5
_BATCH = 128
WEIGHTS = "weights.npy"


class Quality(Step):
    """Add `quality`: the probability that the text is like your good examples, not the bad."""

    name = "quality"
    only_judges = True
    good: Listed[ReferenceSource] = Field(
        min_length=1, description="Sources of records like those to keep."
    )
    bad: Listed[ReferenceSource] = Field(
        min_length=1, description="Sources of records like those to drop."
    )
    column: str = Field("quality", description="The new column's name.")

    def operations(self, run: Run) -> Sequence[Operation]:
        good, bad = (
            [shard for file in run.references(sources).values() for shard in file]
            for sources in (self.good, self.bad)
        )
        model = run.build(train_classifier(good, bad))
        run.account.details[self.column] = model.facts
        return [Classifying(model.file(WEIGHTS), self.column)]


@dataclass(frozen=True)
class Classifying(Operation):
    """Needs numpy alone, so no worker pays for importing scikit-learn."""

    name = "quality"
    libraries = ("unicodedata",)
    is_quick = True
    weights: FileRef
    column: str

    def apply(self, batch: "Batch") -> None:
        model, odds = np.load(self.weights.path), [np.empty(0)]
        for texts in in_parts(batch.texts()):
            rows = _features(texts)
            sums = np.bincount(spread(rows.lengths)[0], model[rows.values], len(rows))
            odds.append(sums * _scales(rows) + model[-1])
        batch.measure(self.column, np.exp(-np.logaddexp(0, -np.concatenate(odds))))


@stage("train_classifier", version=3, libraries=("scikit-learn", "unicodedata"))
def train_classifier(out: Path, good: Sequence[Reference], bad: Sequence[Reference]) -> Facts:
    """Measures a model that never saw a fifth of the examples, then trains on all of them."""
    from scipy.sparse import csr_matrix
    from sklearn.linear_model import LogisticRegression

    goods, bads = _examples(good, "good"), _examples(bad, "bad")
    texts = goods + bads
    rows = Ragged.join([_features(texts[at : at + _BATCH]) for at in range(0, len(texts), _BATCH)])
    values = np.repeat(_scales(rows), rows.lengths)
    matrix = csr_matrix((values, rows.values, rows.offsets), (len(texts), _FEATURES))
    is_good, numbers = spread(np.array([len(goods), len(bads)]))
    is_good, is_held_out = is_good == 0, numbers % _HELD_OUT_EVERY == 0

    model = LogisticRegression(C=10, class_weight="balanced", solver="liblinear", random_state=0)
    model.fit(matrix[~is_held_out], is_good[~is_held_out])
    accuracy = model.score(matrix[is_held_out], is_good[is_held_out])
    model.fit(matrix, is_good)
    np.save(out / WEIGHTS, np.append(model.coef_, model.intercept_).astype(np.float32))
    measured = {"held_out": int(is_held_out.sum()), "held_out_accuracy": round(accuracy, 4)}
    return {"good": len(goods), "bad": len(bads), **measured}


def _examples(references: Sequence[Reference], kind: str) -> list[str]:
    """An even sample of the distinct texts, in an order that doesn't depend on the files'."""
    texts: list[str] = []
    for reference in references:
        found = {_text_of(value)[:_READ_CHARACTERS] for value in reference.values()}
        usable = {text for text in found if text.strip()}.union(texts)
        texts = heapq.nsmallest(_MOST_EXAMPLES, usable, lambda t: xxh3_64_intdigest(t.encode()))
    if len(texts) < _FEWEST_EXAMPLES:
        raise DataError(
            f"quality.{kind} has {len(texts)} distinct texts, and training needs "
            f"{_FEWEST_EXAMPLES}. Add examples: a few hundred of each kind work well."
        )
    return texts


def _text_of(value: object) -> str:
    """What the filter would read of it. A label or a system prompt would give its class away."""
    if isinstance(value, str):
        return value
    row = value if isinstance(value, dict) else {"messages": value}
    if text := next((row[name] for name in TEXT_FIELDS if isinstance(row.get(name), str)), None):
        return str(text)
    with suppress(BadRow, Dropped):
        is_pair = "chosen" in row
        chat = (
            read_pair(row, None, None, None)[0] if is_pair else read_conversation(row, None, None)
        )
        return own_text({"messages": chat.messages})
    return own_text(row)


def _features(texts: list[str]) -> Ragged:
    """Each text's distinct features. Characters keep the case and punctuation that words lose."""
    texts = [text[:_READ_CHARACTERS] for text in texts]
    words = Words(texts)
    characters = Ragged.from_rows([code_points("".join(set(text))) for text in texts], np.uint64)
    keys = [
        spread(kind.lengths)[0] * _FEATURES + (mix(kind.values, salt) % _FEATURES).astype(np.int64)
        for salt, kind in enumerate([words.shingles(1), words.shingles(2), characters])
    ]
    ordered = np.sort(np.concatenate(keys))
    distinct = ordered[np.diff(ordered, prepend=-1) > 0]
    offsets = np.searchsorted(distinct, np.arange(len(texts) + 1) * _FEATURES)
    return Ragged((distinct % _FEATURES).astype(np.int32), offsets)


def _scales(rows: Ragged) -> Array:
    """What gives every text's vector the length 1."""
    return np.asarray(1 / np.sqrt(np.maximum(rows.lengths, 1)))
