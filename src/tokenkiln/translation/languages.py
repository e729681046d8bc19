"""Finding a user's language among a model's, whichever standard each is written in."""

from collections.abc import Iterable
from difflib import get_close_matches

from tokenkiln.base.errors import RecipeError

# Where a model's code and the common one differ in a way that the standards don't record.
_SAME = {"no": "nb", "ns": "nso", "fuv": "ff", "quy": "qu", "pbt": "ps", "ayr": "ay", "ydd": "yi"}
_SAME_SCRIPT = {"Kore": "Hang"}
_FREQUENT_SLIPS = {"cz": "cs", "cn": "zh", "jp": "ja", "gr": "el", "dk": "da", "ua": "uk"}
_MOST_LISTED = 20


def parse(code: str) -> tuple[str, str | None] | None:
    """The language's shortest ISO code and its script. None if the code is not well formed.

    The chief member of a macrolanguage stands for it: arb is ar.
    """
    from langcodes import Language

    try:
        tag = Language.get(code)
    except ValueError:
        return None
    language = tag.prefer_macrolanguage().language
    if not language or tag.extlangs or tag.variants:  # where a misspelt script ends up
        return None
    script = tag.maximize().script
    return _SAME.get(language, language), _SAME_SCRIPT.get(script or "", script)


def iso_code(code: str) -> str:
    return (parse(code) or (code,))[0]


def english_name(code: str, key: str) -> str:
    """With the script, where the language has several, and with any region."""
    from langcodes import Language
    from langcodes.registry_parser import parse_registry

    registry = parse_registry()  # type: ignore[no-untyped-call]
    entries = {(entry["Type"], entry.get("Subtag")): entry for entry in registry}
    language, script = parse(code) or ("", None)
    if not (entry := entries.get(("language", language))):
        named = (e["Subtag"] for e in entries.values() if code.title() in e["Description"][:1])
        guess = _FREQUENT_SLIPS.get(code.lower()) or next(named, None)
        advice = f"Did you mean '{guess}'?" if guess else "Give an ISO 639 code, such as 'de'."
        raise RecipeError(f"`{key}`: '{code}' is no language's code. {advice}")
    is_usual = language != "zh" and script == (parse(language) or ("", None))[1]
    keys = [("script", None if is_usual else script), ("region", Language.get(code).territory)]
    notes = [entries[key]["Description"][0] for key in keys if key in entries]
    return ", ".join([entry["Description"][0].removesuffix(" (macrolanguage)"), *notes])


def choose(code: str, offered: Iterable[str], key: str, model: str) -> str:
    """The model's own code for a language. Never another script than the one asked for."""
    choices = sorted(offered)
    if code in choices:
        return code
    related = []
    if wanted := parse(code):
        related = [choice for choice in choices if iso_code(choice) == wanted[0]]
        exact = [choice for choice in related if parse(choice) == wanted]
        if exact:
            return min(exact, key=lambda choice: _differences(code, choice))
        if len(related) == 1 and code.isalpha():
            return related[0]
    raise RecipeError(
        f"`{key}`: the model {model} has no language '{code}'. {_advice(code, related, choices)}"
    )


def _differences(code: str, choice: str) -> tuple[bool, bool]:
    """Tells Dari (fa-AF) from Persian, and Twi from Akan."""
    from langcodes import Language

    first, second = Language.get(code), Language.get(choice)
    return first.territory != second.territory, first.language != second.language


def _advice(code: str, related: list[str], choices: list[str]) -> str:
    spellings = {iso_code(choice): choice for choice in reversed(choices)}
    spellings |= {choice.lower()[:3]: choice for choice in reversed(choices)}
    spellings |= {choice.lower(): choice for choice in choices}
    word = _FREQUENT_SLIPS.get(code.lower(), code.lower())
    near = related or [spellings[each] for each in get_close_matches(word, spellings, n=4)]
    if near:
        return f"Did you mean {' or '.join(map(repr, list(dict.fromkeys(near))[:3]))}?"
    if len(choices) <= _MOST_LISTED:
        return f"Choose from: {', '.join(choices)}."
    return f"Give one of its {len(choices)} codes, such as '{choices[0]}', or an ISO 639 code."
