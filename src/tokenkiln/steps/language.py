"""The step `language`: identification by py3langid's bundled model."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from tokenkiln.base.errors import RecipeError
from tokenkiln.models.language_id import VARIETIES, identifier
from tokenkiln.steps.step import RowStep
from tokenkiln.store.stages import Facts, stage

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch


class Language(RowStep):
    """Add `language`, the likeliest, and `language_score`, its probability."""

    name = "language"
    only_judges = True
    version = 4
    libraries = ("py3langid", "unicodedata")
    is_quick = True
    varieties: bool = Field(
        False, description="Tell wuu and yue from zh, ary and arz from ar, nn from no, hbo from he."
    )

    def apply(self, batch: "Batch") -> None:
        labels, scores = identifier().identify(batch.texts(), self.varieties)
        batch.measure("language", labels)
        batch.measure("language_score", scores.round(6))


@stage("languages", version=2, libraries=("py3langid",))
def labels_for(out: Path, languages: Sequence[str]) -> Facts:
    """The model's labels for these languages."""
    known = identifier().labels
    for language in languages:
        if language not in known:
            raise RecipeError(
                f"filters.languages: '{language}' is not a language that can be identified. "
                f"Choose from: {', '.join(sorted(known))}."
            )
    varieties = (label for language in languages for label in VARIETIES.get(language, ()))
    return {"labels": sorted({*languages, *varieties})}
