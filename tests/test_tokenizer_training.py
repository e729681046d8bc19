"""The flow `train-tokenizer`, and the command `smoke-train`."""

import json
import random

import pytest
import sentencepiece
from hypothesis import example, given
from hypothesis import strategies as st
from typer.testing import CliRunner

import tokenkiln
from tests.support import ROOT, Project, documents, read_jsonl, write_jsonl
from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.base.recipe_files import read_recipe
from tokenkiln.base.validation import validate
from tokenkiln.cli.app import build_app
from tokenkiln.output.verify import find_damage
from tokenkiln.recipes.catalog import find_flow
from tokenkiln.store.files import hash_file
from tokenkiln.store.workspace import Workspace
from tokenkiln.tokenizers.spec import TokenizerSpec
from tokenkiln.tokenizers.stage import open_tokenizer

EXAMPLES = ROOT / "examples" / "wikipedia"
GOLDEN = {  # A change needs a new version of the stage `train`, or of one before it.
    ("bpe", "lead"): "a1cd4a090578",
    ("bpe", "trail"): "960339799fd4",
    ("sentencepiece", "lead"): "b0b9c6db4d91",
    ("sentencepiece", "trail"): "db8945a631b5",
}


def train(project, sources=("a.jsonl",), **more):
    return project.call(**{"flow": "train-tokenizer", "sources": sources, "vocab_size": 450} | more)


def sampled(project, split="train"):
    newest = max(project.entries("sample"), key=lambda entry: entry.stat().st_mtime_ns)
    return read_jsonl(newest / split)


def smoke_train(*arguments):
    result = CliRunner().invoke(build_app(), ["smoke-train", *map(str, arguments)])
    if result.exception:
        raise result.exception
    return result.stdout


@pytest.fixture(scope="module", params=GOLDEN, ids="-".join)
def trained(request, tmp_path_factory):
    from transformers import AutoTokenizer

    project = Project(tmp_path_factory.mktemp("trained"), server=None)
    write_jsonl(project.folder / "a.jsonl", documents(400))
    project.design = algorithm, whitespace = request.param
    project.summary = train(
        project, algorithm=algorithm, whitespace=whitespace, special_tokens=["<|user|>"]
    )
    project.auto = AutoTokenizer.from_pretrained(project.out)
    project.ours = open_tokenizer(TokenizerSpec(path=project.out), Workspace(project.workspace))
    return project


def test_the_space_joins_the_next_word_or_the_one_before(trained):
    ids = trained.auto("12 the kiln fires clay 12")["input_ids"]
    tokens = "|".join(trained.auto.decode([number]) for number in ids)
    expected = {"lead": "| the| kiln| fires| clay|", "trail": "|the |kiln |fires |clay |"}
    assert expected[trained.design[1]] in tokens


@given(text=st.text(max_size=40) | st.text(" \n\t▁\ufdd0\ufdd1\ufdd2thekiln", max_size=20))
@example(text="  a ▁b\r\n\x00 <0x41> <unk> <|user|> Ġ . ")
def test_any_text_round_trips(trained, text):
    ids = trained.ours.encoder.encode([text])[0][0].tolist()
    assert trained.ours.encoder.decode(ids) == text
    assert trained.auto.decode(trained.auto(text)["input_ids"]) == text
    assert trained.auto(text, split_special_tokens=True)["input_ids"] == ids
    if trained.design[0] == "sentencepiece":
        native = sentencepiece.SentencePieceProcessor(str(trained.out / "tokenizer.model"))
        assert (native.encode(text), native.decode(ids)) == (ids, text)


@pytest.mark.parametrize(("whitespace", "word"), [("lead", " हिन्दी"), ("trail", "हिन्दी ")])
def test_a_word_with_vowel_signs_can_be_one_token(direct, whitespace, word):
    write_jsonl(direct.folder / "a.jsonl", [f"{number} हिन्दी भाषा" for number in range(50)])
    train(direct, whitespace=whitespace)
    trained = open_tokenizer(TokenizerSpec(path=direct.out), Workspace(direct.workspace))
    ids, engine = trained.encoder.encode([word])
    assert (len(ids.values), engine) == (1, "fastokens")


def test_the_folder_is_whole_and_as_pinned(trained):
    facts = tokenkiln.open(trained.out).manifest["tokenizer"]
    assert find_damage(trained.out) == []
    assert len(trained.auto) == facts["vocab_size"] == 450
    assert (trained.auto.eos_token_id, trained.auto.pad_token_id) == (0, 1)
    assert "<|user|>" in facts["special_tokens"]
    assert hash_file(trained.out / "tokenizer.json").digest[:12] == GOLDEN[trained.design]


def test_bytes_per_token_is_measured_on_pretrains_test_split(trained):
    recipe = {"sources": ["a.jsonl"], "tokenizer": "out", "test_fraction": 0.1, "eos": False}
    summary = trained.call(**recipe, formats=["jsonl"], output="blocks")
    held_out = [row["text"] for row in read_jsonl(trained.folder / "blocks/test/data-00000.jsonl")]
    ratio = len("".join(held_out).encode()) / summary.splits["test"]["tokens"]
    assert trained.summary.details["held_out"]["bytes_per_token"] == round(ratio, 4)
    assert set(held_out).isdisjoint(sampled(trained))


def test_the_sample_is_bounded_and_follows_the_records_and_the_seed_alone(direct):
    texts = [*documents(4000), "".join(documents(300, seed=1))]
    write_jsonl(direct.folder / "a.jsonl", texts)
    train(direct, sample_bytes=20_000)
    first = sampled(direct)
    assert 18_000 < len("".join(first).encode()) <= 20_000

    random.Random(0).shuffle(texts)
    write_jsonl(direct.folder / "b.jsonl", texts[:1000])
    write_jsonl(direct.folder / "c.jsonl", texts[500:])
    moved = train(direct, ["b.jsonl", "c.jsonl"], sample_bytes=20_000, shard_bytes=100_000)
    assert (sampled(direct), moved.stages["train"].built) == (first, 0)
    reseeded = train(direct, sample_bytes=20_000, seed=1)
    assert (sampled(direct) != first, reseeded.stages["tally"].built) == (True, 0)
    trail = train(direct, sample_bytes=20_000, whitespace="trail")
    assert (trail.stages["draw"].built, trail.stages["train"].built) == (0, 1)


def test_weights_divide_the_sample(direct):
    write_jsonl(direct.folder / "a.jsonl", documents(2000, seed=1))
    write_jsonl(direct.folder / "b.jsonl", documents(300, seed=2))
    sources = [{"path": "a.jsonl", "weight": 1}, {"path": "b.jsonl", "weight": 3}]
    train(direct, sources, sample_bytes=40_000)
    of_b = "".join(text for text in sampled(direct) if text.startswith("2."))
    assert 29_000 < len(of_b.encode()) <= 30_000


@pytest.mark.parametrize("algorithm", ["bpe", "sentencepiece"])
def test_a_small_corpus_is_accounted_for_and_warned_of(direct, algorithm):
    write_jsonl(direct.folder / "a.jsonl", ["a kiln", " ", {"text": 7}])
    summary = train(direct, algorithm=algorithm, test_fraction=0, max_bad_fraction=0.5)
    assert (summary.records.kept, summary.records.dropped) == (1, {"bad_row": 1, "blank": 1})
    assert read_jsonl(direct.out / "rejected.jsonl")[0]["line"] == 3
    assert ["vocab_size" in summary.warnings[0], "held out" in summary.warnings[1]] == [True] * 2
    with pytest.raises(DataError, match="test_fraction"):
        train(direct, algorithm=algorithm, test_fraction=0.99999, max_bad_fraction=0.5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vocab_size": 258}, "at least 259"),
        ({"vocab_size": 262, "algorithm": "sentencepiece"}, "characters alone need"),
        ({"special_tokens": ["<|padding|>"]}, "there already"),
        ({"sources": [{"path": "a.jsonl", "repeat": 2}]}, "weight"),
        ({"sources": [{"path": "a.jsonl", "weight": 2}, "a.jsonl"]}, "every source"),
    ],
)
def test_impossible_settings_name_the_remedy(direct, settings, message):
    write_jsonl(direct.folder / "a.jsonl", documents(20))
    with pytest.raises(RecipeError, match=message):
        train(direct, **settings)


def test_hf_blocks_alone_give_a_falling_loss(direct):
    write_jsonl(direct.folder / "a.jsonl", documents(400))
    train(direct, output="tokenizer", whitespace="trail")
    recipe = {"tokenizer": "tokenizer", "test_fraction": 0.1, "block_tokens": 64}
    direct.call(sources=["a.jsonl"], formats=["hf"], **recipe)
    report = json.loads(smoke_train(direct.out, "--steps", 6, "--json"))
    assert (report["parameters"], report["block_tokens"]) == (4_739_072 + 512 * 450, 64)
    for split in ("train", "test"):
        assert report["loss"][split]["after"] < report["loss"][split]["before"] - 1


def test_the_example_recipes_take_a_dump_to_a_falling_loss(direct):
    pages = "".join(
        f"<page><title>Page {number}</title><ns>0</ns><id>{number}</id>"
        f"<revision><text>{text}.</text></revision></page>"
        for number, text in enumerate(documents(200), 1)
    )
    (direct.folder / "swwiki.xml").write_text(f"<mediawiki>{pages}</mediawiki>", "utf-8")
    local = {"sources": ["swwiki.xml"]}
    direct.call(**read_recipe(EXAMPLES / "sw-lead-tokenizer.yaml") | local | {"output": "words"})
    local |= {"tokenizer": "words", "output": "out", "block_tokens": 64}
    direct.call(**read_recipe(EXAMPLES / "sw-lead-blocks.yaml") | local)
    loss = json.loads(smoke_train(direct.out, "--steps", 6, "--json"))["loss"]["test"]
    assert loss["after"] < loss["before"] - 1


@pytest.mark.parametrize("whitespace", ["lead", "trail"])
@pytest.mark.parametrize("language", ["en", "fi", "sw", "zh"])
def test_each_example_uses_the_tokenizer_of_its_pair(language, whitespace):
    def recipe(step):
        values = read_recipe(path := EXAMPLES / f"{language}-{whitespace}-{step}.yaml")
        return validate(find_flow(values.pop("flow"))[1], values, path)

    tokenizer, blocks = recipe("tokenizer"), recipe("blocks")
    assert (blocks.tokenizer.path, blocks.sources) == (tokenizer.output, tokenizer.sources)
    assert (tokenizer.sources[0].wikipedia, tokenizer.whitespace) == (language, whitespace)


def test_the_model_takes_its_vocabulary_and_special_ids_from_the_manifest():
    from tokenkiln.cli.smoke.model import SmokeModel

    ids = {"bos_token_id": None, "eos_token_id": 1, "pad_token_id": 0}
    config = SmokeModel(
        {"vocab_size": 90, "model_vocab_size": 128, **ids}, {"train": None}, seed=0
    ).model.config
    assert ({"vocab_size": 128} | ids).items() <= config.to_dict().items()


def test_smoke_train_takes_a_tiny_data_set_and_refuses_one_without_tokens(direct, tiny_tokenizer):
    write_jsonl(direct.folder / "a.jsonl", documents(1))
    direct.call(sources=["a.jsonl"], tokenizer=tiny_tokenizer)
    assert "test loss: none" in smoke_train(direct.out, "--steps", 2)
    direct.call(sources=["a.jsonl"], tokenizer=tiny_tokenizer, formats=["jsonl"])
    with pytest.raises(RecipeError, match="npy"):
        smoke_train(direct.out)
