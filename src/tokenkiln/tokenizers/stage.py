"""The stage `tokenizer`: make a folder that stands alone, and learn its facts."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import orjson

from tokenkiln.base.errors import RecipeError
from tokenkiln.base.settings import is_url
from tokenkiln.remote.urls import file_name
from tokenkiln.store.files import UNKEYED, FileRef, hash_file, read_json, write_json
from tokenkiln.store.stages import Facts, Job, stage
from tokenkiln.store.workspace import Workspace, changed_while_reading
from tokenkiln.tokenizers.added_tokens import add_tokens
from tokenkiln.tokenizers.encoder import FOLDER, OWN_CONFIG, Tokenizer, load_engine
from tokenkiln.tokenizers.find import (
    CHOICES,
    FILE_NAMES,
    PIECES_CLASS,
    Kind,
    classify,
    locate,
    locate_remote,
)
from tokenkiln.tokenizers.inspect import (
    Description,
    describe_definition,
    describe_pieces,
    describe_python,
)
from tokenkiln.tokenizers.spec import SpecialTokens, TokenizerSpec

if TYPE_CHECKING:
    from tokenkiln.tokenizers.presets import Preset

_OVERRIDABLE = ("eos_token_id", "bos_token_id", "pad_token_id")
_OWN_STEPS = {
    **dict.fromkeys(("gpt2", "roberta"), (None, "ByteLevel")),
    **dict.fromkeys(("bert", "distilbert"), ("BertNormalizer", "BertPreTokenizer")),
}
_LIBRARIES = {
    "definition": ("tokenizers", "fastokens"),
    "ranks": ("tokenizers", "fastokens"),
    "pieces": ("sentencepiece",),
    "python": ("transformers", "tokenizers", "fastokens"),
}


@dataclass(frozen=True)
class TokenizerFiles:
    kind: Kind
    files: dict[str, FileRef]
    libraries: dict[str, str]
    """Their versions, because an upgrade can change ids."""
    preset: "Preset | None"
    overrides: dict[str, int]
    tokens: list[str]
    special_tokens: SpecialTokens | None
    name: str = field(metadata=UNKEYED)


def preparation(spec: TokenizerSpec, fetched: Mapping[str, FileRef] | None = None) -> Job:
    """Find the tokenizer's files, unless a URL's are given, and give the job that prepares them."""
    preset = None
    if spec.preset is not None:
        from tokenkiln.tokenizers.presets import find_preset

        preset = find_preset(spec.preset)
    if fetched is None:
        fetched = {name: hash_file(path) for name, path in locate(spec).items()}
    kind, files = classify(spec, fetched)
    libraries = {name: version(name) for name in _LIBRARIES[kind]}
    overrides = {key: value for key in _OVERRIDABLE if (value := getattr(spec, key)) is not None}
    source = TokenizerFiles(
        kind, files, libraries, preset, overrides, spec.tokens, spec.special_tokens, spec.name
    )
    return prepare(source).about(file_name(spec.name))


def open_tokenizer(spec: TokenizerSpec, workspace: Workspace) -> Tokenizer:
    """Prepare a tokenizer in this process, without Prefect."""
    fetched = None
    if is_url(spec.path):
        from tokenkiln.remote.downloading import DOWNLOADED, Landing, download

        fetched = {
            name: workspace.build(download(file, Landing(workspace.root))).file(DOWNLOADED)
            for name, file in locate_remote(spec).items()
        }
    return Tokenizer.of(workspace.build(preparation(spec, fetched)), spec)


@stage("tokenizer", version=7, cost="small")
def prepare(out: Path, source: TokenizerFiles) -> Facts:
    folder = out / FOLDER
    folder.mkdir()
    for name, file in source.files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        if hash_file(Path(shutil.copyfile(file.path, folder / name))).digest != file.digest:
            raise changed_while_reading(file.path)
    try:
        published = _describe(out, source)
        found = _with_added_tokens(out, source, published)
        chosen = _choices(folder, source, published, found)
    except RecipeError as error:
        raise RecipeError(f"The tokenizer {source.name}: {error}") from error
    except Exception as error:  # tokenizers raises plain Exception
        if getattr(error, "errno", None):
            raise
        raise RecipeError(
            f"Can't load the tokenizer {source.name} ({type(error).__name__}: {error!s:.200}). "
            "Set `tokenizer` to a hub name, a tokenizer's folder, a tokenizer.json, "
            "a SentencePiece model or a tiktoken rank file."
        ) from error
    _write_settings(folder, found, chosen)
    of_model = read_json(folder / "config.json").get("vocab_size")
    rows = max(published.size, of_model if isinstance(of_model, int) else 0)
    rows = chosen.get("model_vocab_size", rows)
    facts = {
        "digest": found.digest,
        "vocab_size": found.size,
        "model_vocab_size": 0,
        "dtype": "uint16" if found.size <= 2**16 else "uint32",
        **found.roles,
        **chosen,
        "special_tokens": found.specials,
    }
    facts["model_vocab_size"] = max(found.size, rows)
    engines, warnings = {"reference": found.reference, "fast": found.fast}, []
    if (
        source.preset
        and source.kind != "ranks"
        and source.preset.vocab_size not in (None, published.size)
    ):
        warnings.append(
            f"The tokenizer has {found.size:,} entries, and its preset expects "
            f"{source.preset.vocab_size:,}. Check that it is the right file."
        )
    if found.size > rows:
        warnings.append(
            f"With the added tokens there are {found.size:,} ids, and the model's embeddings have "
            f"{rows:,} rows. They must grow: model.resize_token_embeddings({found.size})."
        )
    return {"tokenizer": facts, "engines": engines, "warnings": warnings}


def _describe(out: Path, source: TokenizerFiles) -> Description:
    if source.kind == "ranks":
        return _describe_ranks(out, source.preset)
    if source.kind == "pieces":
        return describe_pieces(out)
    return describe_definition(out) if source.kind == "definition" else describe_python(out)


def _with_added_tokens(out: Path, source: TokenizerFiles, found: Description) -> Description:
    named = source.special_tokens or SpecialTokens()
    wanted = dict.fromkeys([*named.roles.values(), *named.additional_special_tokens])
    if (
        not (special := [token for token in wanted if token not in found.specials])
        and not source.tokens
    ):
        return found
    add_tokens(out / FOLDER, found.reference, source.tokens, special)
    describe = {"tokenizers": describe_definition, "sentencepiece": describe_pieces}
    return describe.get(found.reference, describe_python)(out)


def _describe_ranks(out: Path, preset: "Preset | None") -> Description:
    from tokenkiln.tokenizers.presets import known_presets
    from tokenkiln.tokenizers.rank_files import check_conversion, definition_of, read_ranks

    if not preset or not preset.pattern:
        raise RecipeError(
            "it is a tiktoken rank file, which holds neither its split pattern nor its special "
            "tokens. Give a preset that has them: `tokenizer: {path: ..., preset: llama3}`. "
            f"The presets are {known_presets()}."
        )
    path = out / FOLDER / FILE_NAMES["ranks"]
    ranks = read_ranks(path)
    path.with_name("tokenizer.json").write_bytes(orjson.dumps(definition_of(ranks, preset)))
    path.unlink()
    found = describe_definition(out)
    check_conversion(load_engine(found.reference, found.digest, out), ranks, preset)
    return found


def _choices(
    folder: Path, source: TokenizerFiles, published: Description, found: Description
) -> dict[str, int]:
    """What differs from the tokenizer's own: by an earlier run, the preset, then the recipe."""
    stored = read_json(folder / CHOICES)
    chosen = {key: int(stored[key]) for key in (*_OVERRIDABLE, "model_vocab_size") if key in stored}
    named = source.special_tokens.roles if source.special_tokens else {}
    if preset := source.preset:
        for key in _OVERRIDABLE:
            spellings = getattr(preset, key.removesuffix("_id"))
            if present := [found.specials[name] for name in spellings if name in found.specials]:
                chosen[key] = present[0]
            elif spellings and key not in source.overrides | named:
                raise RecipeError(
                    f"it has no special token {' or '.join(spellings)}, which the preset asks "
                    f"for. Check `tokenizer.preset`, or set `tokenizer.{key}`."
                )
        if preset.model_vocab_size:
            chosen["model_vocab_size"] = preset.model_vocab_size
    chosen |= source.overrides
    for key, token in named.items():
        if token not in found.specials:
            raise RecipeError(f"{token} is an ordinary piece of it. Name its id, as `{key}`.")
        chosen[key] = found.specials[token]
    if chosen.get("model_vocab_size", found.size) < published.size:
        from tokenkiln.tokenizers.presets import known_presets

        raise RecipeError(
            f"its {found.size:,} entries don't fit the preset's model, which has "
            f"{chosen['model_vocab_size']:,}. The presets are {known_presets()}."
        )
    for key in _OVERRIDABLE:
        if not 0 <= chosen.get(key, 0) < found.size:
            raise RecipeError(
                f"tokenizer.{key} is {chosen[key]}, but its ids end at {found.size - 1}. "
                "Choose one of its ids."
            )
    return chosen


def _survives_its_class(folder: Path, settings: Mapping[str, object]) -> bool:
    """transformers' classes for models rebuild the steps of tokenizer.json in their own way."""
    definition = read_json(folder / "tokenizer.json")
    steps = tuple(
        (definition.get(key) or {}).get("type") for key in ("normalizer", "pre_tokenizer")
    )
    kind = settings.get("tokenizer_class") or read_json(folder / "config.json").get("model_type")
    family = str(kind).lower().removesuffix("fast").removesuffix("tokenizer")
    return family in ("pretrained", "tokenizersbackend") or steps == _OWN_STEPS.get(family)


def _write_settings(folder: Path, found: Description, chosen: dict[str, int]) -> None:
    """So that the output's copy opens as the same tokenizer, here and in AutoTokenizer."""
    if chosen:
        write_json(folder / CHOICES, chosen)
    path = folder / "tokenizer_config.json"
    settings = as_saved = read_json(path)
    spellings = {number: token for token, number in found.specials.items()}

    def named(roles: Mapping[str, int | None]) -> dict[str, str]:
        # An ordinary token stays out, or AutoTokenizer would begin to split text at it.
        ids = {key.removesuffix("_id"): number for key, number in roles.items()}
        return {key: spellings[number] for key, number in ids.items() if number in spellings}

    overrides = named({key: chosen[key] for key in _OVERRIDABLE if key in chosen})
    if not as_saved and not (folder / "config.json").exists() and found.reference != "python":
        kind = PIECES_CLASS if found.reference == "sentencepiece" else "PreTrainedTokenizerFast"
        settings = {"tokenizer_class": kind, "clean_up_tokenization_spaces": False}
        settings |= named(found.roles)
    elif found.reference == "tokenizers" and not _survives_its_class(folder, as_saved):
        write_json(folder.with_name(OWN_CONFIG), as_saved | overrides)
        kept = {key: value for key, value in as_saved.items() if key not in ("auto_map", "legacy")}
        settings = named(found.roles) | kept | {"tokenizer_class": "PreTrainedTokenizerFast"}
    settings = settings | overrides
    if settings != as_saved:
        write_json(path, settings)
