"""The step `generate`: an LLM writes a column, or a conversation's next turn."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from tokenkiln.models.endpoint import Address, AskingSettings, extra_keys, mapping_in
from tokenkiln.models.schemas import response_format, typed_schema, validator_for
from tokenkiln.steps.generate.operations import Generation, Reply, Requests, Samples
from tokenkiln.steps.row_templates import RowTemplate
from tokenkiln.steps.step import CorpusOperation, Listed, Operation, Run, Step

_SAMPLING = ("max_tokens", "temperature", "top_p", "seed", "stop")


class Generate(Step, AskingSettings):
    """Ask a server with OpenAI's protocol about each row. Each answer is paid for once."""

    name = "generate"
    model: str = Field(min_length=1, description="The model's name on the server.")
    endpoint: Address = Field(description="The server's URL, such as http://127.0.0.1:8000/v1.")
    prompt: RowTemplate | None = Field(
        None, description="Jinja over the row. Without it, the row's own conversation is sent."
    )
    system: RowTemplate | None = Field(None, description="The system prompt: Jinja over the row.")
    column: str | None = Field(
        None,
        min_length=1,
        description="Where the answer goes. Default: response, or a conversation's list of turns.",
    )
    samples: int = Field(1, ge=1, le=1024, description="How many answers each row gets.")
    samples_as: Literal["rows", "columns"] = Field(
        "rows", description="A row for each, numbered in `sample`; or COLUMN_0, COLUMN_1, ..."
    )
    json_schema: dict[str, Any] | str | None = Field(
        None, description="A JSON schema, which makes the column hold the parsed answer."
    )
    max_tokens: int | None = Field(None, gt=0, description="An answer that is cut off is dropped.")
    temperature: float | None = Field(None, ge=0)
    top_p: float | None = Field(None, gt=0, le=1)
    seed: int | None = Field(None, description="Each further sample adds one to it.")
    stop: Listed[str] | None = None

    @field_validator("json_schema")
    @classmethod
    def _is_schema(cls, given: dict[str, Any] | str | None) -> dict[str, Any] | str | None:
        if given is not None:
            validator_for(mapping_in(given, typed_schema))
        return given

    @model_validator(mode="after")
    def _samples_differ(self) -> Self:
        if self.samples > 1 and self.temperature == 0:
            raise ValueError("at `temperature: 0` all samples are alike. Raise it, or ask for one.")
        return self

    def operations(self, run: Run) -> Sequence[Operation | CorpusOperation]:
        sampling = {name: getattr(self, name) for name in _SAMPLING}
        body = {name: value for name, value in sampling.items() if value is not None}
        schema = None if self.json_schema is None else mapping_in(self.json_schema, typed_schema)
        if schema is not None:
            body["response_format"] = response_format(schema)
        body |= extra_keys(self.extra_body) | {"model": self.model}
        as_rows = self.samples > 1 and self.samples_as == "rows"
        each = 1 if as_rows else self.samples
        requests = Requests(body, self.prompt, self.system, each, as_rows, self.column)
        continues = self.prompt is None and schema is None and each == 1
        reply = Reply(self.column, each, schema, continues)
        generation = Generation(requests, reply, self.server(self.endpoint, self.model))
        return [Samples(self.samples), generation] if as_rows else [generation]
