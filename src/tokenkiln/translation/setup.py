"""Everything that decides a translation, resolved: the part of a chunk's key that is not text."""

from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tokenkiln.base.errors import RecipeError, require_extra
from tokenkiln.models.model_files import Model, ModelName, reading_weights
from tokenkiln.store.files import UNKEYED
from tokenkiln.store.stages import Facts, Job, stage
from tokenkiln.store.workspace import Entry, Workspace
from tokenkiln.translation.families import Direction, find_direction
from tokenkiln.translation.settings import TranslatorSettings

_BATCH_TOKENS = {"cpu": 2048, "cuda": 8192}
_PRECISIONS = {  # the first is the default
    ("ctranslate2", "cpu"): ("int8", "float32"),
    ("ctranslate2", "cuda"): ("int8", "float16", "bfloat16", "float32"),
    ("transformers", "cpu"): ("float32", "bfloat16"),
    ("transformers", "cuda"): ("float16", "bfloat16", "float32"),
}
_SMALL_FILES = ["config.json", "*token*.json", "vocab.json", "*.model", "*.spm"]


@dataclass(frozen=True)
class Setup:
    model: Model
    direction: Direction
    engine: str
    engine_version: str
    precision: str
    device_kind: str
    beams: int
    batch_tokens: int
    translate_tables: bool
    converted: Entry | None = field(default=None, metadata=UNKEYED)
    """What `conversion` builds."""

    @property
    def conversion(self) -> Job | None:
        if self.engine != "ctranslate2":
            return None
        return convert(self.model, self.precision).about(Path(self.model.name).name)


def require_engines() -> None:
    require_extra("translate", "torch", "ctranslate2", "sentencex", "langcodes")


def resolve(settings: TranslatorSettings, device_kind: str, workspace: Workspace) -> Setup:
    """Loads no model."""
    engine: str = settings.engine
    if engine == "auto":
        engine = "ctranslate2" if device_kind == "cpu" else "transformers"
    offered = _PRECISIONS[engine, device_kind]
    if settings.precision not in ("auto", *offered):
        raise RecipeError(
            f"`precision` is {settings.precision}, which {engine} doesn't offer on {device_kind}. "
            f"Choose from: {', '.join(offered)}; or change `engine`."
        )
    model, direction = find_translator(settings, workspace)
    precision: str = settings.precision
    if precision == "auto":
        overflows = (direction.family, offered[0]) == ("T5", "float16")
        precision = "bfloat16" if overflows else offered[0]
    return Setup(
        model,
        direction,
        engine,
        version(engine),
        precision,
        device_kind,
        settings.beams,
        settings.batch_tokens or _BATCH_TOKENS[device_kind],
        settings.translate_tables,
    )


def find_translator(settings: TranslatorSettings, workspace: Workspace) -> tuple[Model, Direction]:
    """Checks the languages before it fetches or reads any weights."""
    name = ModelName(settings.model, settings.revision)
    folder = name.fetch(_SMALL_FILES)
    direction = find_direction(folder, settings)
    return name.with_weights(folder, _SMALL_FILES, workspace), direction


@stage("convert", version=1, cost="outside")
def convert(out: Path, model: Model, precision: str) -> Facts:
    from ctranslate2.converters import TransformersConverter

    class Converter(TransformersConverter):  # type: ignore[misc]
        def load_tokenizer(self, *args: Any, **kwargs: Any) -> Any:
            tokenizer = super().load_tokenizer(*args, **kwargs)
            # M2M100's tags have ids that its get_vocab may leave out or misplace.
            if tags := getattr(tokenizer, "lang_token_to_id", None):
                tokenizer.get_vocab = lambda: tokenizer.encoder | tags
            return tokenizer

    with reading_weights(model):
        Converter(str(model.folder)).convert(str(out), quantization=precision, force=True)
    return {}
