"""The task `publish`: putting a finished data set where the recipe wants it."""

from collections.abc import Mapping
from pathlib import Path

from tokenkiln.output.publishing import publish_folder
from tokenkiln.recipes import Recipe
from tokenkiln.store.files import FileRef
from tokenkiln.summary import Summary
from tokenkiln.tasks.kiln import Kiln, Work


class _Publish(Work):
    def __init__(self, kiln: Kiln, output: Path, files: Mapping[str, FileRef]) -> None:
        self.kiln, self.output, self.files, self.label = kiln, output, files, output.name

    def perform(self) -> tuple[None, bool]:
        changed = self.kiln.pool.call(publish_folder, self.output, self.files, self.kiln.workspace)
        return None, not changed


def deliver(
    kiln: Kiln, recipe: Recipe, files: Mapping[str, FileRef], splits: dict[str, dict[str, int]]
) -> Summary:
    """`files` are the whole output folder, manifest included."""
    kiln.perform_all("publish", [_Publish(kiln, Path(recipe.output), files)])
    return Summary(
        output=recipe.output,
        records=kiln.account.counts,
        stages=kiln.stages,
        splits=splits,
        details=kiln.account.details,
        warnings=kiln.account.warnings,
    )
