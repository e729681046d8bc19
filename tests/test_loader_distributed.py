"""Real processes over gloo on the loopback interface. One group of four runs every case."""

import json
import pickle
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest

from tests.loader_kit import PAD, encoded, listed, prepared, proteins, raw, sequences
from tests.support import ROOT
from tokenkiln.loaders import bshd_loader, thd_loader

TEXTS = proteins(83)
PACKED = {"token_budget": 96, "objective": "mlm"}
CAUSAL = {"token_budget": 96, "objective": "causal"}
PADDED = {"micro_batch_size": 4, "max_seq_length": 32, "objective": "causal"}
# The source, the mesh's (dp, cp, tp) or None for the plain loaders, and the settings.
CASES = {
    "world": ("prepared", None, PACKED | {"num_workers": 2}),
    "dp2": ("prepared", (2, 1, 2), PACKED),
    "cp2": ("prepared", (1, 2, 2), PACKED),
    "dp2 cp2": ("prepared", (2, 2, 1), PACKED),
    "dp2 cp2 causal": ("prepared", (2, 2, 1), CAUSAL),
    "dp2 cp2 padded": ("prepared", (2, 2, 1), PADDED | {"layout": "bshd"}),
    "dp2 cp2 ahead": ("ahead", (2, 2, 1), PACKED),
    "dp2 cp2 stream": ("uneven", (2, 2, 1), PACKED),
    "cp2 stream": ("uneven", (1, 2, 2), PACKED),
    "world stream": ("uneven", None, PADDED),
    "world stream workers": ("uneven", None, PACKED | {"num_workers": 2}),
}
FAILURES = {
    "bad row": ("bad", (2, 2, 1), PACKED),
    "bad divisor": ("prepared", (2, 2, 1), PACKED | {"pad_sequences_to_be_divisible_by": 6}),
}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    uneven = TEXTS[:60], TEXTS[60:61], TEXTS[61:65], TEXTS[65:]
    streaming = {"streaming": True, "shuffle_buffer": 8}
    bad = raw(folder / "bad", *[TEXTS] * 4, **streaming)
    (folder / "bad" / "3.jsonl").write_text('{"sequence": "never closed')
    return {
        "prepared": prepared(folder / "prepared", encoded(TEXTS), files=2),
        "ahead": raw(folder / "ahead", TEXTS),
        "uneven": raw(folder / "uneven", *uneven, **streaming),
        "bad": bad,
    }


@pytest.fixture(scope="module")
def seen(sources, tmp_path_factory):
    """By case, what each rank saw."""
    folder = tmp_path_factory.mktemp("ranks")
    cases = {name: (sources[kind], *rest) for name, (kind, *rest) in (FAILURES | CASES).items()}
    (folder / "cases").write_bytes(pickle.dumps(cases))
    subprocess.run([sys.executable, "-m", "tests.loader_ranks", folder], cwd=ROOT, check=True)
    ranks = [json.loads((folder / f"rank-{rank}.json").read_text()) for rank in range(4)]
    return {name: [results[name] for results in ranks] for name in cases}


def reassembled(shards):
    """The batch whose zig-zag shards these are."""
    cp, whole = len(shards), dict(shards[0])
    bounds = whole.get("cu_seq_lens_q_padded") or [0, len(whole["input_ids"][0]) * cp]
    for name in ("input_ids", "position_ids", "labels", "shift_labels"):
        if whole.get(name) is not None:
            chunks = []
            for start, stop in pairwise(bounds):
                parts = [np.array(shard[name])[:, start // cp : stop // cp] for shard in shards]
                fronts, backs = zip(*(np.split(part, 2, axis=1) for part in parts), strict=True)
                chunks += [*fronts, *reversed(backs)]
            whole[name] = np.concatenate(chunks, axis=1).tolist()
    if "shift_labels" in whole:
        assert whole["labels"] is None
        whole["labels"] = [[-100, *row[:-1]] for row in whole.pop("shift_labels")]
    if "cu_seq_lens_q" not in whole:
        assert "attention_mask" not in whole
        whole["attention_mask"] = (np.array(whole["input_ids"]) != PAD).astype(int).tolist()
    return whole


def data_parallel_batches(ranks, shape):
    if shape is None:
        return [rank["batches"] for rank in ranks]
    grid = np.array(ranks).reshape(shape)
    assert (grid == grid[:, :, :1]).all(), "tensor-parallel peers get the same shards"
    groups = ([rank["batches"] for rank in group] for group in grid[:, :, 0])
    return [list(map(reassembled, zip(*group, strict=True))) for group in groups]


def test_ranks_take_equal_steps_and_see_each_record_once(seen):
    for name, (kind, shape, _) in CASES.items():
        assert len({(len(rank["batches"]), rank["remainder"]) for rank in seen[name]}) == 1, name
        groups = data_parallel_batches(seen[name], shape)
        records = [tuple(ids) for batches in groups for ids in sequences(batches)]
        remainder = seen[name][0]["remainder"]
        assert len(records) == len(set(records)) == len(TEXTS) - remainder, name
        assert set(records) <= set(map(tuple, encoded(TEXTS))), name
        assert remainder <= (8 * (len(groups) - 1) if kind == "uneven" else 0), name


def test_shards_reassemble_to_the_whole_batch(seen, sources):
    for name in ("cp2", "dp2 cp2", "dp2 cp2 causal", "dp2 cp2 padded", "cp2 stream"):
        kind, shape, settings = CASES[name]
        for rank, batches in enumerate(data_parallel_batches(seen[name], shape)):
            place = {"rank": rank, "world_size": shape[0]}
            if "layout" in settings:
                expected = listed(bshd_loader(sources[kind], **PADDED, **place))
                for batch in expected:  # a row's first label is never predicted
                    batch["labels"] = [[-100, *row[1:]] for row in batch["labels"]]
                    batch["position_ids"] = [list(range(32))] * len(batch["labels"])
            else:
                divisible = settings | {"pad_sequences_to_be_divisible_by": 4}
                rounded = {"max_length_q": 64, "max_length_k": 64}
                whole = listed(thd_loader(sources[kind], **divisible, **place))
                expected = [batch | rounded for batch in whole]
            assert batches == expected, name


def test_every_rank_resumes_exactly(seen):
    for name in CASES:
        for rank in seen[name]:
            assert len(rank["resumed"]) == 3, name
            for step, rest in rank["resumed"].items():
                assert rest == rank["batches"][int(step) :], name


def test_one_readers_error_reaches_every_rank(seen):
    messages = [rank["error"] for rank in seen["bad row"]]
    [cause] = [message for message in messages if "The loader of rank" not in message]
    assert all(message.endswith(cause) for message in messages)


def test_a_divisor_that_would_lose_tokens_is_refused(seen):
    assert all("multiple of 4" in rank["error"] for rank in seen["bad divisor"])
