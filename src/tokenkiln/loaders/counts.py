"""The account of an iteration: what a rank was given, and what no rank was."""

from dataclasses import dataclass


@dataclass
class Counts:
    steps: int = 0
    sequences: int = 0
    tokens: int = 0
    """Real tokens, without padding."""
    truncated: int = 0
    blank: int = 0
    """Rows of raw text that were null or blank, or gave no tokens, among those this rank read."""
    remainder: int = 0
    """Sequences at the epoch's end that no rank was given. The same on every rank."""
    remainder_tokens: int = 0
    """Their tokens, and those of a last partial block."""

    def add(self, other: "Counts") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)
