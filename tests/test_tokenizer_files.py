"""SentencePiece models, rank files, presets and URLs."""

import base64
import io
import json
import re
import shutil
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
import sentencepiece
import tiktoken
from hypothesis import given
from hypothesis import strategies as st

import tokenkiln
from benchmarks.llama_ranks import llama3_ranks
from tests.support import documents, read_jsonl, sample_file, write_jsonl
from tokenkiln.base.errors import RecipeError
from tokenkiln.store.files import files_under
from tokenkiln.tokenizers.guard import hard_texts
from tokenkiln.tokenizers.presets import BUILT_IN
from tokenkiln.tokenizers.spec import TokenizerSpec


@pytest.fixture(scope="module")
def ranks(pytestconfig):
    return llama3_ranks(pytestconfig.cache.mkdir("llama3"))


@pytest.fixture(scope="module")
def llama3(load, ranks):
    return load(ranks, preset="llama3")


@pytest.fixture(scope="module")
def metas_llama3(ranks):
    lines = map(bytes.split, ranks.read_bytes().splitlines())
    return tiktoken.Encoding(
        "llama3",
        pat_str=BUILT_IN["llama3"].pattern,
        mergeable_ranks={base64.b64decode(token): int(rank) for token, rank in lines},
        special_tokens={},
    )


@pytest.fixture(scope="module")
def pieces(tmp_path_factory):
    """A Unigram model without an end token of its own, whose `<eos>` is an ordinary piece."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(documents(200)),
        model_writer=model,
        vocab_size=90,
        hard_vocab_limit=False,
        eos_id=-1,
        user_defined_symbols=["<eos>"],
        minloglevel=2,
    )
    path = tmp_path_factory.mktemp("pieces") / "unigram.model"
    path.write_bytes(model.getvalue())
    return path


def ids_of(tokenizer, texts):
    return [ids.tolist() for ids in tokenizer.encoder.encode(texts)[0]]


def special_ids(tokenizer):
    return [tokenizer.facts[f"{role}_token_id"] for role in ("pad", "eos", "bos")]


def small_ranks(folder):
    tokens = [*(bytes([byte]) for byte in range(256)), b"ab", b"abc", b" ab"]
    lines = (b"%s %d\n" % (base64.b64encode(token), rank) for rank, token in enumerate(tokens))
    (folder / "small.tiktoken").write_bytes(b"".join(lines))
    return folder / "small.tiktoken"


def test_llama3_has_its_published_ids_on_the_fast_engine(llama3):
    published = {
        "Hello world": [9906, 1917],
        "1234567": [4513, 10961, 22],
        "你好，世界": [57668, 53901, 3922, 102616],
        "<|eot_id|>": [27, 91, 68, 354, 851, 91, 29],
    }
    assert ids_of(llama3, list(published)) == list(published.values())
    assert llama3.encoder.encode(["a"])[1] == "fastokens"
    assert special_ids(llama3) == [128_004, 128_001, 128_000]
    assert llama3.facts["vocab_size"] == llama3.facts["model_vocab_size"] == 128_256
    assert llama3.facts["special_tokens"]["<|eot_id|>"] == 128_009
    assert llama3.facts["special_tokens"]["<|reserved_special_token_245|>"] == 128_255


def test_llama3_equals_tiktoken_on_real_text(llama3, metas_llama3):
    texts = [row["text"] for row in read_jsonl(sample_file("text/c4.jsonl"))]
    assert ids_of(llama3, texts) == list(map(metas_llama3.encode_ordinary, texts))


@given(st.lists(st.text(max_size=60) | st.text(" \r\n'sT1a.", max_size=30), min_size=20))
def test_llama3_equals_tiktoken_on_any_text(llama3, metas_llama3, texts):
    assert ids_of(llama3, texts) == list(map(metas_llama3.encode_ordinary, texts))


def test_llama3_takes_a_run_of_spaces_that_tiktoken_cannot(llama3):
    text = " " * 1_100_000 + "a"
    assert llama3.encoder.decode(ids_of(llama3, [text])[0]) == text


def test_a_converted_rank_file_stands_alone_and_serves_fuji(load, llama3):
    reopened = load(llama3.encoder.prepared / "tokenizer")
    assert reopened.facts == llama3.facts
    # A change needs a new version of the stage `tokenizer`.
    assert llama3.files["tokenizer/tokenizer.json"].digest[:12] == "f3c40d1c47f9"
    fuji = load(llama3.files["tokenizer/tokenizer.json"].path, preset="fuji-v3-tiktoken")
    assert special_ids(fuji) == [128_004, 128_001, 128_000]


def test_a_rank_file_that_is_cut_short_is_refused(load, ranks, tmp_path):
    (tmp_path / "cut.model").write_bytes(b"".join(ranks.read_bytes().splitlines(True)[:5000]))
    with pytest.raises(RecipeError, match=r"5,000 ranks.*128,256"):
        load(tmp_path / "cut.model", preset="llama3")


def test_sentencepiece_ids_equal_sentencepieces(load):
    path = sample_file("tokenizers/bpe_32k_c4.model")
    fuji, reference = load(path, preset="fuji-v1"), sentencepiece.SentencePieceProcessor(str(path))
    texts = [row["text"] for row in read_jsonl(sample_file("text/c4.jsonl"))[:60]]
    texts += hard_texts(["</s>", "<pad>", "<mask>", "<n>"])
    assert ids_of(fuji, texts) == reference.encode(texts)
    assert ids_of(fuji, ["Hello world"]) == [[17782, 991]]
    assert fuji.encoder.decode([17782, 991, 1]) == "Hello world</s>"
    assert special_ids(fuji) == [0, 1, None]
    assert (fuji.facts["vocab_size"], fuji.facts["model_vocab_size"]) == (32_000, 32_768)


def test_a_sentencepiece_end_token_stays_text(load, pieces):
    tokenizer, reference = load(pieces), sentencepiece.SentencePieceProcessor(str(pieces))
    assert ids_of(tokenizer, documents(20)) == reference.encode(documents(20))
    assert tokenizer.facts["eos_token_id"] in reference.encode("a<eos>")
    assert tokenizer.facts["eos_token_id"] not in ids_of(tokenizer, ["a<eos>"])[0]


@pytest.mark.parametrize(
    ("preset", "size"), [("fuji-v2", 32_768), ("fuji-v3", 131_072), (131_072, 131_072)]
)
def test_both_sizes_reach_the_manifest_and_the_outputs_copy(direct, load, pieces, preset, size):
    write_jsonl(direct.folder / "a.jsonl", documents(3))
    summary = direct.call(sources=["a.jsonl"], tokenizer={"path": pieces, "preset": preset})
    facts = tokenkiln.open(direct.out).manifest["tokenizer"]
    real = len(sentencepiece.SentencePieceProcessor(str(pieces)))
    assert (facts["vocab_size"], facts["model_vocab_size"]) == (real, size)
    assert load(direct.out / "tokenizer").facts.items() <= facts.items()
    assert "its preset expects" in summary.warnings[0]


@pytest.mark.parametrize("preset", ["fuji-v4", 50_000])
def test_an_unknown_preset_or_size_lists_the_known(load, pieces, preset):
    with pytest.raises(RecipeError, match=rf"{preset}.*llama3 \(128256\), fuji-v1 \(32768\)"):
        load(pieces, preset=preset)


def test_a_preset_that_does_not_fit_the_file_is_refused(load, tiny_tokenizer, tmp_path):
    with pytest.raises(RecipeError, match=r"end_of_text.*eos_token_id"):
        load(tiny_tokenizer, preset="llama3")
    (tmp_path / "small.yaml").write_text("model_vocab_size: 300")
    with pytest.raises(RecipeError, match=r"don't fit.*300"):
        load(tiny_tokenizer, preset=tmp_path / "small.yaml")


def test_users_add_presets_by_file_or_by_name(direct, load, monkeypatch):
    (direct.folder / "presets").mkdir()
    (direct.folder / "presets" / "mine.yaml").write_text(
        "pattern: ' ?\\S+|\\s+'\nspecial_tokens: {<stop>: 260, <fill>: 270}\n"
        "eos_token: <stop>\npad_token: [<absent>, <fill>]\nmodel_vocab_size: 512\n"
    )
    path = small_ranks(direct.folder)
    write_jsonl(direct.folder / "a.jsonl", ["abc ab", "<stop>"])
    direct.call(sources=["a.jsonl"], tokenizer={"path": path, "preset": "presets/mine.yaml"})
    records = sorted(record.tolist() for record in tokenkiln.open(direct.out)["train"])
    assert records == [[*b"<stop>", 260], [257, 258, 260]]
    monkeypatch.setenv("TOKENKILN_HOME", str(direct.folder))
    assert special_ids(load(path, preset="mine")) == [270, 260, None]


def test_a_rank_file_that_an_editor_saved_gives_the_same_ids(load, tmp_path):
    (tmp_path / "p.yaml").write_text(r"pattern: ' ?[a-z]+|[\s\S]'")
    text = small_ranks(tmp_path).read_text()
    edited = "\ufeff\n" + text.replace(" ", "\t").replace("\n", " \r\n")
    (tmp_path / "edited").write_bytes(edited.encode())
    assert ids_of(load(tmp_path / "edited", preset=tmp_path / "p.yaml"), ["abc ab"]) == [[257, 258]]
    (tmp_path / "wide").write_text(text, "utf-16")
    with pytest.raises(RecipeError, match="Save it as UTF-8"):
        load(tmp_path / "wide", preset=tmp_path / "p.yaml")


def test_a_pattern_that_the_engines_read_differently_is_refused(load, tmp_path):
    (tmp_path / "p.yaml").write_text(r"pattern: '[a-z]{1}+|[\s\S]'")
    with pytest.raises(RecipeError, match="possessive"):
        load(small_ranks(tmp_path), preset=tmp_path / "p.yaml")


@pytest.fixture
def bucket(monkeypatch):
    import fsspec
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    filesystem = fsspec.filesystem("s3", skip_instance_cache=True)
    filesystem.mkdir("vocabularies")
    yield filesystem
    server.stop()


def test_tokenizers_load_from_s3_and_leave_no_temporary_file(
    direct, bucket, pieces, tiny_tokenizer, monkeypatch
):
    (scratch := direct.folder / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    bucket.pipe("vocabularies/v.model", pieces.read_bytes())
    bucket.pipe("vocabularies/hf/tokenizer.json", (tiny_tokenizer / "tokenizer.json").read_bytes())
    bucket.pipe("vocabularies/hf/tokenizer_config.json", b'{"pad_token": "<|endoftext|>"}')
    bucket.pipe("vocabularies/hf/model.safetensors", b"never fetched")
    write_jsonl(direct.folder / "a.jsonl", documents(3))

    def run(name):
        summary = direct.call(sources=["a.jsonl"], tokenizer=f"s3://vocabularies/{name}")
        return summary.stages["download"].built, tokenkiln.open(direct.out).manifest["tokenizer"]

    assert [run("v.model")[0], run("v.model")[0]] == [1, 0]
    (of_folder, folder), (of_file, file) = run("hf"), run("hf/tokenizer.json")
    assert (of_folder, of_file, folder["pad_token_id"], file["pad_token_id"]) == (2, 0, 0, 0)
    bucket.pipe("vocabularies/v.model", (tiny_tokenizer / "tokenizer.json").read_bytes())
    assert run("v.model")[1]["digest"] == folder["digest"]
    with pytest.raises(RecipeError, match="Nothing is at s3://vocabularies/absent"):
        run("absent.json")
    for place in (scratch, direct.workspace / "downloads", direct.workspace / "staging"):
        assert files_under(place) == {}


def test_a_tokenizer_loads_from_gs(load, pieces, monkeypatch):
    import fsspec
    from gcsfs.core import GCSFileSystem

    model = pieces.read_bytes()
    listed = {"kind": "storage#object", "name": "v.model", "size": str(len(model)), "etag": "1"}

    class Storage(BaseHTTPRequestHandler):
        def do_GET(self):
            path = urlsplit(self.path).path
            body = json.dumps(listed if path.endswith("/v.model") else {"kind": "storage#objects"})
            content = model if path.startswith("/download/") else body.encode()
            if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
                content = content[int(wanted[1]) : int(wanted[2]) + 1]
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    # The plain class speaks only the JSON API. The default one has gRPC clients as well.
    fsspec.register_implementation("gs", GCSFileSystem, clobber=True)
    monkeypatch.setitem(fsspec.config.conf, "gs", {"token": "anon"})
    with ThreadingHTTPServer(("127.0.0.1", 0), Storage) as server:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            assert load("gs://vocabularies/v.model").facts == load(pieces).facts
        finally:
            server.shutdown()


def test_a_urls_password_is_never_stored():
    spec = TokenizerSpec(path="https://me:secret@127.0.0.1/tokenizer.json?token=secret")
    assert "secret" not in json.dumps([spec.name, spec.model_dump(mode="json")])


def test_a_folder_with_two_models_asks_for_one(load, pieces, tmp_path):
    for name in ("a.model", "b.model"):
        shutil.copyfile(pieces, tmp_path / name)
    with pytest.raises(RecipeError, match=r"a\.model, b\.model"):
        load(tmp_path)
