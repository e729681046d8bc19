"""A tokenizer as `apply_chat_template` uses it, for the text between control tokens."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson

from tokenkiln.chat.read.conversation import Json
from tokenkiln.chat.templates.control_tokens import TAG
from tokenkiln.store.files import FileRef, digest_bytes, digest_json, read_json
from tokenkiln.store.stages import Facts
from tokenkiln.tokenizers.definition import protect, read_settings, unhide
from tokenkiln.tokenizers.encoder import DEFINITION, FOLDER, Encoder
from tokenkiln.tokenizers.inspect import fast_engine_for

_STEPS = ("normalizer", "pre_tokenizer")
_TAKE_THE_FILE_AS_IT_IS = ("", "PreTrainedTokenizer", "TokenizersBackend")


def adapt(
    out: Path,
    encoder: Encoder,
    files: Mapping[str, FileRef],
    specials: dict[str, int],
    ordinary: list[str],
    written: str,
) -> Facts:
    """Find the control tokens. If the engine must change, write its new definition to `out`.

    `written` is all that the template is known to write. `ordinary` are the tokens that the
    recipe added for text to spell.
    """
    definition = read_json(encoder.prepared / DEFINITION)
    added = {unhide(token["content"]): token for token in definition.get("added_tokens", ())}
    # Added tokens are also ordinary words, runs of spaces and HTML tags, which text may spell.
    unflagged = {
        text: token
        for text, token in added.items()
        if TAG.fullmatch(text) and not token["special"]
        if text in written or ("|" in text and text not in ordinary)
    }
    controls = {text: token["id"] for text, token in unflagged.items()} | specials
    controls = {text: number for text, number in controls.items() if len(text.strip()) > 1}

    with TemporaryDirectory() as scratch:
        for name, file in files.items():
            (link := Path(scratch, name)).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file.path.absolute())
        steps = _steps_in_transformers(Path(scratch, FOLDER), definition) if definition else {}
    definition |= steps
    first_only = [s for s in _pre_tokenizers(definition) if s.get("prepend_scheme") == "first"]
    engine = None
    if unflagged or steps or first_only:
        for step in first_only:
            step["prepend_scheme"] = "never"
        for token in unflagged.values():
            token["special"] = True
        if unflagged:
            protect(definition, set(unflagged))
        engine = _write_engine(out, definition, encoder)
    return {
        "controls": controls,
        "strip_left": [text for text in controls if added.get(text, {}).get("lstrip")],
        "strip_right": [text for text in controls if added.get(text, {}).get("rstrip")],
        "first_prefix": " " if first_only else "",
        "engine": engine,
    }


def _steps_in_transformers(folder: Path, definition: Json) -> Json:
    """The steps that transformers replaces: a model's tokenizer class brings its own."""
    settings = read_settings(folder)
    name = (settings.get("tokenizer_class") or "").removesuffix("Fast")
    if name in _TAKE_THE_FILE_AS_IT_IS:
        return {}
    splitters = [step for step in _pre_tokenizers(definition) if step.get("type") != "Sequence"]
    kinds = [step.get("type") for step in splitters]
    model = read_json(folder / "config.json").get("model_type")
    # Importing transformers takes seconds, so the commonest class is known without it.
    if name == "GPT2Tokenizer" and not (
        definition["normalizer"] or settings.get("add_prefix_space")
    ):
        if kinds == ["ByteLevel"]:
            return {}
        if kinds == ["Digits", "ByteLevel"] and model == "llama":  # SmolLM2
            return {"pre_tokenizer": splitters[1]}
    from transformers import AutoTokenizer

    try:
        backend = AutoTokenizer.from_pretrained(folder, trust_remote_code=False).backend_tokenizer
    except (ValueError, ImportError, AttributeError):  # it has no such class, or no backend for it
        return {}
    theirs = orjson.loads(backend.to_str())
    return {step: theirs[step] for step in _STEPS if theirs[step] != definition.get(step)}


def _write_engine(out: Path, definition: Json, encoder: Encoder) -> dict[str, Any]:
    """The fields in which the new encoder differs."""
    (out / DEFINITION).write_bytes(text := orjson.dumps(definition))
    digest = digest_json([encoder.digest, digest_bytes(text)])
    return {"digest": digest, "fast": fast_engine_for(out, digest, definition)}


def _pre_tokenizers(definition: Json) -> Iterator[Json]:
    steps = [definition.get("pre_tokenizer") or {}]
    for step in steps:
        steps += step.get("pretokenizers", ())
        yield step
