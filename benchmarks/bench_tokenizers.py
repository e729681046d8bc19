"""Each tokenizer family on one core: our encoder, guard included, beside its usual library."""

import base64
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import orjson

from benchmarks.harness import GPT2, WORK, corpus, fresh, print_table, run_recipe
from benchmarks.llama_ranks import llama3_ranks
from tokenkiln.store.workspace import Workspace
from tokenkiln.tokenizers.encoder import Tokenizer
from tokenkiln.tokenizers.presets import BUILT_IN
from tokenkiln.tokenizers.spec import TokenizerSpec
from tokenkiln.tokenizers.stage import open_tokenizer

SCALE = float(os.environ.get("TOKENKILN_BENCH_SCALE", "1"))
_ONE_THREAD = {
    "TOKENIZERS_PARALLELISM": "false",
    "RAYON_NUM_THREADS": "1",
    "FASTOKENS_BPE_THREADS": "1",
}
_BATCH_CHARACTERS = 2**20  # as in the stage `tokenize`
_ACROSS = Path(os.environ.get("TOKENKILN_TEST_DATA", "."), "tokenizers/bpe_32k_c4.model")
Encode = Callable[[list[str]], list[list[int]]]
Peer = Callable[[Path], tuple[str, Encode]]


def main() -> None:
    """Runs in a process of its own, because the engines read their thread counts only once."""
    command = [sys.executable, "-m", __name__]
    subprocess.run(command, env=os.environ | _ONE_THREAD, check=True)


def families() -> None:
    with corpus().open("rb") as lines:
        texts = [orjson.loads(line)["text"] for line in islice(lines, 0, None, round(5 / SCALE))]
    random.Random(0).shuffle(texts)
    folder = fresh("tokenizers")
    ranks, trained = llama3_ranks(WORK), {}
    for algorithm, whitespace in (("bpe", "lead"), ("bpe", "trail"), ("sentencepiece", "lead")):
        trained[algorithm, whitespace] = _train(folder, algorithm, whitespace)
    pieces = trained["sentencepiece", "lead"] / "tokenizer.model"
    rng = random.Random(0)
    proteins = ["".join(rng.choices("ACDEFGHIKLMNPQRSTVWY", k=300)) for _ in range(3000)]

    rows = []
    for family, settings, peer, own_texts in (
        ("GPT-2", {"path": GPT2}, _tokenizers, texts),
        ("SmolLM2", {"path": "HuggingFaceTB/SmolLM2-135M-Instruct"}, _tokenizers, texts),
        ("Llama 3 ranks", {"path": ranks, "preset": "llama3"}, _tiktoken(ranks), texts),
        ("Trained BPE, lead", {"path": trained["bpe", "lead"]}, _tokenizers, texts),
        ("Trained BPE, trail", {"path": trained["bpe", "trail"]}, _tokenizers, texts),
        ("SentencePiece BPE", {"path": pieces}, _sentencepiece, texts),
        *(
            [("SentencePiece BPE across words", {"path": _ACROSS}, _sentencepiece, texts)]
            if _ACROSS.exists()
            else []
        ),
        ("BERT (WordPiece)", {"path": "google-bert/bert-base-uncased"}, _tokenizers, texts),
        ("T5 (Unigram)", {"path": "google-t5/t5-small"}, _tokenizers, texts),
        ("XLM-R (Unigram)", {"path": "FacebookAI/xlm-roberta-base"}, _tokenizers, texts),
        ("ESM-2, random proteins", {"path": "facebook/esm2_t6_8M_UR50D"}, _transformers, proteins),
    ):
        tokenizer = open_tokenizer(TokenizerSpec(**settings), Workspace(folder / "workspace"))
        rows.append([family, *_compare(tokenizer, peer, own_texts)])
    header = ["family", "engine", "MB/s", "peer", "peer MB/s", "times", "documents that differ"]
    print_table("Tokenizers: MB of text per CPU second, on one core", header, rows)


def _compare(tokenizer: Tokenizer, peer: Peer, texts: list[str]) -> list[object]:
    """A slow engine gets a part of the texts: its speed doesn't depend on their amount."""
    encoder, few = tokenizer.encoder, texts[: max(len(texts) // 12, 50)]
    name, encode = peer(encoder.prepared / "tokenizer")
    engine = encoder.encode([" ".join(map(str, range(9999)))])[
        1
    ]  # loads the engine and its kernels
    ours, results = _speed(encoder.encode, texts if encoder.fast else few)
    theirs, expected = _speed(encode, few)
    found = (ids.tolist() for batch, _ in results for ids in batch)
    specials = tuple(tokenizer.facts["special_tokens"])  # some peers read these as tokens
    differing = sum(
        ids != wanted and not any(token in text for token in specials)
        for text, ids, wanted in zip(few, found, chain.from_iterable(expected), strict=False)
    )
    return [engine, ours, name, theirs, ours / theirs, f"{differing} of {len(few):,}"]


def _speed(encode: Callable[[list[str]], Any], texts: list[str]) -> tuple[float, list[Any]]:
    batches = list(_batches(texts))
    started = time.process_time()
    results = list(map(encode, batches))
    seconds = time.process_time() - started
    return sum(len(text.encode()) for text in texts) / 1e6 / seconds, results


def _batches(texts: list[str]) -> Iterator[list[str]]:
    start = size = 0
    for end, text in enumerate(texts, 1):
        size += len(text)
        if size >= _BATCH_CHARACTERS or end == len(texts):
            yield texts[start:end]
            start, size = end, 0


def _train(folder: Path, algorithm: str, whitespace: str) -> Path:
    recipe = {
        "flow": "train-tokenizer",
        "sources": [{"path": corpus()}],
        "algorithm": algorithm,
        "whitespace": whitespace,
        "sample_bytes": int(SCALE * 4e6),
        "output": folder / f"{algorithm}-{whitespace}",
    }
    run_recipe(folder, recipe)
    return folder / f"{algorithm}-{whitespace}"


def _tokenizers(folder: Path) -> tuple[str, Encode]:
    import tokenizers

    peer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    peer.no_truncation()
    return f"tokenizers {tokenizers.__version__}", lambda texts: [
        encoding.ids for encoding in peer.encode_batch_fast(texts, add_special_tokens=False)
    ]


def _tiktoken(path: Path) -> Peer:
    import tiktoken

    lines = map(bytes.split, path.read_bytes().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
    pattern = str(BUILT_IN["llama3"].pattern)
    peer = tiktoken.Encoding("llama3", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    return lambda _: ("tiktoken", lambda texts: list(map(peer.encode_ordinary, texts)))


def _sentencepiece(folder: Path) -> tuple[str, Encode]:
    from sentencepiece import SentencePieceProcessor

    return "sentencepiece", SentencePieceProcessor(
        str(folder / "tokenizer.model"), num_threads=1
    ).encode


def _transformers(folder: Path) -> tuple[str, Encode]:
    from transformers import AutoTokenizer

    peer = AutoTokenizer.from_pretrained(folder)
    return "transformers", lambda texts: peer(texts, add_special_tokens=False)["input_ids"]


if __name__ == "__main__":
    families()
