"""What a step is. A recipe names steps; each becomes operations, and each of those a layer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Protocol, Self, TypeVar

from pydantic import (
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    model_serializer,
)

from tokenkiln.base.errors import RecipeError
from tokenkiln.base.recipe_files import parse_yaml
from tokenkiln.base.registry import Registry
from tokenkiln.base.settings import Settings
from tokenkiln.base.validation import problems_in
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.models.lanes import Lanes
from tokenkiln.records.account import Account
from tokenkiln.records.layers import Layer
from tokenkiln.records.views import View
from tokenkiln.sources.place import Place
from tokenkiln.sources.row_reader import RowReader, reader_of
from tokenkiln.steps.references import Reference
from tokenkiln.store.files import FileRef
from tokenkiln.store.keys import Versioned
from tokenkiln.store.stages import Cost, Facts, Job
from tokenkiln.store.workspace import Entry

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch
    from tokenkiln.tokenizers.encoder import Encoder
    from tokenkiln.tokenizers.spec import TokenizerSpec

Result = TypeVar("Result")
Item = TypeVar("Item")
Listed = Annotated[list[Item], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
"""A list, of which one string needs no brackets."""
Columns = Annotated[Listed[str], Field(min_length=1)]


@dataclass(frozen=True)
class Encoded:
    """What the flow's encoder makes of a shard."""

    tables: Sequence[Entry]
    """Its records; then, to measure them, those that were too long."""
    ledgers: Sequence[Entry]
    """Their verdicts are on the rows that the flow won't write."""


class Run(Protocol):
    """What a step may ask of the run, in the flow's process."""

    @property
    def account(self) -> Account: ...

    @property
    def written_columns(self) -> tuple[str, ...] | None:
        """The columns that the output holds beside the text. None is all of them."""

    @property
    def lanes(self) -> Lanes:
        """For the steps that run a model."""

    def build(self, job: Job) -> Entry: ...

    def build_all(self, jobs: Iterable[Job]) -> list[Entry]: ...

    def call(self, name: str, label: str, function: Callable[..., Result], *args: Any) -> Result:
        """A task that is never cached."""

    def references(
        self, sources: Sequence[Place], *, held_out: bool = False
    ) -> dict[str, list[Reference]]:
        """The shards of each file of some other sources. Their rows are not the run's records."""

    def survey(
        self, sources: Sequence[Place], operations: Sequence["Operation"]
    ) -> list[list[Layer]]:
        """Each operation's layers over the shards of some other sources."""

    def also_survey(self, operation: "Operation") -> list[Layer]:
        """In `decide`: a second survey of the same shards. It must drop and change nothing."""

    def encoder(self, tokenizer: "TokenizerSpec | None") -> "Encoder | None":
        """Of this tokenizer, or else of the recipe's, if it has one."""

    @property
    def can_encode(self) -> bool:
        """Whether the flow makes one record of token ids of each row."""

    def encode(self, *, to_measure: bool) -> list[Encoded]:
        """In `decide`: each shard through the flow's own jobs, which it finds cached later."""

    @property
    def is_final(self) -> bool:
        """In `decide`: whether no later step may change a row."""


class Operation(Versioned, ABC):
    """Work on one shard. It is a frozen dataclass or a model, and its fields are its cache key."""

    name: ClassVar[str]
    """Of its stage, in summaries and in the workspace."""
    reads_text: ClassVar[bool] = True
    """Whether it needs the rows' reader. If so, rows that this can't read are bad rows."""
    may_read_text: ClassVar[bool] = False
    """Whether it can use the rows' reader, and does without where they are plain columns."""
    is_quick: ClassVar[bool] = False
    """Quick, and safe on any row: it then sees dropped rows too, so no threshold reruns it."""
    makes_rows: ClassVar[bool] = False
    cost: ClassVar[Cost] = "large"

    @property
    def subject(self) -> str:
        """What a message calls it."""
        return self.name

    def reader(self, view: View, chat: ChatReader) -> RowReader:
        return reader_of(view, chat)

    def reads(self, view: View) -> Collection[str] | None:
        """The columns that it reads beside the text. None is all of them."""
        return ()

    @abstractmethod
    def apply(self, batch: "Batch") -> None:
        """Read the batch, and write columns, verdicts or rows to it."""

    def holds(self, facts: Facts) -> bool:
        """Whether a layer is still good, if it read something that is not in its key."""
        return True

    def conclude(self, account: Account, layers: Sequence[Layer]) -> None:
        """Called in the flow's process, with its layer over each shard."""


@dataclass(frozen=True)
class OfColumns(Operation):
    """Works on some columns, or else on the record."""

    columns: tuple[str, ...] | None

    @property
    def reads_text(self) -> bool:  # type: ignore[override]
        return self.columns is None

    def reads(self, view: View) -> Collection[str]:
        return self.columns or ()


@dataclass(frozen=True)
class Surveyed:
    """A shard's digests or signatures, and the verdicts that take some of its rows out."""

    entry: Entry
    verdicts: tuple[FileRef, ...]

    @classmethod
    def all_of(cls, layers: Sequence[Layer]) -> list["Surveyed"]:
        return [cls(layer.entry, layer.after.verdicts) for layer in layers]


class CorpusOperation(ABC):
    """Work that needs the whole corpus, such as finding duplicates."""

    @property
    @abstractmethod
    def survey(self) -> Operation | None:
        """What to learn of each shard first, if anything."""

    @abstractmethod
    def decide(self, run: Run, surveyed: Sequence[Layer]) -> Sequence[Operation]:
        """An operation for each shard, in order."""


class Step(Settings):
    """A step's options, as a recipe gives them."""

    name: ClassVar[str]
    short: ClassVar[str | None] = None
    """The option that a value which is no mapping stands for."""

    only_judges: ClassVar[bool] = False
    """Whether it measures or drops each record, and is none the wiser for a pair's other side."""

    @classmethod
    def from_recipe(cls, given: Any, context: Any) -> Self:
        if given is not None and not isinstance(given, dict):
            if not cls.short:
                raise ValueError(
                    f"write its name alone, or give a mapping of its options "
                    f"({', '.join(cls.model_fields)}). To choose rows by a column, add `keep`."
                )
            given = {cls.short: given}
        return cls.model_validate({} if given is None else given, context=context)

    @property
    def title(self) -> str:
        """What summaries and reports call it."""
        return self.name

    @property
    def may_change_rows(self) -> bool:
        """Whether it may do more than measure and drop."""
        return not self.only_judges

    @property
    def fills_quota(self) -> bool:
        """Whether it keeps a number of rows. Then it takes none that the flow would drop."""
        return False

    @property
    def chooses_by(self) -> Sequence[str]:
        """The columns by which it groups or ranks the rows."""
        return ()

    def operations(self, run: Run) -> Sequence[Operation | CorpusOperation]:
        """Called before any source is read, so that a mistake fails early."""
        raise NotImplementedError

    def published(self) -> dict[str, Any]:
        """The options of free text that an output may record. A pattern shows what it removed."""
        return {k: v for k, v in self if k in ("column", "columns", "by", "model", "function")}

    def in_recipe(self, options: dict[str, Any]) -> Any:
        """The inverse of `from_recipe`."""
        return options

    @model_serializer(mode="wrap")
    def _under_its_name(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {self.name: self.in_recipe(dump(self))}


class RowStep(Step, Operation):
    """A step that is its own one operation, as most are: its options are the cache key."""

    # Declared again, or pydantic would take a subclass's values for fields.
    version: ClassVar[int] = 1
    libraries: ClassVar[tuple[str, ...]] = ()
    reads_text: ClassVar[bool] = True
    may_read_text: ClassVar[bool] = False
    is_quick: ClassVar[bool] = False
    makes_rows: ClassVar[bool] = False
    cost: ClassVar[Cost] = "large"

    def operations(self, run: Run) -> Sequence[Operation | CorpusOperation]:
        return [self]


class TextStep(RowStep):
    """A step that changes the text, or else the `columns` that it is given."""

    is_quick: ClassVar[bool] = True
    columns: Columns | None = Field(None, description="Change these columns, and not the text.")

    @property
    def reads_text(self) -> bool:  # type: ignore[override]
        return self.columns is None

    def reads(self, view: View) -> Collection[str]:
        return self.columns or ()


STEPS = Registry(Step, "tokenkiln.steps", "tokenkiln.steps", "step")


def parse_step(given: Any, info: ValidationInfo) -> Step:
    if isinstance(given, Step):
        return given
    if callable(given):
        given = {"use": given}
    if isinstance(given, str):
        given = (
            parse_yaml(given.strip().removeprefix("- "), "The step")
            if ":" in given
            else {given.strip(): None}
        )
    if not isinstance(given, dict) or len(given) != 1:
        raise ValueError(
            "a step is a name, or a mapping with one key, such as `- regex: {pattern: ...}`. "
            "Put its options under its name, and a dash before each step."
        )
    ((name, options),) = given.items()
    try:
        return STEPS[str(name)].from_recipe(options, info.context)
    except ValidationError as error:
        raise ValueError(f"{name}: {' '.join(problems_in(error))}") from None
    except RecipeError:
        raise
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


# Any, so that each is dumped as its own class; and the run form doesn't grow with the steps.
AnyStep = Annotated[Any, BeforeValidator(parse_step), WithJsonSchema({})]
