"""Tokenizers in Hugging Face's formats: real ones, their settings, and the guard."""

import json
import random
import shutil
from itertools import product

import numpy as np
import pytest
from tokenizers import Regex, models, pre_tokenizers, processors
from tokenizers import Tokenizer as Reference

import tokenkiln
from tests.support import GPT2, documents, sample_file, write_jsonl
from tokenkiln.base.errors import RecipeError
from tokenkiln.records.ragged import Ragged
from tokenkiln.tokenizers.digits import without_digits_step
from tokenkiln.tokenizers.engines import FastokensEngine, StandInEngine
from tokenkiln.tokenizers.guard import hard_texts, same_ids
from tokenkiln.tokenizers.spec import TokenizerSpec
from tokenkiln.tokenizers.stage import open_tokenizer

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
REAL = {  # engine, entries, end token
    GPT2: ("fastokens", 50_257, 50_256),
    SMOLLM2: ("fastokens", 49_152, 2),
    "cortex": ("fastokens", 8_192, 0),
    "google-bert/bert-base-uncased": ("words", 30_522, 102),
    "google-t5/t5-small": ("words", 32_100, 1),
    "FacebookAI/xlm-roberta-base": ("words", 250_002, 2),
}


@pytest.fixture(scope="module", params=REAL)
def real(request, load):
    name = request.param
    return name, load(sample_file("tokenizers/cortex") if name == "cortex" else name)


def ids_of(tokenizer, texts):
    return [ids.tolist() for ids in tokenizer.encoder.encode(texts)[0]]


def word_level(folder, vocabulary, change=lambda tokenizer: None):
    tokenizer = Reference(models.WordLevel(vocabulary, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    change(tokenizer)
    tokenizer.save(str(folder / "words.json"))
    return folder / "words.json"


def edited(source, folder, change):
    definition = json.loads((source / "tokenizer.json").read_text())
    change(definition)
    (folder / "edited.json").write_text(json.dumps(definition))
    return folder / "edited.json"


def test_real_tokenizers_give_the_references_ids(real):
    name, tokenizer = real
    texts = documents(50) + hard_texts([])
    reference = Reference.from_file(str(tokenizer.files["tokenizer/tokenizer.json"].path))
    ids, engine = tokenizer.encoder.encode(texts)
    expected = reference.encode_batch(texts, add_special_tokens=False)
    assert [row.tolist() for row in ids] == [encoding.ids for encoding in expected]
    assert (engine, tokenizer.facts["vocab_size"], tokenizer.facts["eos_token_id"]) == REAL[name]


def test_text_that_spells_a_special_token_stays_text(real):
    _, tokenizer = real
    specials = tokenizer.facts["special_tokens"]
    contexts = ("{}", "a {} b", "a{}b", "\U0010fffe{}", "\U0010fffe \U0010fffe{}")
    texts = [context.format(token) for token in specials for context in contexts]
    found = set(tokenizer.encoder.encode(texts)[0].values.tolist())
    assert found.isdisjoint(set(specials.values()) - {tokenizer.facts["unk_token_id"]})
    for token, number in specials.items():
        assert tokenizer.encoder.decode([number]) == token


def test_esm2_runs_on_a_table_of_letters(load):
    esm = load("facebook/esm2_t6_8M_UR50D")
    ids, engine = esm.encoder.encode(["AGV", "A<mask>G<eos>"])
    assert (ids[0].tolist(), engine) == ([5, 6, 7], "alphabet")
    assert {2, 32}.isdisjoint(ids[1].tolist())
    roles = [esm.facts[f"{role}_token_id"] for role in ("bos", "pad", "eos", "mask")]
    assert roles == [0, 1, 2, 32]
    assert load(esm.encoder.prepared / "tokenizer").facts == esm.facts


def test_a_folder_of_vocabulary_and_merges_reaches_the_fast_engine(load, tiny_tokenizer, tmp_path):
    reference = Reference.from_file(str(tiny_tokenizer / "tokenizer.json"))
    reference.model.save(str(tmp_path))
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "GPT2Tokenizer"}')
    reference.encode_special_tokens = True
    texts = [*documents(5), "a<|endoftext|>"]
    ids, engine = load(tmp_path).encoder.encode(texts)
    assert [row.tolist() for row in ids] == [reference.encode(text).ids for text in texts]
    assert engine == "fastokens"


@pytest.mark.parametrize("individual", [True, False])
def test_one_regex_cuts_as_digits_and_gpt2s_regex_do(individual):
    two = Reference(models.BPE())
    steps = [pre_tokenizers.Digits(individual), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    two.pre_tokenizer = pre_tokenizers.Sequence(steps)
    one = Reference.from_str(json.dumps(without_digits_step(json.loads(two.to_str()))))
    for text in map("".join, product(" \n's1²\U00011de0.", repeat=4)):
        assert one.pre_tokenizer.pre_tokenize_str(text) == two.pre_tokenizer.pre_tokenize_str(text)


def test_smollm2s_fast_engine_is_exact_on_every_number(load):
    """The two libraries have Unicode tables of their own, and may not agree on what a number is."""
    encoder = load(SMOLLM2).encoder
    assigned = [*range(0xD800), *range(0xE000, 0x20000)]
    everything = "a".join(map(chr, assigned))
    numbers = set()
    for step in (pre_tokenizers.Digits(True), pre_tokenizers.Split(Regex(r"\p{N}"), "isolated")):
        numbers |= {piece for piece, _ in step.pre_tokenize_str(everything) if len(piece) == 1}
    texts = [f"x  {number}{number} {number}'s.{number}" for number in sorted(numbers)]
    fast, reference = (encoder._engine(name).encode(texts) for name in ("fastokens", "tokenizers"))
    assert len(texts) > 1800
    assert [
        t for t, a, b in zip(texts, fast, reference, strict=True) if not np.array_equal(a, b)
    ] == []


def test_smollm2s_numbers_as_added_tokens_cut_as_digits_does(load):
    fast, reference = map(load(SMOLLM2).encoder._engine, ("fastokens", "tokenizers"))
    texts = ["", *map("".join, product([*" \n's1²٣.", "<|im_end|>"], repeat=4)), ""]
    assert isinstance(fast, StandInEngine)
    assert same_ids(fast.encode(texts), reference.encode(texts))


def test_the_reference_takes_the_few_texts_that_the_fast_engine_cannot(load):
    tokenizer = load(SMOLLM2)  # whose vocabulary lacks the byte 4
    texts = [*documents(500), "a\x04b", "a\u180e's  \u180e", "the end"]
    reference = Reference.from_file(str(tokenizer.files["tokenizer/tokenizer.json"].path))
    assert ids_of(tokenizer, texts) == [reference.encode(text).ids for text in texts]
    assert tokenizer.encoder.encode(texts)[1] == "fastokens"


@pytest.mark.parametrize("name", [GPT2, SMOLLM2])
def test_very_long_runs_are_exact(load, name):
    tokenizer = load(name)
    texts = [
        " " * 150_000 + "a",
        "".join(random.Random(0).choices("ACGT", k=100_000)),
        "7" * 30_000,
    ]
    reference = Reference.from_file(str(tokenizer.files["tokenizer/tokenizer.json"].path))
    assert ids_of(tokenizer, texts) == [reference.encode(text).ids for text in texts]


def test_truncation_and_padding_in_the_file_are_ignored(load, tiny_tokenizer, tmp_path):
    limited = Reference.from_file(str(tiny_tokenizer / "tokenizer.json"))
    texts = ["a", " ".join(documents(5))]
    expected = [limited.encode(text).ids for text in texts]
    limited.enable_truncation(8)
    limited.enable_padding(length=8)
    limited.save(str(tmp_path / "limited.json"))
    assert ids_of(load(tmp_path / "limited.json"), texts) == expected


def test_dropout_is_refused(load, tiny_tokenizer, tmp_path):
    path = edited(tiny_tokenizer, tmp_path, lambda file: file["model"].update(dropout=0.1))
    with pytest.raises(RecipeError, match="dropout"):
        load(path)


@pytest.mark.parametrize("as_added", [False, True])
def test_ids_above_65535_read_back_unchanged(direct, as_added):
    vocabulary = {"<unk>": 0, "</s>": 1, "low": 5}
    if as_added:
        vocabulary = {f"w{n}": n for n in range(65_536) if n not in (0, 1, 5)} | vocabulary
    else:
        vocabulary["high"] = 70_000
    path = word_level(direct.folder, vocabulary, lambda tokenizer: tokenizer.add_tokens(["high"]))
    write_jsonl(direct.folder / "a.jsonl", ["low high"])
    direct.call(sources=["a.jsonl"], tokenizer=path)
    assert tokenkiln.open(direct.out)["train"][0].tolist() == [5, 65_536 if as_added else 70_000, 1]


def test_the_vocabulary_size_counts_added_tokens(load, tmp_path):
    vocabulary = {"<unk>": 0, "</s>": 1, "a": 2, "b": 3}
    path = word_level(tmp_path, vocabulary, lambda file: file.add_special_tokens(["<pad>"]))
    assert (load(path).facts["vocab_size"], load(path).facts["pad_token_id"]) == (5, 4)


@pytest.mark.parametrize("adds_its_own", [False, True])
def test_a_record_has_exactly_one_end_token(direct, adds_its_own):
    def change(tokenizer):
        if adds_its_own:
            tokenizer.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", 1)])

    path = word_level(direct.folder, {"<unk>": 0, "</s>": 1, "a": 2, "b": 3}, change)
    write_jsonl(direct.folder / "a.jsonl", ["a b", "b", "a </s>"])
    direct.call(sources=["a.jsonl"], tokenizer=path)
    records = sorted(record.tolist() for record in tokenkiln.open(direct.out)["train"])
    assert records == [[2, 0, 1], [2, 3, 1], [3, 1]]


def test_swapping_two_ids_rebuilds_and_an_override_does_not(direct):
    write_jsonl(direct.folder / "a.jsonl", ["a b"])
    built = []
    for a, b, more in ((2, 3, {}), (3, 2, {}), (3, 2, {"pad_token_id": 0})):
        path = word_level(direct.folder, {"<unk>": 0, "</s>": 1, "a": a, "b": b})
        summary = direct.call(sources=["a.jsonl"], tokenizer={"path": path, **more})
        built.append(summary.stages["tokenize"].built)
        assert tokenkiln.open(direct.out)["train"][0].tolist() == [a, b, 1]
    assert built == [1, 1, 0]


def test_without_an_end_token_the_error_names_settings_that_work(direct, load):
    path = word_level(direct.folder, {"a": 0, "<unk>": 1, "b": 2})
    write_jsonl(direct.folder / "a.jsonl", ["b"])
    with pytest.raises(RecipeError, match=r"eos_token_id.*eos: false"):
        direct.call(sources=["a.jsonl"], tokenizer=path)
    zeros = dict.fromkeys(("eos_token_id", "bos_token_id", "pad_token_id"), 0)
    direct.call(sources=["a.jsonl"], tokenizer={"path": path, **zeros}, bos=True)
    assert tokenkiln.open(direct.out)["train"][0].tolist() == [0, 2, 0]
    assert zeros.items() <= load(direct.out / "tokenizer").facts.items()
    with pytest.raises(RecipeError, match="pad_token_id is 3, but its ids end at 2"):
        load(path, pad_token_id=3)


def test_a_token_that_only_the_settings_call_special_stays_text(load, tiny_tokenizer, tmp_path):
    file = Reference.from_file(str(tiny_tokenizer / "tokenizer.json"))
    file.add_tokens(["<turn>", "<plain>"])
    file.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text('{"additional_special_tokens": ["<turn>"]}')
    turn, plain = ids_of(load(tmp_path), ["<turn>", "<plain>"])
    assert len(turn) > 1
    assert plain == [file.token_to_id("<plain>")]


class Panic(BaseException):
    pass


@pytest.mark.parametrize("fault", ["wrong ids", "panic"])
def test_a_faulty_fast_engine_gives_way_to_the_reference(load, tiny_tokenizer, monkeypatch, fault):
    tokenizer, texts, honest = load(tiny_tokenizer), documents(200), FastokensEngine.encode
    expected = ids_of(tokenizer, texts)

    def faulty(engine, texts):
        if fault == "panic":
            raise Panic
        ids = honest(engine, texts)
        return Ragged(ids.values ^ 1, ids.offsets)

    monkeypatch.setattr(FastokensEngine, "encode", faulty)
    assert ids_of(tokenizer, texts) == expected
    assert tokenizer.encoder.encode(texts)[1] == "tokenizers"


def test_check_all_catches_one_wrong_id(load, tiny_tokenizer, monkeypatch):
    tokenizer, texts = load(tiny_tokenizer, check="all"), documents(2000)
    expected, honest = ids_of(tokenizer, texts), FastokensEngine.encode

    def faulty(engine, texts):
        ids = honest(engine, texts)
        return Ragged(np.append(ids.values[:-1], np.uint32(0)), ids.offsets)

    monkeypatch.setattr(FastokensEngine, "encode", faulty)
    assert ids_of(tokenizer, texts) == expected


def test_an_engine_that_fails_the_hard_texts_is_never_used(workspace, tiny_tokenizer, monkeypatch):
    honest = FastokensEngine.encode
    monkeypatch.setattr(
        FastokensEngine, "encode", lambda self, texts: honest(self, [t.strip() for t in texts])
    )
    assert open_tokenizer(TokenizerSpec(path=tiny_tokenizer), workspace).encoder.fast is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "Can't load"),
        (b'{"model": {"vocab"', "Can't load"),
        (b'{"text": "a row"}', "not a tokenizer.json"),
        (b"\x89PNG\r\n", "Can't load"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"IQ== 0\nIg== 1\n", "preset: llama3"),
    ],
)
def test_a_file_that_is_no_tokenizer_is_a_recipe_error(load, tmp_path, content, message):
    (tmp_path / "odd.model").write_bytes(content)
    with pytest.raises(RecipeError, match=message):
        load(tmp_path / "odd.model")


def test_a_missing_tokenizer_is_a_recipe_error(load, tmp_path):
    with pytest.raises(RecipeError, match=r"no-such-tokenizer.*HF_TOKEN"):
        load("openai-community/no-such-tokenizer")
    with pytest.raises(RecipeError, match="does not exist"):
        load(tmp_path / "tokenizer.json")
    with pytest.raises(RecipeError, match="holds no tokenizer"):
        load(tmp_path)


def test_the_outputs_tokenizer_stands_alone(direct, load, tiny_tokenizer):
    source = shutil.copyfile(tiny_tokenizer / "tokenizer.json", direct.folder / "mine.json")
    write_jsonl(direct.folder / "a.jsonl", ["the kiln"])
    direct.call(sources=["a.jsonl"], tokenizer=source)
    source.unlink()
    shutil.rmtree(direct.workspace)
    dataset, reopened = tokenkiln.open(direct.out), load(direct.out / "tokenizer")
    assert reopened.facts.items() <= dataset.manifest["tokenizer"].items()
    assert reopened.encoder.decode(dataset["train"][0].tolist()) == "the kiln<|endoftext|>"
