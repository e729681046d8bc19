"""Presets: what a model's vocabulary file doesn't say about itself."""

from pathlib import Path

from pydantic import Field

from tokenkiln.base.errors import RecipeError
from tokenkiln.base.home import home
from tokenkiln.base.recipe_files import read_recipe
from tokenkiln.base.settings import Settings
from tokenkiln.base.validation import validate


class Preset(Settings):
    """The keys of a preset's YAML file. All are optional."""

    model_vocab_size: int | None = Field(None, gt=0, description="Rows of the model's embedding.")
    vocab_size: int | None = Field(None, gt=0, description="Entries that the file should have.")
    pattern: str | None = Field(None, description="For a rank file: the regex that cuts words.")
    special_tokens: dict[str, int] = Field({}, description="For a rank file: ids by spelling.")
    eos_token: list[str] = Field([], description="Spellings, of which the first present is used.")
    bos_token: list[str] = Field([], description="Likewise.")
    pad_token: list[str] = Field([], description="Likewise.")


_LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_LLAMA3_NAMES = (
    *("begin_of_text", "end_of_text", "reserved_special_token_0", "reserved_special_token_1"),
    *("finetune_right_pad_id", "step_id", "start_header_id", "end_header_id"),
    *("eom_id", "eot_id", "python_tag", "image"),
    *(f"reserved_special_token_{number}" for number in range(2, 246)),
)
_LLAMA3 = Preset(
    model_vocab_size=128_256,
    vocab_size=128_256,
    pattern=_LLAMA3_PATTERN,
    special_tokens={f"<|{name}|>": number for number, name in enumerate(_LLAMA3_NAMES, 128_000)},
    eos_token=["<|end_of_text|>"],
    bos_token=["<|begin_of_text|>"],
)
BUILT_IN = {
    "llama3": _LLAMA3,
    "fuji-v1": Preset(model_vocab_size=32_768, vocab_size=32_000),
    "fuji-v2": Preset(model_vocab_size=32_768, vocab_size=32_000),
    "fuji-v3": Preset(model_vocab_size=131_072, vocab_size=128_000),
    "fuji-v3-tiktoken": _LLAMA3.model_copy(
        update={"pad_token": ["<|pad_id|>", "<|finetune_right_pad_id|>"]}
    ),
}


def find_preset(wanted: str) -> Preset:
    """A preset by its file, its name, or its model's vocabulary size."""
    if wanted.endswith((".yaml", ".yml")):
        return _read(Path(wanted))
    if wanted in BUILT_IN:
        return BUILT_IN[wanted]
    if shipped := _own_files().get(wanted):
        return _read(shipped)
    for preset in _known().values():
        if wanted == str(preset.model_vocab_size):
            return preset
    raise RecipeError(
        f"tokenizer.preset: there is no preset {'of size ' if wanted.isdecimal() else ''}"
        f"'{wanted}'. Choose from {known_presets()}, or name a preset's .yaml file."
    )


def known_presets() -> str:
    return ", ".join(
        f"{name} ({preset.model_vocab_size})" if preset.model_vocab_size else name
        for name, preset in _known().items()
    )


def _own_files() -> dict[str, Path]:
    found = sorted((home() / "presets").glob("*.yaml"))
    return {path.stem: path for path in found if path.stem not in BUILT_IN}


def _known() -> dict[str, Preset]:
    return BUILT_IN | {name: _read(path) for name, path in _own_files().items()}


def _read(path: Path) -> Preset:
    if not path.is_file():
        raise RecipeError(f"The preset {path} does not exist. Check `tokenizer.preset`.")
    values = read_recipe(path)
    for key in ("eos_token", "bos_token", "pad_token"):
        if isinstance(values.get(key), str):
            values[key] = [values[key]]
    return validate(Preset, values, path)
