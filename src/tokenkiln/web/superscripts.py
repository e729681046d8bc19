"""Raised and lowered text. As plain digits, 10⁶ would be 106."""

import re

_PLAIN = "0123456789+-−–()"
_RAISED, _LOWERED = (str.maketrans(_PLAIN, to) for to in ("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁽⁾", "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₍₎"))
_ENDINGS = re.compile(r"st|nd|rd|th|ers?|res?|[èe]me|ère|nde|mes?|lles?|ST|ND|RD|TH")  # 4th, Mme
_ORDINALS = {f"{last}{ending}" for last in "0123456789IVXNn" for ending in "eo"}  # XIXᵉ, nº
_SIGNS = {"TM": "™", "SM": "℠"}
_SMALL_PRINT = re.compile(r"[^\W\d]{2,}[,.:]? [^\W\d]{2,}\W* \S")


def scripted(text: str, before: str, *, is_raised: bool) -> str:
    """Digits become Unicode's small ones, and the rest is written as in LaTeX: x^{n+1}, a_{i}."""
    if not (core := " ".join(text.split())):
        return text
    lead, trail = text[: len(text) - len(text.lstrip())], text[len(text.rstrip()) :]
    return lead + _written(core, before[-1:], is_raised) + trail


def _written(text: str, before: str, is_raised: bool) -> str:
    if not text.strip(_PLAIN):
        return text.translate(_RAISED if is_raised else _LOWERED)
    if not any(map(str.isalnum, text)) or text.startswith("["):
        return text
    if _SMALL_PRINT.search(text):
        return f" {text} "
    if not is_raised:
        return f"_{{{text}}}"
    if before and before + text in _ORDINALS:
        return "ᵉ" if text == "e" else "º"
    is_ending = text == "th" or not before.islower()  # the nth, but e^{st}
    return text if is_ending and _ENDINGS.fullmatch(text) else _SIGNS.get(text, f"^{{{text}}}")
