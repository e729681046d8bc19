"""The rules of Gopher (Rae and others, 2021), C4 (Raffel and others, 2020) and FineWeb (Penedo and
others, 2024), with their thresholds for English, in the order in which FineWeb applies them."""

from typing import NamedTuple


class Threshold(NamedTuple):
    reason: str
    column: str
    is_least: bool
    value: float
    words: str


def _most(column: str, value: float, words: str, reason: str = "") -> Threshold:
    return Threshold(reason or column, column, False, value, words)


def _least(column: str, value: float, words: str, reason: str) -> Threshold:
    return Threshold(reason, column, True, value, words)


GOPHER = (
    _most("gopher_repeated_paragraphs", 0.3, "Too many paragraphs are repeats."),
    _most("gopher_repeated_paragraph_characters", 0.2, "Too much is in repeated paragraphs."),
    _most("gopher_repeated_lines", 0.3, "Too many lines are repeats."),
    _most("gopher_repeated_line_characters", 0.2, "Too much is in repeated lines."),
    *(
        _most(f"gopher_top_{n}_gram", most, f"One run of {n} words is too much of the text.")
        for n, most in enumerate((0.2, 0.18, 0.16), 2)
    ),
    *(
        _most(f"gopher_repeated_{n}_grams", most, f"Too much is in repeated runs of {n} words.")
        for n, most in enumerate((0.15, 0.14, 0.13, 0.12, 0.11, 0.1), 5)
    ),
    _least("gopher_words", 50, "Too few words.", "gopher_few_words"),
    _most("gopher_words", 100_000, "Too many words.", "gopher_many_words"),
    _least("gopher_word_length", 3, "Words are too short on average.", "gopher_short_words"),
    _most("gopher_word_length", 10, "Words are too long on average.", "gopher_long_words"),
    _most("gopher_hashes", 0.1, "Too many hash signs for its words."),
    _most("gopher_ellipses", 0.1, "Too many ellipses for its words."),
    _most("gopher_bullet_lines", 0.9, "Too many lines start with a bullet."),
    _most("gopher_ellipsis_lines", 0.3, "Too many lines end in an ellipsis."),
    _least("gopher_alphabetic_words", 0.8, "Too few words hold a letter.", "gopher_few_letters"),
    _least("gopher_stop_words", 2, "Lacks the commonest words.", "gopher_few_stop_words"),
)
C4 = (
    _most("c4_lorem_ipsum", 0, "Holds placeholder text."),
    _most("c4_curly_brackets", 0, "Holds a curly bracket, as code does."),
    _least("c4_sentences", 5, "Too few sentences are left.", "c4_few_sentences"),
)
FINEWEB = (
    _least(
        "fineweb_punctuated_lines", 0.12, "Too few lines end a sentence.", "fineweb_unpunctuated"
    ),
    _most("fineweb_short_lines", 0.67, "Too many lines are short."),
    _most("fineweb_repeated_line_characters", 0.01, "Too much is in repeated lines."),
    _most("fineweb_line_breaks", 0.3, "Too many line breaks for its words, as in a list."),
)
