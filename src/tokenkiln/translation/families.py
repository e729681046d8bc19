"""An adapter for each family of models: which languages it has, and how it is told of them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tokenkiln.base.errors import RecipeError
from tokenkiln.store.files import read_json
from tokenkiln.translation.languages import choose, iso_code
from tokenkiln.translation.pieces import END, load_vocabulary, vocabulary_file
from tokenkiln.translation.settings import TranslatorSettings

_NLLB_TAG = re.compile(r'"([a-z]{3}_[A-Z][a-z]{3})"')
_M2M100_TAG = re.compile(r'"__([a-z]{2,3})__"')
_MARIAN_TAG = re.compile(r'">>(\w+)<<"')
_T5_TASK = re.compile(r"translation_(\w+)_to_(\w+)")
_TOKEN_LISTS = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")


@dataclass(frozen=True)
class Direction:
    """The languages in the model's own codes, and the pieces that ask for them."""

    family: str
    source: str
    target: str
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = (END,)
    forced: tuple[str, ...] = ()
    """What the output is made to begin with."""


def find_direction(folder: Path, settings: TranslatorSettings) -> Direction:
    """Needs only the model's small files, so a wrong language costs no download of weights."""
    kind = read_json(folder / "config.json").get("model_type")
    if not isinstance(kind, str) or kind not in _ADAPTERS:
        found = f"is of the type '{kind}'" if kind else "has no config.json with a model_type"
        raise RecipeError(
            f"The model {settings.model} {found}. "
            "Set `model` to an NLLB, M2M100, Marian or T5 model in transformers' format."
        )
    vocabulary_file(folder, settings.model)
    direction = _ADAPTERS[kind](folder, settings)
    if direction.source == direction.target:
        raise RecipeError(
            f"`source_language` and `target_language` are both {direction.target}. Change one."
        )
    return direction


def _tags(folder: Path, pattern: re.Pattern[str], *names: str) -> set[str]:
    """Each release of transformers lists added tokens in another place and shape."""
    paths = [folder / name for name in names if (folder / name).is_file()]
    return {tag for path in paths for tag in pattern.findall(path.read_text("utf-8", "replace"))}


def _both(settings: TranslatorSettings, offered: set[str]) -> tuple[str, str]:
    return (
        choose(settings.source_language, offered, "source_language", settings.model),
        choose(settings.target_language, offered, "target_language", settings.model),
    )


def _nllb_or_m2m100(folder: Path, settings: TranslatorSettings) -> Direction:
    """They share an architecture, and differ in their tags."""
    config = read_json(folder / "tokenizer_config.json")
    if (folder / "vocab.json").exists():
        offered = _tags(folder, _M2M100_TAG, *_TOKEN_LISTS)
        if not offered:  # then only its tokenizer's class knows them, which is slow to import
            from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES

            offered = set(FAIRSEQ_LANGUAGE_CODES[config.get("language_codes", "m2m100")])
        source, target = _both(settings, offered)
        return Direction("M2M100", source, target, (f"__{source}__",), forced=(f"__{target}__",))
    if not (offered := _tags(folder, _NLLB_TAG, *_TOKEN_LISTS, "tokenizer.json")):
        raise RecipeError(
            f"The tokenizer of {settings.model} lists no language tags, such as eng_Latn or "
            "__en__. Save the model's own tokenizer into its folder."
        )
    source, target = _both(settings, offered)
    if config.get("legacy_behaviour"):
        return Direction("NLLB", source, target, after=(END, source), forced=(target,))
    return Direction("NLLB", source, target, before=(source,), forced=(target,))


def _marian(folder: Path, settings: TranslatorSettings) -> Direction:
    config = read_json(folder / "tokenizer_config.json")
    if config.get("separate_vocabs"):
        raise RecipeError(
            f"The Marian model {settings.model} has a vocabulary for each side, which is not "
            "supported. Choose one with a shared vocabulary, as most opus-mt models have."
        )

    def stated(key: str, code: str, name: str) -> str:
        offered = str(config.get(key) or "").split("+")
        # A longer code may name a group (mul, roa, ROMANCE), whose members the files don't list.
        if all(len(iso_code(each)) == 2 for each in offered):
            return choose(code, offered, name, settings.model)
        return code

    source = stated("source_lang", settings.source_language, "source_language")
    if offered := _tags(folder, _MARIAN_TAG, "vocab.json"):
        target = choose(settings.target_language, offered, "target_language", settings.model)
        return Direction("Marian", source, target, before=(f">>{target}<<",))
    target = stated("target_lang", settings.target_language, "target_language")
    return Direction("Marian", source, target)


def _t5(folder: Path, settings: TranslatorSettings) -> Direction:
    tasks = read_json(folder / "config.json").get("task_specific_params") or {}
    prefixes = {
        (match[1], match[2]): task["prefix"]
        for name, task in tasks.items()
        if (match := _T5_TASK.fullmatch(name)) and "prefix" in task
    }
    if not prefixes:
        raise RecipeError(
            f"The T5 model {settings.model} names no translation task. Add one to "
            'task_specific_params in its config.json: "translation_en_to_de": {"prefix": "…"}.'
        )
    sources = {source for source, _ in prefixes}
    source = choose(settings.source_language, sources, "source_language", settings.model)
    targets = {target for start, target in prefixes if start == source}
    target = choose(settings.target_language, targets, "target_language", settings.model)
    before = load_vocabulary(folder, settings.model).encode(prefixes[source, target].strip())
    return Direction("T5", source, target, tuple(before))


_ADAPTERS: dict[str, Callable[[Path, TranslatorSettings], Direction]] = {
    "m2m_100": _nllb_or_m2m100,
    "marian": _marian,
    "t5": _t5,
}
