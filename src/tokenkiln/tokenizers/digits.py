"""Getting tokenizers with a Digits step, such as SmolLM2's, back onto fastokens' fast path."""

from itertools import chain

from tokenkiln.tokenizers.definition import Json, split_then_bytes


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

    steps = [pre_tokenizers.Split(Regex(r"\p{N}"), "removed"), pre_tokenizers.Digits(True)]
    # Numbers lie in the first two planes. The letters keep anything else from standing alone.
    text = "a".join(map(chr, chain(range(0xD800), range(0xE000, 0x20000))))
    pieces = pre_tokenizers.Sequence(steps).pre_tokenize_str(text)
    return "".join(piece for piece, _ in pieces if len(piece) == 1 and piece != "a")
