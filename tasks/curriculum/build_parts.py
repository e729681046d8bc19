"""Building a curriculum's parts, and gathering them into one output."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from prefect import Flow
from prefect.context import FlowRunContext

from tokenkiln.base.errors import DataError
from tokenkiln.curriculum.divide import MIDTRAIN, PRETRAIN
from tokenkiln.formats.export import FORMATS
from tokenkiln.recipes.curriculum_flow import CurriculumSettings
from tokenkiln.recipes.token_flows import TokenRecipe
from tokenkiln.records.account import Account
from tokenkiln.sources.corpus import Corpus
from tokenkiln.sources.place import source_names
from tokenkiln.store.files import FileRef
from tokenkiln.tasks.curriculum.split_sources import Share
from tokenkiln.tasks.engine.kiln import Kiln
from tokenkiln.tasks.publish.assemble import Assembled, Product, assemble
from tokenkiln.tokenizers.encoder import Tokenizer

Part = TypeVar("Part", bound=TokenRecipe)


class Parts:
    """Builds each part as a sub-flow. None publishes by itself, so the whole appears at once."""

    def __init__(
        self,
        kiln: Kiln,
        recipe: CurriculumSettings,
        shares: dict[str, Share],
        tokenizer: Tokenizer,
        scratch: Path,
    ) -> None:
        self._recipe, self._shares = recipe, shares
        self._kiln, self._tokenizer, self._scratch = kiln, tokenizer, scratch
        self._files: dict[str, FileRef] = dict(tokenizer.files)
        self._splits: dict[str, dict[str, int]] = {}
        self._parts: dict[str, Assembled] = {}

    def build(
        self,
        name: str,
        model: type[Part],
        make: Callable[[Kiln, Part, Corpus], Product],
        **settings: Any,
    ) -> None:
        """Build a part, if it has rows. Its recipe is the curriculum's, with `own` settings."""
        if name not in self._shares:
            return
        share, kind = self._shares[name], "text" if name in (PRETRAIN, MIDTRAIN) else "chat"
        shared = {key: value for key, value in self._recipe if key in model.model_fields}
        formats = [each for each in self._recipe.formats if kind in FORMATS[each].takes]
        recipe = model(**shared | {"sources": share.sources, "formats": formats} | settings)
        recipe = recipe.located(self._recipe.folder)
        kiln, account = self._kiln, Account(source_names(share.sources))
        account.described, account.remarks = kiln.account.described, list(kiln.account.remarks)
        for piece in share.corpus.pieces:
            account.sources[piece.source_index].count({}, read=piece.view.count or 0)

        def sub_flow() -> None:
            (self._scratch / name).mkdir()
            product = make(kiln, recipe, share.corpus)
            files = {_renamed(path, name): file for path, file in product.files.items()}
            product = replace(product, files=files)
            whole = assemble(kiln, recipe, share.corpus, product, self._scratch / name, name)
            self._parts[name] = whole
            self._files |= {f"{name}/{path}": file for path, file in whole.files.items()}
            self._splits |= {f"{name}/{split}": counts for split, counts in product.splits.items()}

        flow_name = PRETRAIN if name == MIDTRAIN else name
        flow = Flow(sub_flow, name=flow_name, flow_run_name=name, persist_result=False)
        try:
            with kiln.counting_in(account):
                (flow if FlowRunContext.get() else sub_flow)()  # a plan runs outside Prefect
        except DataError as error:
            raise DataError(f"{name}: {error}") from error
        self._take_in(name, account, share.numbers)

    def product(self) -> Product:
        facts = {"name": self._tokenizer.name, **self._tokenizer.facts}
        remark = f"Each of these folders is a whole data set: {', '.join(self._parts)}."
        self._kiln.account.remarks.append(remark)
        described = {"tokenizer": facts, "parts": list(self._parts)}
        return Product("curriculum", self._files, self._splits, described, self._parts)

    def _take_in(self, name: str, of_part: Account, numbers: list[int]) -> None:
        account = self._kiln.account
        for number, source in zip(numbers, of_part.sources, strict=True):
            whole = account.sources[number]
            whole.count(source.dropped)
            whole.reading = source.reading or whole.reading
        account.details[name] = of_part.counts.model_dump() | of_part.details
        account.warnings += [type(warning)(f"{name}: {warning}") for warning in of_part.warnings]
        account.parts[name] = of_part


def _renamed(path: str, part: str) -> str:
    """Cortex names its long-context files after their stage."""
    return path.replace("/pretrain_data_", f"/{part}_data_") if path.startswith("cortex/") else path
