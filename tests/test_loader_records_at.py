"""`records_at` names the records of any step's batch."""

from itertools import islice
from unittest.mock import patch

import numpy as np
import pytest

from tests.loader_kit import encoded, listed, prepared, proteins, raw, saved, sequences
from tokenkiln.base.errors import RecipeError
from tokenkiln.loaders import best_fit, bshd_loader, cp_loader, thd_loader
from tokenkiln.loaders.batch_packing import Packer
from tokenkiln.loaders.pieces import whole
from tokenkiln.loaders.ranks import Portion, Ranks
from tokenkiln.loaders.shuffling import ascending, permuted

RECORDS = encoded(proteins(300))
SHAPES = [
    (bshd_loader, {"micro_batch_size": 3}),
    (bshd_loader, {"micro_batch_size": 7, "drop_last": True, "num_workers": 2}),
    (thd_loader, {"token_budget": 64}),
    (thd_loader, {"token_budget": 64, "packing": "in_order", "overlong": "truncate"}),
]


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setattr("tokenkiln.loaders.mapped.CHUNK_RECORDS", 64)
    return prepared(tmp_path / "data", RECORDS, files=3)


def loader_of(data, shape, epoch=1, **settings):
    loader = shape[0](data, **{"objective": "causal", "max_seq_length": 32} | shape[1] | settings)
    loader.set_epoch(epoch)
    return loader


def held_at(loader, step):
    return [RECORDS[record] for record in loader.records_at(step)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("rank", "ranks"), [(0, 1), (2, 3), (6, 7)])
def test_it_agrees_with_every_batch(data, shape, rank, ranks):
    trained, asked = (loader_of(data, shape, rank=rank, world_size=ranks) for _ in range(2))
    batches = listed(trained)
    for step, batch in reversed(list(enumerate(batches))):
        assert held_at(asked, step) == held_at(trained, step) == sequences([batch])
    for step in (-1, len(batches), len(batches) + 1, 10**9):
        with pytest.raises(IndexError, match="has no step"):
            asked.records_at(step)


@pytest.mark.parametrize(
    "change", [{}, {"world_size": 3}, {"token_budget": 96}, {"world_size": 1, "token_budget": 40}]
)
def test_it_agrees_after_a_resume(data, change):
    first = loader_of(data, SHAPES[2], rank=0, world_size=2)
    batches = listed(first, 9)
    for count in (4, None):
        state = saved(first)
        first = loader_of(data, SHAPES[2], **{"rank": 0, "world_size": 2} | change)
        first.load_state_dict(state)
        before, taken = held_at(first, len(batches) + 2), len(batches)
        batches += listed(first, count)
        assert before == sequences([batches[taken + 2]])
    for step in range(9 if change else 0, len(batches)):
        assert held_at(first, step) == sequences([batches[step]])
    if change:
        with pytest.raises(RecipeError, match="resumed at step 9"):
            first.records_at(8)


@pytest.mark.parametrize("settings", [{"blocks": True}, {"packing": "in_order_split"}])
def test_a_record_that_is_cut_is_in_each_batch_that_holds_a_part(tmp_path, settings):
    records = [[4 + number] * (3 + number * 7 % 19) for number in range(24)]
    data = prepared(tmp_path, records, files=4)
    loader = loader_of(data, (thd_loader, settings), token_budget=16, max_seq_length=8)
    for step, batch in enumerate(listed(loader)):
        held = dict.fromkeys(token - 4 for ids in sequences([batch]) for token in ids)
        assert loader.records_at(step) == list(held)


@pytest.mark.parametrize("sizes", [{"token_budget": 32}, {"layout": "bshd", "micro_batch_size": 3}])
def test_each_rank_of_a_context_names_the_whole_groups_batch(tmp_path, monkeypatch, sizes):
    data = prepared(tmp_path, [[4 + number] * (3 + number * 7 % 11) for number in range(24)])
    monkeypatch.setattr(Ranks, "of_mesh", lambda rank: Ranks(Portion(1, 2), None, Portion(rank, 2)))
    loaders = [loader_of(data, (cp_loader, sizes), mesh=n, max_seq_length=16) for n in (0, 1)]
    steps = list(zip(*loaders, strict=True))
    assert len(steps) > 1
    for step, shards in enumerate(steps):
        tokens = {token for shard in shards for token in shard["input_ids"].flatten().tolist()}
        for loader in loaders:
            assert set(loader.records_at(step)) == {token - 4 for token in tokens if token >= 4}


def test_a_step_that_was_passed_costs_no_planning_from_the_start(data, monkeypatch):
    loader, resumed = loader_of(data, SHAPES[0]), loader_of(data, SHAPES[0])
    list(islice(loader, 95))
    resumed.load_state_dict(saved(loader))
    packed, pack = [], Packer.pack
    monkeypatch.setattr(Packer, "pack", lambda *a, **k: packed.append(1) or pack(*a, **k))
    assert loader.records_at(90) and resumed.records_at(96)
    assert len(packed) <= 4


@pytest.mark.parametrize(
    ("shape", "blanks"),
    [
        (SHAPES[0], 0),
        (SHAPES[0], 70),
        ((bshd_loader, {"micro_batch_size": 4, "max_seq_length": 9}), 0),
        ((bshd_loader, {"micro_batch_size": 4, "overlong": "split"}), 0),
        ((bshd_loader, {"micro_batch_size": 21, "shuffle": False}), 70),
        ((bshd_loader, {"micro_batch_size": 5, "max_seq_length": 9, "overlong": "truncate"}), 70),
        ((bshd_loader, {"micro_batch_size": 5, "max_seq_length": 9, "overlong": "truncate"}), 0),
        ((thd_loader, {"token_budget": 100, "max_seq_length": 14, "blocks": True}), 0),
    ],
)
def test_skipping_windows_finds_the_batches_that_packing_gives(
    tmp_path, monkeypatch, shape, blanks
):
    monkeypatch.setattr("tokenkiln.loaders.mapped.CHUNK_RECORDS", 16)
    data = prepared(tmp_path, [*RECORDS[:90], *[[]] * blanks, *RECORDS[90:150]], files=2)
    loader = loader_of(data, shape, rank=2, world_size=3)
    steps = range(loader.count_steps())
    with monkeypatch.context() as plain:
        plain.setattr("tokenkiln.loaders.milestones.skip_windows", lambda _, at, most: (at, 0))
        expected = [loader.records_at(step) for step in steps]
    for stride in (1, 2, 7, len(steps) - 1):
        loader = loader_of(data, shape, rank=2, world_size=3)
        assert [loader.records_at(step) for step in steps[::stride]] == expected[::stride]
    with pytest.raises(IndexError, match="has no step"):
        loader_of(data, shape, rank=2, world_size=3).records_at(len(steps))


def test_batches_of_one_size_are_counted_and_not_packed(tmp_path, monkeypatch):
    monkeypatch.setattr("tokenkiln.loaders.mapped.CHUNK_RECORDS", 16)
    loader = loader_of(prepared(tmp_path, RECORDS), SHAPES[0])
    packed, pack = [], Packer.pack
    monkeypatch.setattr(Packer, "pack", lambda *a, **k: packed.append(1) or pack(*a, **k))
    assert len(loader.records_at(92)) == 3
    assert len(packed) <= 3


@pytest.mark.parametrize(("capacity", "divisor"), [(1024, 1), (8192, 8)])
@pytest.mark.parametrize("by_length", [False, True])
def test_compiled_packing_gives_the_same_batches(capacity, divisor, by_length):
    lengths = np.random.default_rng(0).lognormal(5.7, 1, 8192).astype(int).clip(1, 1024)
    pieces, packer = whole(np.arange(8192), 0, lengths), Packer("best_fit", capacity, divisor)
    plain, compiled = (packer.pack(pieces, 7, by_length=by_length, compiled=c) for c in (0, 1))
    assert np.array_equal(plain[0], compiled[0]) and plain[1] == compiled[1]


def test_only_a_far_step_starts_numba(data, monkeypatch):
    monkeypatch.setattr("tokenkiln.loaders.skipping._PIECES_WORTH_NUMBA", 100)
    loader = loader_of(data, SHAPES[2])
    with patch.object(best_fit, "_compiled_fill", wraps=best_fit._compiled_fill) as compiled:
        batches = listed(loader)
        assert loader_of(data, SHAPES[2]).records_at(5) and loader.records_at(70)
        assert not compiled.called
        assert held_at(loader_of(data, SHAPES[2]), 70) == sequences([batches[70]])
        assert compiled.called


def test_a_place_has_one_record_however_many_are_permuted_at_once():
    together = permuted(np.arange(5000), 5000, key=7)
    assert np.array_equal(permuted(np.arange(50), 5000, key=7), together[:50])


@pytest.mark.parametrize("count", [1, 63, 5000])
def test_the_inverse_finds_each_records_place(count):
    records = permuted(np.arange(count), count, key=7)
    assert np.array_equal(permuted(records, count, key=7, inverse=True), np.arange(count))


@pytest.mark.parametrize("values", [[], [2**63, 2**20, 2**40], [2**63 + 1, 2**63, 0]])
def test_values_that_differ_only_in_low_bits_are_put_in_order_too(values):
    assert [values[at] for at in ascending(np.array(values, np.uint64))] == sorted(values)


def test_a_stream_refuses(tmp_path):
    loader = thd_loader(raw(tmp_path, proteins(5), streaming=True), token_budget=64)
    with pytest.raises(RecipeError, match="Prepare the data"):
        loader.records_at(0)
