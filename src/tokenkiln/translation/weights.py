"""A translation model's files: finding them, and converting them for CTranslate2."""

from pathlib import Path
from typing import Any

from tokenkiln.models.model_files import Model, ModelName, reading_weights
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Workspace
from tokenkiln.translation.families import Direction, find_direction
from tokenkiln.translation.settings import TranslatorSettings

_SMALL_FILES = ["config.json", "*token*.json", "vocab.json", "*.model", "*.spm"]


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
