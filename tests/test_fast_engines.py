"""The word and alphabet engines, long texts, and tokens by name: always the reference's ids."""

import io
import json
import os
import random
import string
import subprocess
import sys

import numpy as np
import pytest
import sentencepiece
from tokenizers import AddedToken, Regex, models, normalizers, pre_tokenizers, trainers
from tokenizers import Tokenizer as Reference
from transformers import AutoTokenizer

import tokenkiln
from tests.support import GPT2, documents, sample_file, write_jsonl
from tokenkiln.base.errors import RecipeError
from tokenkiln.tokenizers import long_texts
from tokenkiln.tokenizers.engines import TokenizersEngine
from tokenkiln.tokenizers.guard import hard_texts, same_ids
from tokenkiln.tokenizers.lexicons import lexicon_of_definition
from tokenkiln.tokenizers.spec import TokenizerSpec
from tokenkiln.tokenizers.split_points import Seams, seams_of_definition
from tokenkiln.tokenizers.word_engine import WordEngine

BERT, T5, XLMR = (
    "google-bert/bert-base-uncased",
    "google-t5/t5-small",
    "FacebookAI/xlm-roberta-base",
)
SMOLLM2, ESM2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "facebook/esm2_t6_8M_UR50D"


def noisy_texts(seed, count=1500):
    """Prose, with hard strings and characters of every kind dropped into it."""
    draw, words, hard = random.Random(seed), " ".join(documents(40)).split(), hard_texts([])[:2500]
    kinds = [
        *[lambda: " " + draw.choice(words)] * 8,
        lambda: draw.choice(hard),
        lambda: draw.choice(string.printable) * draw.randint(1, 4),
        lambda: chr(draw.randrange(0xD800)),
        lambda: chr(draw.randrange(0xE000, 0x20000)),
    ]
    texts = ("".join(draw.choice(kinds)() for _ in range(draw.randrange(30))) for _ in range(count))
    return [text[draw.randrange(2) :] for text in texts]


def assert_unguarded_ids_agree(tokenizer, engine, texts):
    encoder = tokenizer.encoder
    assert encoder.fast == engine
    found, expected = (encoder._engine(name).encode(texts) for name in (engine, encoder.reference))
    wrong = [t for t, a, b in zip(texts, found, expected, strict=True) if not np.array_equal(a, b)]
    assert not wrong


@pytest.mark.parametrize(
    "name", [BERT, T5, pytest.param(XLMR, marks=pytest.mark.slow), "tokenizers/bpe_32k_c4.model"]
)
def test_words_give_the_references_ids(load, name):
    tokenizer = load(sample_file(name) if name.endswith(".model") else name)
    assert tokenizer.encoder._engine("words")._lexicon
    for seed in range(2):  # the second meets words that are known
        assert_unguarded_ids_agree(tokenizer, "words", noisy_texts(seed))


def test_a_mark_that_vanishes_with_a_wide_space(load):
    texts = [f"a{space}{mark} b" for space in "\xa0\u3000▁\u200c" for mark in "\u0301\u0338\u093e"]
    assert_unguarded_ids_agree(load("google/flan-t5-small"), "words", ["", "é a", *texts, ""])


AS_LLAMA_2 = {
    "normalization_rule_name": "identity",
    "remove_extra_whitespaces": False,
    "allow_whitespace_only_pieces": True,
    "byte_fallback": True,
}


def indented(count):
    return [text.replace("e ", "e    ") for text in documents(count)]


@pytest.mark.parametrize(
    "options", [{}, {"split_by_whitespace": False, "byte_fallback": True}, AS_LLAMA_2]
)
def test_a_trained_sentencepiece_model(load, tmp_path, options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(indented(200)),
        model_writer=model,
        model_type="bpe",
        vocab_size=600,
        hard_vocab_limit=False,
        minloglevel=2,
        **options,
    )
    (tmp_path / "own.model").write_bytes(model.getvalue())
    assert_unguarded_ids_agree(load(tmp_path / "own.model"), "words", noisy_texts(3))


@pytest.mark.parametrize("family", ["llama", "gemma"])
def test_pieces_of_several_spaces_and_added_tokens(tmp_path, family):
    own = Reference(models.BPE(unk_token="<unk>"))
    prefix = [normalizers.Prepend("▁")] if family == "llama" else []
    own.normalizer = normalizers.Sequence([*prefix, normalizers.Replace(" ", "▁")])
    own.pre_tokenizer = pre_tokenizers.Split(Regex("▁*[^▁]+"), "isolated")
    trainer = trainers.BpeTrainer(vocab_size=300, special_tokens=["<unk>"], show_progress=False)
    own.train_from_iterator(indented(100), trainer)
    own.pre_tokenizer = None if prefix else pre_tokenizers.Split(" ", "merged_with_previous")
    own.add_tokens([AddedToken("kiln", normalized=False)])
    own.add_tokens([AddedToken("<think>", normalized=False, lstrip=True)])
    reference = TokenizersEngine(own.to_str())
    seams_of_definition(json.loads(own.to_str()), reference.tokenizer).save(tmp_path)
    engine = WordEngine(reference, Seams.load(tmp_path), lexicon_of_definition(reference))
    texts = [*noisy_texts(4), "a▁ b", "a\u3000 <think>", "a\xa0 <think>", "kiln kiln"]
    assert same_ids(engine.encode(texts), reference.encode(texts))


def test_kernels_compile_where_nothing_can_be_cached():
    program = "from tokenkiln.tokenizers import kernels"
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "ZipCacheLocator"}
    assert not subprocess.call([sys.executable, "-c", program], env=os.environ | nowhere)


@pytest.mark.parametrize("seed", range(4))
def test_merges_in_any_order(seed):
    draw, pieces, merges = random.Random(seed), list("▁abc"), []
    while len(merges) < 60:
        pair = draw.choice(pieces), draw.choice(pieces)
        if len("".join(pair)) <= 5 and pair not in merges:
            merges.append(pair)
            pieces += [] if "".join(pair) in pieces else ["".join(pair)]
    draw.shuffle(merges)
    vocabulary = {piece: number for number, piece in enumerate(["<unk>", *pieces])}
    reference = Reference(models.BPE(vocabulary, merges, unk_token="<unk>"))
    reference.normalizer = normalizers.Replace(" ", "▁")
    reference = TokenizersEngine(reference.to_str())
    texts = ["".join(draw.choices("aaabbc ", k=60)) for _ in range(2000)]
    is_taken, ids = lexicon_of_definition(reference).encode(texts)
    assert is_taken.all()
    assert same_ids(ids, reference.encode(texts))


def test_an_alphabet_gives_the_references_ids(load):
    draw = random.Random(0)
    proteins = ["".join(draw.choices("ACDEFGHIKLMNPQRSTVWYXB.-", k=80)) for _ in range(50)]
    odd = ["", "acd", "AJJC", "A C\nD", "A<mask>C", "A<null_1>", "Å*"]
    assert_unguarded_ids_agree(load(ESM2), "alphabet", proteins + odd)


def test_a_long_text_is_encoded_in_stretches(load):
    encoder = load(GPT2).encoder
    prose = " ".join(documents(300))
    text = (prose * (3 * long_texts.STRETCH_CHARACTERS // len(prose) + 1)) + "\u180e end"
    ids, _ = encoder.encode(["short", text])
    assert same_ids(ids, encoder._engine(encoder.reference).encode(["short", text]))


@pytest.mark.parametrize("name", [SMOLLM2, BERT, T5, XLMR])
def test_transformers_loads_the_outputs_tokenizer_with_the_outputs_ids(load, name):
    encoder, texts = load(name).encoder, ["\n\n1", "a  12 b\n", "Héllo, ﬁne 你好"]
    theirs = AutoTokenizer.from_pretrained(encoder.prepared / "tokenizer")
    ours = [ids.tolist() for ids in encoder.encode(texts)[0]]
    assert theirs(texts, add_special_tokens=False)["input_ids"] == ours


def test_tokens_by_name(direct):
    write_jsonl(direct.folder / "in.jsonl", [{"text": "a<think>b <|end|>"}])
    special = {"eos_token": "<|end|>", "pad_token": "<|endoftext|>"}
    tokenizer = {"path": GPT2, "tokens": ["<think>"], "special_tokens": special}
    summary = direct.call(sources=[{"path": "in.jsonl"}], tokenizer=tokenizer, test_fraction=0)
    output = tokenkiln.open(direct.out)
    ids = output["train"][0].tolist()
    assert ids[:3] == [64, 50258, 65]
    assert ids.index(50257) == len(ids) - 1
    assert output.manifest["tokenizer"]["pad_token_id"] == 50256
    assert any("resize_token_embeddings(50259)" in line for line in summary.warnings)
    reloaded = AutoTokenizer.from_pretrained(output.path / "tokenizer")
    assert (reloaded.eos_token_id, reloaded.encode("<think>")) == (50257, [50258])


@pytest.mark.parametrize("name", [T5, ESM2, "tokenizers/bpe_32k_c4.model"])
def test_every_kind_of_tokenizer_takes_new_tokens(load, name):
    path = sample_file(name) if name.endswith(".model") else name
    size = load(path).facts["vocab_size"]
    tokenizer = load(path, tokens=["<think>"], special_tokens={"eos_token": "<|end|>"})
    ids = tokenizer.encoder.encode(["A<think>C <|end|>"])[0].values.tolist()
    assert tokenizer.facts["eos_token_id"] == size
    assert size + 1 in ids
    assert size not in ids


def test_a_role_has_one_name():
    with pytest.raises((RecipeError, ValueError), match="not both"):
        TokenizerSpec(path=GPT2, eos_token_id=1, special_tokens={"eos_token": "x"})


@pytest.mark.parametrize("algorithm", ["bpe", "sentencepiece"])
@pytest.mark.parametrize("whitespace", ["lead", "trail"])
def test_a_trained_tokenizer_can_split_digits_and_normalise(direct, algorithm, whitespace):
    rows = [{"text": f"In 2024 the ﬁrst {text}"} for text in documents(60)]
    write_jsonl(direct.folder / "in.jsonl", rows)
    direct.call(
        sources=[{"path": "in.jsonl"}],
        flow="train-tokenizer",
        algorithm=algorithm,
        whitespace=whitespace,
        vocab_size=500,
        split_digits=True,
        normalization="nfkc",
    )
    tokenizer = AutoTokenizer.from_pretrained(direct.out)
    assert len(tokenizer.tokenize("2024")) == 4
    assert tokenizer.encode("ﬁrst") == tokenizer.encode("first")
