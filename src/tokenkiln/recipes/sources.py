"""A recipe's own source, which may have steps."""

from typing import Annotated

from pydantic import AfterValidator, ValidationInfo

from tokenkiln.sources.place import Place
from tokenkiln.sources.specs import AnySource
from tokenkiln.steps.step import parse_step


def _with_parsed_steps(source: Place, info: ValidationInfo) -> Place:
    steps = []
    for number, given in enumerate(source.steps):
        try:
            steps.append(parse_step(given, info))
        except ValueError as error:
            raise ValueError(f"steps.{number}: {error}") from None
    return source.model_copy(update={"steps": steps}) if steps else source


Source = Annotated[AnySource, AfterValidator(_with_parsed_steps)]
