"""The steps `score` and `embed`, beside transformers' own results, and semantic deduplication."""

import json
import math
from functools import cache
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.support import documents, read_jsonl, write_jsonl
from tokenkiln import DataError, RecipeError
from tokenkiln.models.heads import Perplexity, scoring_head
from tokenkiln.models.inference import padded_length
from tokenkiln.steps.dedup import semantic
from tokenkiln.steps.dedup.pairs import PAIRS, PAIRS_FILE, ROW_BITS
from tokenkiln.steps.inference import Results
from tokenkiln.store.files import hash_file

SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = documents(24, words=6)
LONG = " ".join(documents(12, seed=1))
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}<|endoftext|>{% endfor %}"


@pytest.fixture(scope="module")
def toy(tmp_path_factory, tiny_tokenizer):
    """A folder with a small model of some architecture, whose weights are random."""

    @cache
    def make(architecture, chat_template=None, **settings):
        import torch
        import transformers

        folder, kind = tmp_path_factory.mktemp("model"), getattr(transformers, architecture)
        sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        sizes |= {"intermediate_size": 16, "vocab_size": 400, "max_position_embeddings": 256}
        torch.manual_seed(0)
        kind(kind.config_class(initializer_range=0.3, **sizes | settings)).save_pretrained(folder)
        transformers.PreTrainedTokenizerFast(
            tokenizer_file=str(tiny_tokenizer / "tokenizer.json"), chat_template=chat_template
        ).save_pretrained(folder)
        return folder

    return make


def curate(project, rows, *steps, **settings):
    write_jsonl(project.folder / "a.jsonl", rows)
    recipe = {"flow": "curate", "sources": ["a.jsonl"], "formats": ["jsonl"], "steps": steps}
    summary = project.call(**recipe | settings)
    return read_jsonl(project.out / "train" / "data-00000.jsonl"), summary


def column(rows, name="score"):
    return pytest.approx([row[name] for row in rows], abs=2e-5, rel=2e-5)


def piped(model, texts, **options):
    from transformers import pipeline

    return pipeline("text-classification", str(model), device="cpu")(texts, **options)


def test_a_real_classifier_filters_with_the_pipelines_scores(direct):
    texts = ["A lovely film.", "Dull, and far too long.", "I liked it. " * 200 + "No."]
    expected = [each["score"] for each in piped(SST2, texts, truncation=True)]
    rows, summary = curate(direct, texts, {"score": SST2}, {"keep": {"score": {"min": 0.5}}})
    assert column(rows) == [expected[0], expected[2]] and rows[0]["score_label"] == "POSITIVE"
    assert summary.details["score"]["score"]["long_texts"] == 1
    assert "first 512 tokens of 1 of 3" in summary.warnings[0]
    rows, summary = curate(direct, texts, {"score": {"model": SST2, "label": "negative"}})
    assert column(rows[1:2]) == [expected[1]] and summary.stages["score"].built == 0


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("BertForSequenceClassification", {"num_labels": 1, "problem_type": "regression"}),
        ("BertForSequenceClassification", {"num_labels": 1}),
        ("RobertaForSequenceClassification", {"num_labels": 3, "pad_token_id": 0}),
        ("XLMRobertaForSequenceClassification", {"num_labels": 1, "pad_token_id": 0}),
        ("CamembertForSequenceClassification", {"num_labels": 1, "pad_token_id": 0}),
        ("ElectraForSequenceClassification", {"num_labels": 1, "num_hidden_layers": 2}),
        (
            "BertForSequenceClassification",
            {"num_labels": 3, "problem_type": "multi_label_classification"},
        ),
        ("LlamaForSequenceClassification", {"num_labels": 1, "pad_token_id": 0}),
        ("LlamaForSequenceClassification", {"num_labels": 1}),
    ],
)
def test_every_kind_of_classifier_agrees_with_the_pipeline(direct, toy, architecture, settings):
    model, texts = toy(architecture, **settings), [*TEXTS, LONG]
    rows, summary = curate(direct, texts, {"score": {"model": model}}, shard_bytes=512)
    most = summary.details["score"]["score"]["max_tokens"]
    expected = piped(model, texts, truncation=True, max_length=most)
    assert most >= 255 and column(rows) == [each["score"] for each in expected]


def test_a_reward_model_reads_both_sides_in_its_chat_template(direct, toy):
    model = toy("LlamaForSequenceClassification", TEMPLATE, num_labels=1)
    pair = {"prompt": "the kiln", "chosen": "fires clay", "rejected": "melts"}
    rows, _ = curate(direct, [pair], {"score": {"model": model, "raw": True}})
    spelled = "user: the kiln<|endoftext|>assistant: {}<|endoftext|>"
    sides = piped(
        model, list(map(spelled.format, ("fires clay", "melts"))), function_to_apply="none"
    )
    assert (column(rows), column(rows, "score_rejected")) == tuple([s["score"]] for s in sides)


def test_columns_are_read_as_a_pair_and_a_null_has_no_score(direct, toy):
    model = toy("BertForSequenceClassification", num_labels=1)
    rows = [{"a": "the kiln", "b": "fires clay"}, {"a": "glaze", "b": None}, {"a": "x", "b": LONG}]
    pairs = [{"text": row["a"], "text_pair": row["b"]} for row in rows[::2]]
    rows, summary = curate(direct, rows, {"score": {"model": model, "of": ["a", "b"]}})
    expected = piped(model, pairs, truncation=True, max_length=256)
    assert column(rows[::2]) == [each["score"] for each in expected] and rows[1]["score"] is None
    assert summary.details["score"]["score"].items() >= {"null": 1, "long_texts": 1}.items()


def test_perplexity_is_that_of_the_models_own_loss_over_every_window(direct, toy):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model, texts = toy("LlamaForCausalLM"), [*TEXTS, LONG]
    network, tokenizer = (
        auto.from_pretrained(model) for auto in (AutoModelForCausalLM, AutoTokenizer)
    )

    def perplexity(text):
        windows = tokenizer(text, return_tensors="pt").input_ids.split(256, 1)
        losses = [network(ids, labels=ids).loss.item() for ids in windows]
        return math.exp(np.average(losses, weights=[ids.shape[1] - 1 for ids in windows]))

    rows, summary = curate(
        direct, [*texts, "a"], {"score": {"model": model, "long_texts": "whole"}}
    )
    assert column(rows[:-1]) == list(map(perplexity, texts)) and rows[-1]["score"] is None
    assert not summary.warnings


@pytest.mark.parametrize(
    ("architecture", "options", "message"),
    [
        ("BertModel", {}, "gives no score"),
        ("BertForSequenceClassification", {"label": "LABEL_2"}, "no label 'LABEL_2'"),
        ("BertForSequenceClassification", {"max_tokens": 999}, "takes 256 at most"),
        ("BertForSequenceClassification", {"devices": ["cuda:99"]}, "no such GPU"),
        ("BertForSequenceClassification", {"of": "txt"}, "no row has the column 'txt'"),
    ],
)
def test_a_wrong_model_or_option_is_explained(direct, toy, architecture, options, message):
    with pytest.raises(RecipeError, match=message):
        curate(direct, TEXTS, {"score": {"model": toy(architecture)} | options})


def test_an_embedding_follows_the_models_own_pooling_and_layers(direct, toy):
    import torch
    from safetensors.torch import save_file
    from transformers import AutoModel, AutoTokenizer

    model, dense = toy("BertModel", hidden_dropout_prob=0), torch.nn.Linear(16, 4)
    kinds = {"": "Transformer", "1_Pooling": "Pooling", "2_Dense": "Dense", "3_N": "Normalize"}
    shape = {"in_features": 16, "out_features": 4, "bias": True}
    files = {
        "modules.json": [
            {"name": k, "path": p, "type": f"sentence_transformers.models.{k}"}
            for p, k in kinds.items()
        ],
        "1_Pooling/config.json": {
            "word_embedding_dimension": 16,
            "pooling_mode_lasttoken": True,
            "pooling_mode_mean_tokens": False,
        },
        "2_Dense/config.json": shape | {"activation_function": "torch.nn.modules.activation.Tanh"},
    }
    for name, content in files.items():
        (model / name).parent.mkdir(exist_ok=True)
        (model / name).write_text(json.dumps(content))
    save_file(dense.state_dict(prefix="linear."), model / "2_Dense" / "model.safetensors")
    network, tokenizer = AutoModel.from_pretrained(model), AutoTokenizer.from_pretrained(model)
    tokenizer.pad_token = tokenizer.convert_ids_to_tokens(0)
    tokenizer.save_pretrained(model)
    step = {"embed": {"model": model, "prefix": "query: "}}
    rows, _ = curate(direct, TEXTS, step, formats=["jsonl", "parquet"])
    for row in rows:
        inputs = tokenizer("query: " + row["text"], return_tensors="pt")
        vector = dense(network(**inputs).last_hidden_state[0, -1]).tanh()
        assert row["embedding"] == pytest.approx((vector / vector.norm()).tolist(), abs=1e-5)
    table = pq.read_table(direct.out / "train" / "data-00000.parquet")
    assert np.allclose(table["embedding"].to_pylist(), [row["embedding"] for row in rows])


def test_padding_is_small_and_follows_from_a_texts_own_length():
    assert all(n <= padded_length(n) <= max(n + 1, n * 17 / 16) for n in range(1, 9000))


def test_semantic_deduplication_keeps_the_first_of_each_meaning(direct):
    texts = [
        "How do I reset my password?",
        "The kiln must cool overnight.",
        "How can I reset my password?",
        "Paris is the capital of France.",
        "The capital of France is Paris.",
    ]
    step = {"dedup": {"method": "semantic", "model": MINILM}}
    rows, summary = curate(direct, [*texts, texts[1]], step)
    assert [row["text"] for row in rows] == [texts[0], texts[1], texts[3]]
    assert summary.records.dropped == {"duplicate": 1, "semantic_duplicate": 2}
    write_jsonl(direct.folder / "seen.jsonl", [{"q": texts[4]}])
    step["dedup"] |= {"by": "q", "against": "seen.jsonl"}
    rows, _ = curate(direct, [{"q": text} for text in (*texts[:4], None, "", None)], step)
    assert [row["q"] for row in rows] == [*texts[:2], None, "", None]


def test_a_column_of_embeddings_needs_no_model(direct):
    rows = [{"v": v} for v in ([1, 0], [0.0, 2.0], None, [3.0, 0.1], None)]
    step = {"dedup": {"method": "semantic", "embeddings": "v"}}
    assert curate(direct, rows, step)[0] == [*rows[:3], rows[4]]
    with pytest.raises(DataError, match="all of one length"):
        curate(direct, [*rows, {"v": [1.0]}], step)


@pytest.mark.parametrize("all_pairs_up_to", [10**6, 0])
def test_buckets_find_what_comparing_every_pair_finds(
    workspace, tmp_path, monkeypatch, all_pairs_up_to
):
    sizes = {"_HELD_ROWS": 300, "_COMPARED_ROWS": 64, "_BUCKET_ROWS": 64}
    for name, value in (sizes | {"_ALL_PAIRS_UP_TO": all_pairs_up_to}).items():
        monkeypatch.setattr(semantic, name, value)
    rng, shards = np.random.default_rng(0), []
    vectors = rng.normal(size=(1000, 64))[rng.integers(1000, size=2000)]
    vectors = semantic.unit_length(vectors + 0.3 * rng.normal(size=(2000, 64))).astype(np.float32)
    np.arange(500).tofile(tmp_path / "rows")
    for part in np.split(vectors, 4):
        np.save(tmp_path / "part.npy", part)
        results = Results(hash_file(tmp_path / "rows"), [hash_file(tmp_path / "part.npy")])
        shards.append(workspace.build(semantic.hash_vectors(results)))
    bits, tables = semantic.table_shape(2000, 0.9)
    jobs = (semantic.match_vectors(shards, 0.9, bits, tables, part, 3) for part in range(3))
    pairs = np.concatenate([np.fromfile(workspace.build(j).path / PAIRS_FILE, PAIRS) for j in jobs])
    found = set(((pairs["later"] >> ROW_BITS) * 500 + pairs["later"] % 2**ROW_BITS).tolist())
    expected = set(np.flatnonzero(np.tril(vectors @ vectors.T >= 0.9, -1).any(axis=1)).tolist())
    assert len(expected) > 500 and found <= expected
    assert len(found) >= (0.99 if bits else 1) * len(expected) and bool(bits) != bool(
        all_pairs_up_to
    )


def test_on_a_cluster_with_no_gpu_yet_a_gpu_job_waits_and_auto_counts_a_worker_first():
    from tokenkiln.tasks.lanes.run import RunLanes

    cluster = SimpleNamespace(gpus=0)
    cluster.call = lambda _: setattr(cluster, "gpus", 1)
    lanes = RunLanes(Mock(cluster=cluster))
    lanes.build_all([], lanes.place(["cuda:0"]))
    lanes.kiln.build_all.assert_called_once_with([], on_gpus=True)
    assert (cluster.gpus, lanes.place(["cpu"]).kind, lanes.place("auto").kind) == (0, "cpu", "cuda")


def test_texts_that_the_encoder_cant_read_are_not_each_others_duplicates(direct):
    texts = ["สวัสดีครับ", "ขอบคุณมาก", "😀", "🚀🚀"]
    rows, summary = curate(direct, texts, {"dedup": {"method": "semantic", "model": MINILM}})
    assert [row["text"] for row in rows] == texts
    assert "4 row(s) were compared with no other" in summary.warnings[0]


def edit_config(folder, name="config.json", **changes):
    settings = json.loads((folder / name).read_text()) if (folder / name).exists() else {}
    (folder / name).write_text(json.dumps(settings | changes))


def test_a_model_with_its_own_code_is_refused_though_its_type_is_known(direct, toy):
    edit_config(model := toy("BertModel", layer_norm_eps=1e-9), auto_map={"AutoModel": "own.Model"})
    with pytest.raises(RecipeError, match="brings its own code"):
        curate(direct, TEXTS, {"embed": {"model": model}})


def test_a_tokenizer_that_is_written_in_python_works(direct, toy):
    from transformers import BertJapaneseTokenizer

    model = toy("BertForSequenceClassification", num_labels=1, layer_norm_eps=1e-9)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "kiln", "clay"]
    (model / "vocab.txt").write_text("\n".join(words))
    (model / "tokenizer.json").unlink()
    BertJapaneseTokenizer(str(model / "vocab.txt")).save_pretrained(model)
    rows, _ = curate(direct, texts := [*TEXTS, LONG], {"score": {"model": model}})
    assert column(rows) == [
        own["score"] for own in piped(model, texts, truncation=True, max_length=256)
    ]


def test_high_rewards_dont_tie(direct, toy):
    from transformers import AutoModelForSequenceClassification

    model = toy("BertForSequenceClassification", num_labels=1, layer_norm_eps=1e-8)
    network = AutoModelForSequenceClassification.from_pretrained(model)
    network.classifier.bias.data += 20
    network.save_pretrained(model)
    assert (
        len({row["score"] for row in curate(direct, TEXTS[:5], {"score": {"model": model}})[0]})
        == 5
    )


def test_a_causal_model_that_also_sees_images_gives_a_perplexity(tmp_path):
    from transformers import Gemma3Config

    Gemma3Config(architectures=["Gemma3ForConditionalGeneration"]).save_pretrained(tmp_path)
    assert isinstance(scoring_head(tmp_path, "gemma"), Perplexity)


def test_an_embedding_is_that_of_sentence_transformers(direct, toy):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer

    tokens = Transformer(str(toy("BertModel", layer_norm_eps=1e-7)))
    tokens.tokenizer.pad_token = "<|endoftext|>"
    modules = [tokens, Pooling(16, include_prompt=False), Dense(16, 16, use_residual=True)]
    model = SentenceTransformer(
        modules=modules, prompts={"q": "the kiln: "}, default_prompt_name="q"
    )
    model.save(str(direct.folder / "model"), create_model_card=False)
    rows, _ = curate(direct, TEXTS, {"embed": {"model": "./model"}})
    assert np.allclose([row["embedding"] for row in rows], model.encode(TEXTS), atol=1e-5)
