"""What a mix gave: its figures and warnings, for the summary and for `plan`."""

from typing import NamedTuple

from tokenkiln.base.errors import DataError
from tokenkiln.base.progress import foretell
from tokenkiln.recipes.token_flows import TokenRecipe
from tokenkiln.records.account import Account
from tokenkiln.sources.place import source_names

_TOLERANCE = 0.01
_MANY_EPOCHS = 4
_OTHERS = "(other values)"


class Share(NamedTuple):
    """A source's or a value's, in one phase."""

    name: str
    size: int = 1
    """Its training tokens, each record counted once."""
    weight: float = 0.0
    tokens: int = 0
    total_tokens: int = 0
    """With the earlier phases'."""

    @property
    def total_epochs(self) -> float:
        return self.total_tokens / self.size


class MixReport:
    def __init__(self, account: Account, recipe: TokenRecipe) -> None:
        self._account, self._recipe = account, recipe
        self._latest: dict[str, Share] = {}

    def add(self, phase: str, wanted: int, total: int, shares: list[Share]) -> None:
        where = f" in {phase}" if self._recipe.phases else ""
        if not total:
            raise DataError(
                f"`total_tokens` is {wanted:,}{where}, too few for one record. Raise it."
            )
        figures = self._account.details.setdefault("mix", {})
        figures = figures.setdefault(phase, {}) if self._recipe.phases else figures
        self._say(f"The split {phase} will have {total:,} tokens:")
        for share in shares:
            self._latest[share.name] = share
            reached, epochs = share.tokens / total, share.tokens / share.size
            figures[share.name] = _figures(share.weight, share.tokens, total)
            figures[share.name]["epochs"] = round(epochs, 4)
            line = f"  {share.name}{where}: {reached:.1%}, {share.tokens:,} tokens"
            line += f", {epochs:.2f} epochs"
            if self._recipe.phases:
                figures[share.name]["total_epochs"] = round(share.total_epochs, 4)
                line += f" ({share.total_epochs:.2f} so far)"
            self._say(line)
        if rest := total - sum(share.tokens for share in shares):
            figures[_OTHERS] = _figures(1 - sum(share.weight for share in shares), rest, total)
            self._say(f"  {_OTHERS}{where}: {rest / total:.1%}, {rest:,} tokens")
        if abs(total / wanted - 1) > _TOLERANCE:
            self.warn(
                f"The {phase} split has {total:,} tokens, not {wanted:,}, because records are "
                "never cut. Raise `total_tokens` to come closer."
            )
        for share in shares:
            if abs(share.tokens / total - share.weight) > _TOLERANCE:
                self.warn(
                    f"{share.name} has {share.tokens / total:.1%} of the tokens{where}, not "
                    f"{share.weight:.1%}, because records are never cut. Raise `total_tokens` to "
                    "come closer."
                )

    def close(self) -> None:
        """Epochs add up over the phases."""
        sources = self._recipe.sources
        repeats = dict(zip(source_names(sources), (s.repeat for s in sources), strict=True))
        for name, share in self._latest.items():
            if share.total_epochs > max(_MANY_EPOCHS, repeats.get(name, 1)) + 0.5:
                self.warn(
                    f"{name} is repeated for {share.total_epochs:,.0f} epochs to reach its "
                    f"{share.total_tokens:,} tokens, and a model may learn it by heart. "
                    "Lower `total_tokens` or its `weight`, or add data."
                )

    def warn(self, warning: str) -> None:
        self._account.warnings.append(warning)
        self._say(f"warning: {warning}")

    def _say(self, line: str) -> None:
        foretell(lambda: line)


def _figures(weight: float, tokens: int, total: int) -> dict[str, float]:
    return {"weight": round(weight, 4), "share": round(tokens / total, 4), "tokens": tokens}
