"""Telling when a model's output can't be a translation of its input."""

from collections.abc import Sequence

from tokenkiln.translation.pieces import END, UNKNOWN

_LONGEST_LOOP = 24
_SHORT_FROM_PIECES = 8


def find_fault(
    source: Sequence[str], output: Sequence[str], cap: int, source_text: str, text: str
) -> str | None:
    if _repeats(output) > 2 * _repeats(source) + 4:
        return "loop"
    if END not in output[: cap + 1]:
        return "hit_cap"
    if UNKNOWN in output:
        return "unknown_token"
    if not any(map(str.isalnum, text)):
        return "empty"
    # By two measures, since either alone varies threefold between scripts.
    has_few_pieces = len(source) >= _SHORT_FROM_PIECES and len(output) - 1 < 0.5 * len(source)
    if has_few_pieces and len(text.encode()) < 0.4 * len(source_text.encode()):
        return "too_short"
    return None


def _repeats(pieces: Sequence[str]) -> int:
    """The most pieces that repeat the ones just before them, in a phrase said thrice or more."""
    most = 0
    for period in range(1, min(_LONGEST_LOOP, len(pieces) // 3) + 1):
        run = 0
        for earlier, later in zip(pieces, pieces[period:], strict=False):
            run = run + 1 if earlier == later else 0
            if run >= 2 * period and run > most:
                most = run
    return most
