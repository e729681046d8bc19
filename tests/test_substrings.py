"""`dedup: substrings`, against a plain reference in memory."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.chat_support import assistant, chat, user
from tests.support import Project, write_jsonl
from tokenkiln.base.errors import RecipeError
from tokenkiln.steps.dedup import pairs, substrings

LICENCE = "Anyone may copy this text. No one may sell it, or say that it is theirs."
CUT = {"dedup": {"method": "substrings", "min_words": 10}}


def reference(documents, words):
    """Each document is a list of sentences, and each sentence a list of words."""
    first_seen, kept, position = {}, [], 0
    for sentences in documents:
        flat, covered = [word for sentence in sentences for word in sentence], set()
        for at in range(len(flat) - words + 1):
            first = first_seen.setdefault(tuple(flat[at : at + words]), position + at)
            if position + at - first >= words:
                covered.update(range(at, at + words))
        position, at, left = position + len(flat), 0, []
        for sentence in sentences:
            if not covered.issuperset(range(at, at := at + len(sentence))):
                left.append(sentence)
        kept.append(left)
    return kept


SCRIPTS = {
    "spaced": (["clay", "Kiln", "järvi", "горшок", "𐌰𐌱"], " ", ". "),
    "lines": (["clay", "kiln", "12", "é"], ", ", "\n"),
    "unspaced": (list("陶器窑の𠀀"), "", "。"),
    "thai": (["ก", "ข่", "คี", "ง"], "", " "),
}


@settings(max_examples=14)
@given(
    st.integers(0, 999),
    st.sampled_from(list(SCRIPTS)),
    st.integers(2, 12),
    st.sampled_from([(256, 10, 50), (1000, 10**6, 100), (2**20, 20, 10**6)]),
)
def test_it_cuts_what_the_reference_cuts(tmp_path_factory, monkeypatch, seed, script, words, sizes):
    monkeypatch.setattr(pairs, "_ROWS_PER_PART", sizes[1])
    monkeypatch.setattr(substrings, "_HELD_HASHES", sizes[2])
    rng, (vocabulary, space, end) = random.Random(seed), SCRIPTS[script]
    pool = [rng.choices(vocabulary, k=rng.randint(1, 9)) for _ in range(60)]
    documents = [
        [s for at in rng.sample(range(60), rng.randint(1, 3)) for s in pool[at : at + 3]]
        for _ in range(25)
    ]

    def spelt(sentences):
        return "".join(space.join(sentence) + end for sentence in sentences).strip()

    project = Project(tmp_path_factory.mktemp("example"), server=None)
    write_jsonl(project.folder / "old.jsonl", map(spelt, documents[:3]))
    step = {"dedup": {"method": "substrings", "min_words": words, "against": "old.jsonl"}}
    rows = project.curate([*map(spelt, documents[3:]), "End"], step, shard_bytes=sizes[0])
    expected = [spelt(sentences) for sentences in reference(documents, words)[3:] if sentences]
    assert [row["text"] for row in rows] == [*expected, "End"]
    assert project.summary.records.dropped.get("duplicate", 0) == 22 - len(expected)


@pytest.mark.parametrize(
    ("text", "left"),
    [
        (f"Mine.\n\n{LICENCE}\n  Indented.", "Mine.\n\n  Indented."),
        (f"Mine. {LICENCE}\n\nMore.", "Mine.\n\nMore."),
        (f"{LICENCE.upper()} Mine.", "Mine."),
        (
            f"Ann wrote:\n> {LICENCE.replace('. ', '.{0}> ').format(chr(10))}\nNo!",
            "Ann wrote:\nNo!",
        ),
        (f"It is false that {LICENCE}", "It is false that Anyone may copy this text."),
        (f"So says Dr. {LICENCE}", "So says Dr. Anyone may copy this text."),
        (f"{LICENCE[:-1]}\nunless they ask. Mine.", None),
        (f"Mine.\n```\n{LICENCE}\n```\n{LICENCE}\nEnd.", f"Mine.\n```\n{LICENCE}\n```\nEnd."),
        (f"é\n```\nx\n```\n{LICENCE}\n```\n  y\n```", "é\n```\nx\n```\n```\n  y\n```"),
        ("0 0 0\n" * 5, "0 0 0\n" * 5),
    ],
)
def test_cuts_leave_whole_sentences_and_code(direct, text, left):
    left = left or text.partition(". ")[2]
    assert [row["text"] for row in direct.curate([LICENCE, text], CUT)] == [LICENCE, left]


def test_a_file_of_code_stays_whole(direct):
    rows = [{"text": f"# {LICENCE}\nx = {n}", "path": f"{n}.py"} for n in range(2)]
    assert direct.curate(rows, CUT) == rows


def test_only_answers_are_cut_in_a_conversation(direct):
    system = {"role": "system", "content": f"Be brief. {LICENCE}"}

    def row(answer):
        return {"messages": [system, user(f"Read this. {LICENCE}"), assistant(answer)]}

    rows = [row(f"One. {LICENCE}"), row(f"<think>Hm.</think>Two. {LICENCE}\n"), chat("?", LICENCE)]
    assert direct.curate(rows, CUT) == [rows[0], row("<think>Hm.</think>Two.\n"), rows[2]]
    pair = {"prompt": "Why?", "chosen": f"One. {LICENCE}", "rejected": f"Two. {LICENCE}"}
    assert direct.curate([pair, pair], CUT) == [pair, pair]
    assert any("Pairs" in warning for warning in direct.summary.warnings)


def test_named_and_nested_columns_are_cut(direct):
    rows = [{"post": {"body": f"{start}{LICENCE}"}, "n": 1} for start in ("", "Mine. ", "")]
    expected = [rows[0], {"post": {"body": "Mine."}, "n": 1}]
    assert direct.curate(rows, {"dedup": CUT["dedup"] | {"by": "post.body"}}) == expected
    assert direct.curate({"path": "a.jsonl", "field": "post.body"}, CUT) == expected


def test_prefer_is_refused(direct):
    with pytest.raises(RecipeError, match="`prefer` chooses among whole rows"):
        direct.curate([LICENCE], {"dedup": {"method": "substrings", "prefer": "score"}})
