"""Getting tokenizers with a Digits step, such as SmolLM2's, back onto fastokens' fast path."""

from itertools import chain
from string import digits
from typing import Any

from tokenkiln.tokenizers.definition import Json, split_then_bytes

_PLAIN_TOKEN = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)


def numbers_as_tokens(definition: Json) -> tuple[Json, dict[int, str]] | None:
    """Added tokens cut a text as individual Digits does, which leaves GPT-2's own fast scanner.

    A number beyond ASCII may be several tokens, so it gets a stand-in id, past the real ones.
    Gives the definition and the stand-ins' numbers, or None where the ids might differ.
    """
    match (definition.get("pre_tokenizer") or {}).get("pretokenizers"):
        case [
            {"type": "Digits", "individual_digits": True},
            {"type": "ByteLevel", "add_prefix_space": False} as byte_level,
        ] if not definition.get("normalizer"):
            pass
        case _:
            return None
    vocabulary, added = definition["model"]["vocab"], definition.get("added_tokens") or []
    numbers = set(_numbers())
    if not all(digit in vocabulary for digit in digits) or any(
        token.get("single_word") or numbers.intersection(token["content"]) for token in added
    ):
        return None
    size = 1 + max(chain(vocabulary.values(), (token["id"] for token in added)))
    stand_ins = dict(enumerate(sorted(numbers.difference(digits)), size))
    ids = {vocabulary[digit]: digit for digit in digits} | stand_ins
    tokens = [{"id": id, "content": number, **_PLAIN_TOKEN} for id, number in ids.items()]
    return definition | {"pre_tokenizer": byte_level, "added_tokens": added + tokens}, stand_ins


def without_digits_step(definition: Json) -> Json | None:
    """The same words from one regex, where Digits comes before GPT-2's. Otherwise None.

    Digits ends a piece before each number, so no space joins one, and white space before one
    stays whole, as it does at the end of a text.
    """
    match (definition.get("pre_tokenizer") or {}).get("pretokenizers"):
        case [
            {"type": "Digits", "individual_digits": individual},
            {"type": "ByteLevel", "add_prefix_space": False} as byte_level,
        ] if byte_level.get("use_regex", True):
            newer, run = _newer_numbers(), "" if individual else "+"
            branches = [
                r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+",
                rf"\p{{N}}{run}",
                rf" ?[^\s\p{{L}}\p{{N}}{newer}]+",
                rf"\s+(?![^\s\p{{N}}{newer}])|\s+",
                *([f"[{newer}]{run}"] if newer else []),
            ]
            return definition | {"pre_tokenizer": split_then_bytes("|".join(branches))}
    return None


def _newer_numbers() -> str:
    """What Digits takes for a number and a regex doesn't, since its Unicode tables are later."""
    from tokenizers import Regex, pre_tokenizers

    return _numbers(pre_tokenizers.Split(Regex(r"\p{N}"), "removed"))


def _numbers(*earlier_steps: Any) -> str:
    """The characters that Digits sets apart."""
    from tokenizers import pre_tokenizers

    steps = [*earlier_steps, pre_tokenizers.Digits(True)]
    # Numbers lie in the first two planes. The letters keep anything else from standing alone.
    text = "a".join(map(chr, chain(range(0xD800), range(0xE000, 0x20000))))
    pieces = pre_tokenizers.Sequence(steps).pre_tokenize_str(text)
    return "".join(piece for piece, _ in pieces if len(piece) == 1 and piece != "a")
