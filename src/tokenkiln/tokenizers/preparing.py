"""The stage `tokenizer`: learn a tokenizer's facts, and choose its engine."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

import orjson

from tokenkiln.errors import RecipeError
from tokenkiln.store.files import FileRef, digest_bytes, digest_json, hash_file, write_json
from tokenkiln.store.stages import UNKEYED, Facts, Job, stage
from tokenkiln.store.workspace import Workspace, changed_while_reading
from tokenkiln.tokenizers.definition import ROLES, Json, protect, read_definition, role_ids
from tokenkiln.tokenizers.encoder import DEFINITION, FOLDER, Tokenizer, load_engine
from tokenkiln.tokenizers.engines import PythonEngine, TokenizersEngine
from tokenkiln.tokenizers.guard import hard_texts, same_ids, try_encode
from tokenkiln.tokenizers.locating import locate
from tokenkiln.tokenizers.spec import TokenizerSpec


@dataclass(frozen=True)
class TokenizerFiles:
    files: dict[str, FileRef]
    libraries: dict[str, str]
    """Their versions, because an upgrade can change ids."""
    name: str = field(metadata=UNKEYED)


def preparation(spec: TokenizerSpec) -> Job:
    """Find or download the tokenizer's files, and give the job that prepares them."""
    files = locate(spec)
    needed = ("tokenizers", "fastokens") if "tokenizer.json" in files else ("transformers",)
    source = TokenizerFiles(files, {name: version(name) for name in needed}, spec.path)
    return prepare(source).about(Path(spec.path).name)


def open_tokenizer(spec: TokenizerSpec, workspace: Workspace) -> Tokenizer:
    """Prepare a tokenizer in this process, without Prefect."""
    return Tokenizer.of(workspace.build(preparation(spec)), spec)


@stage("tokenizer", version=1)
def prepare(out: Path, source: TokenizerFiles) -> Facts:
    (out / FOLDER).mkdir()
    for name, file in source.files.items():
        if hash_file(Path(shutil.copyfile(file.path, out / FOLDER / name))).digest != file.digest:
            raise changed_while_reading(file.path)
    try:
        if "tokenizer.json" in source.files:
            return _from_definition(out, source)
        return _from_python(out, source)
    except RecipeError as error:
        raise RecipeError(f"The tokenizer {source.name}: {error}") from error
    except Exception as error:  # tokenizers raises plain Exception
        if getattr(error, "errno", None):
            raise
        raise RecipeError(
            f"Can't load the tokenizer {source.name} ({type(error).__name__}: {error!s:.200}). "
            "Set `tokenizer` to a hub name, a tokenizer's folder or a tokenizer.json."
        ) from error


def _from_definition(out: Path, source: TokenizerFiles) -> Facts:
    def load(definition: Json) -> tuple[str, TokenizersEngine]:
        text = orjson.dumps(definition)
        (out / DEFINITION).write_bytes(text)
        digest = digest_json([digest_bytes(text), source.libraries["tokenizers"]])
        return digest, cast(TokenizersEngine, load_engine("tokenizers", digest, out))

    definition = read_definition(out / FOLDER)
    digest, reference = load(definition)
    backend = reference.tokenizer
    size = max(backend.get_vocab(with_added_tokens=True).values()) + 1
    roles = role_ids(out / FOLDER, backend.token_to_id, size)
    added = backend.get_added_tokens_decoder()
    special_ids = {number for number, token in added.items() if token.special}
    special_ids |= {number for number in roles.values() if number is not None}
    specials = {backend.id_to_token(number): number for number in sorted(special_ids)}
    if "tokenizer_config.json" not in source.files:
        _write_config(out / FOLDER, backend, roles)

    unknown = {
        roles["unk_token_id"],
        backend.token_to_id(definition["model"].get("unk_token") or ""),
    }
    spelled = zip(specials.items(), reference.encode(list(specials)), strict=True)
    reachable = {
        token
        for (token, number), ids in spelled
        if number in ids
        and len(token.strip()) > 1
        and (number not in unknown or number == roles["eos_token_id"])
    }
    if reachable:
        protect(definition, reachable)
        digest, reference = load(definition)

    texts, fast = hard_texts([token.content for token in added.values()]), None
    with suppress(ValueError):  # a kind of tokenizer that it refuses
        ids = try_encode(load_engine("fastokens", digest, out), texts)
        fast = "fastokens" if ids and same_ids(ids, reference.encode(texts)) else None
    return _facts(digest, size, roles, specials, "tokenizers", fast)


def _from_python(out: Path, source: TokenizerFiles) -> Facts:
    digest = digest_json([source.libraries, {name: f.digest for name, f in source.files.items()}])
    tokenizer = cast(PythonEngine, load_engine("python", digest, out)).tokenizer
    roles = {f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ROLES}
    for role, stand_in in (("bos", tokenizer.cls_token_id), ("eos", tokenizer.sep_token_id)):
        if roles[f"{role}_token_id"] is None:
            roles[f"{role}_token_id"] = stand_in
    specials = dict(
        sorted(zip(tokenizer.all_special_tokens, tokenizer.all_special_ids, strict=True))
    )
    return _facts(digest, max(tokenizer.get_vocab().values()) + 1, roles, specials, "python", None)


def _facts(
    digest: str, size: int, roles: Json, specials: dict[str, int], reference: str, fast: str | None
) -> Facts:
    dtype = "uint16" if size <= 2**16 else "uint32"
    tokenizer = {"digest": digest, "vocab_size": size, "dtype": dtype, **roles}
    return {
        "tokenizer": tokenizer | {"special_tokens": specials},
        "engines": {"reference": reference, "fast": fast},
    }


def _write_config(folder: Path, backend: Any, roles: dict[str, int | None]) -> None:
    """So that AutoTokenizer can load the output's copy of a bare tokenizer.json."""
    named = {
        role.removesuffix("_id"): backend.id_to_token(number)
        for role, number in roles.items()
        if number is not None
    }
    write_json(
        folder / "tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast"} | named
    )
