"""A page's address, which holds all that was chosen. So Back, reloading and bookmarks work."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from urllib.parse import urlencode

from tokenkiln.ask.browse import Filter
from tokenkiln.base.errors import RecipeError

TESTS = {"is": "=", "min": "≥", "max": "≤"}
"""A filter is a parameter such as `min.words=50`."""


@dataclass(frozen=True)
class Address:
    path: str
    parameters: Mapping[str, str]

    @classmethod
    def of(cls, path: str, given: Mapping[str, str]) -> "Address":
        parameters = dict(given)
        # The form that adds a filter sends it in three parts.
        column, test, value = (parameters.pop(name, "") for name in ("column", "test", "value"))
        return cls(path, parameters | ({f"{test}.{column}": value} if value else {}))

    def __str__(self) -> str:
        return f"./{self.path}?{urlencode(self.parameters)}"

    def get(self, name: str) -> str:
        return self.parameters.get(name, "")

    def number(self, name: str) -> float | None:
        if not (text := self.get(name)):
            return None
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise RecipeError(f"{name} must be a number, such as 50 or 0.5, and not '{text}'.")
        return number

    def whole(self, name: str, least: int = 0) -> int:
        return min(max(int(self.number(name) or 0), least), 2**40)

    def to(self, path: str, **parameters: object) -> "Address":
        """Another page, with nothing chosen but this."""
        return Address(path, {"token": self.get("token")}).changed(parameters)

    def changed(self, changes: Mapping[str, object]) -> "Address":
        """None removes a parameter. A list begins again at its first page."""
        merged = {**self.parameters, "page": None, "count": None, **changes}
        return Address(self.path, {k: str(v) for k, v in merged.items() if v is not None})

    def filtered(self, chosen: Filter) -> "Address":
        changes: dict[str, object] = {f"is.{name}": value for name, value in chosen.equal.items()}
        for name, (least, most) in chosen.between.items():
            changes |= {f"min.{name}": plain(least), f"max.{name}": plain(most)}
        return self.changed(changes | {"q": chosen.search or None})

    def tests(self) -> list[tuple[str, str, str]]:
        """Each filter's test, column and value."""
        parts = ((*key.partition(".")[::2], value) for key, value in self.parameters.items())
        return [(test, column, value) for test, column, value in parts if test in TESTS]

    def filter(self, columns: Collection[str] | None = None) -> Filter:
        """With `columns`, only the tests of those, and no search."""
        tests = [each for each in self.tests() if columns is None or each[1] in columns]
        return Filter(
            {column: value for test, column, value in tests if test == "is"},
            {
                column: (self.number(f"min.{column}"), self.number(f"max.{column}"))
                for test, column, _ in tests
                if test != "is"
            },
            self.get("q") if columns is None else "",
        )


def plain(number: float | None) -> str | None:
    """As it would be typed, and with no digit lost."""
    return None if number is None else repr(number).removesuffix(".0")
