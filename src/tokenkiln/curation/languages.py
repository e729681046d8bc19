"""Language identification, by py3langid's bundled model."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tokenkiln.curation.texts import Record, own_text
from tokenkiln.curation.verdicts import write_verdicts
from tokenkiln.errors import RecipeError
from tokenkiln.records.ragged import Array
from tokenkiln.records.tables import Table
from tokenkiln.store.stages import Facts, stage

_WINDOWS, _WINDOW_CHARACTERS = 4, 250
# The model's finer labels, which someone who asks for the language expects to keep.
_VARIETIES = {"zh": ("wuu", "yue"), "ar": ("ary", "arz"), "no": ("nn",)}


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)


@stage("languages", version=1)
def check_languages(out: Path, languages: Sequence[str], library: str) -> Facts:
    """The model's labels for these languages. `library` is its version, for the key."""
    known = _identifier().labels
    for language in languages:
        if language not in known:
            raise RecipeError(
                f"filters.languages: '{language}' is not a language that can be identified. "
                f"Choose from: {', '.join(sorted(known))}."
            )
    varieties = (label for language in languages for label in _VARIETIES.get(language, ()))
    return {"labels": sorted({*languages, *varieties})}


@stage("filter", version=1)
def keep_languages(out: Path, data: Table, labels: Sequence[str], library: str) -> Facts:
    def judge(records: list[Record]) -> list[Array]:
        found = (_identifier().classify(_excerpt(own_text(record)))[0] for record in records)
        return [np.array([label not in labels for label in found])]

    return write_verdicts(out, data, ["language"], judge)


def _excerpt(text: str) -> str:
    """Windows from all through the text, since its start is often a menu or a licence."""
    if len(text) <= _WINDOWS * _WINDOW_CHARACTERS:
        return text
    step = (len(text) - _WINDOW_CHARACTERS) // (_WINDOWS - 1)
    return " ".join(text[n * step : n * step + _WINDOW_CHARACTERS] for n in range(_WINDOWS))
