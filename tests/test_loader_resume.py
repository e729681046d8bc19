"""Ranks, workers and saved states, with every rank's loader in this one process."""

import pickle
from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

from tests.loader_kit import encoded, listed, prepared, proteins, saved, sequences
from tokenkiln import DataError, RecipeError
from tokenkiln.loaders import bshd_loader, thd_loader
from tokenkiln.loaders.pieces import Tape
from tokenkiln.store.files import digest_json

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RECORDS = encoded(proteins(101))
SHAPES = [
    (bshd_loader, {"micro_batch_size": 4, "max_seq_length": 32}),
    (bshd_loader, {"micro_batch_size": 3, "max_seq_length": 12, "overlong": "split"}),
    (thd_loader, {"token_budget": 70}),
    (thd_loader, {"token_budget": 70, "max_seq_length": 20, "packing": "in_order_split"}),
    (thd_loader, {"token_budget": 70, "packing": "in_order", "drop_last": True}),
    (thd_loader, {"token_budget": 90, "pad_sequences_to_be_divisible_by": 4}),
    (thd_loader, {"token_budget": 64, "max_seq_length": 16, "blocks": True, "objective": "causal"}),
]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    with patch("tokenkiln.loaders.mapped.CHUNK_RECORDS", 23):  # so that epochs cross windows
        yield prepared(tmp_path_factory.mktemp("data"), RECORDS, files=3)


def packed(data, **settings):
    return thd_loader(data, **{"token_budget": 70, "objective": "mlm"} | settings)


@given(st.sampled_from(SHAPES), st.integers(0, 2**64 - 1), st.integers(1, 5), st.integers(0, 3))
def test_resuming_at_any_step_gives_the_uninterrupted_batches(data, shape, seed, ranks, epoch):
    def make(rank):
        settings = {"objective": "mlm", "seed": seed} | shape[1]
        return shape[0](data, rank=rank, world_size=ranks, **settings)

    mine, other, resumed = make(seed % ranks), make(0), make(seed % ranks)
    for loader in (mine, other):
        loader.set_epoch(epoch)
    expected = listed(mine)
    states = [saved(other), *(saved(other) for _ in other)]
    assert len(states) - 1 == len(expected) == mine.count_steps()
    for step, state in enumerate(states):
        resumed.load_state_dict(state)
        resumed.set_epoch(resumed.epoch)
        assert listed(resumed) == expected[step:]


@given(st.sampled_from(SHAPES), st.lists(st.tuples(st.integers(1, 7), st.integers(0, 4))))
def test_any_changes_of_world_size_lose_and_repeat_nothing(data, shape, runs):
    def make(**settings):
        return shape[0](data, **{"objective": "mlm"} | shape[1] | settings)

    seen, state, left = [], saved(make()), 0
    for ranks, steps in [*runs[:3], (3, None)]:
        loaders = [make(rank=rank, world_size=ranks) for rank in range(ranks)]
        for loader in loaders:
            loader.load_state_dict(state)
            seen += sequences(listed(loader, steps))
        assert len({(loader.counts.steps, loader.counts.remainder) for loader in loaders}) == 1
        state, left = saved(loaders[-1]), left + loaders[0].counts.remainder
    everything = sequences(listed(make(drop_last=False)))
    assert len(seen) + left == len(everything)
    for sequence in seen:
        everything.remove(sequence)


@pytest.mark.parametrize(
    "then",
    [
        {},
        {"token_budget": 45},
        {"packing": "in_order", "pad_sequences_to_be_divisible_by": 8, "drop_last": False},
    ],
)
@pytest.mark.parametrize("steps", [1, 6, 10])
def test_from_two_ranks_to_three_covers_exactly_the_rest(data, steps, then):
    before = [packed(data, max_seq_length=32, rank=rank, world_size=2) for rank in range(2)]
    seen = [ids for loader in before for ids in sequences(listed(loader, steps))]
    for rank in range(3):
        loader = packed(data, max_seq_length=32, rank=rank, world_size=3, **then)
        loader.load_state_dict(saved(before[1]))
        seen += sequences(listed(loader))
    assert sorted(seen) == sorted(RECORDS)


def test_resuming_reads_nothing_that_was_consumed(data):
    loader, resumed = packed(data), packed(data)
    listed(loader, 20)
    resumed.load_state_dict(saved(loader))
    with patch.object(Tape, "read", autospec=True, side_effect=Tape.read) as read:
        next(iter(resumed))
    assert read.call_count == 1


@pytest.mark.parametrize(
    ("size", "drop_last", "steps", "remainder"),
    [(2, False, 2, 0), (2, True, 1, 1), (1, False, 2, 1)],
)
def test_five_rows_on_two_ranks_take_equal_steps(tmp_path, size, drop_last, steps, remainder):
    data, seen = prepared(tmp_path, RECORDS[:5]), []
    for rank in range(2):
        loader = bshd_loader(
            data, micro_batch_size=size, drop_last=drop_last, rank=rank, world_size=2
        )
        seen += map(tuple, sequences(listed(loader)))
        assert (loader.counts.steps, loader.counts.remainder) == (steps, remainder)
    assert len(seen) == len(set(seen)) == 5 - remainder


def test_workers_change_no_batch_and_prefetching_no_state(data):
    place = {"rank": 1, "world_size": 2}
    expected, random_state = listed(packed(data, **place)), torch.get_rng_state()
    first, second = packed(data, num_workers=2, **place), packed(data, num_workers=3, **place)
    head = listed(first, 3)
    second.load_state_dict(saved(first))
    assert head + listed(second) == expected
    assert torch.equal(torch.get_rng_state(), random_state)


def test_each_epoch_has_its_own_order_and_follows_a_resumed_one(data):
    loader, resumed = packed(data), packed(data)
    first = listed(loader)
    assert listed(loader) == first
    resumed.load_state_dict(saved(loader))
    assert listed(resumed) == []
    for each in (loader, resumed):
        each.set_epoch(1)
    assert saved(loader) == saved(resumed)
    assert listed(resumed) == listed(loader)
    assert sequences(listed(loader)) != sequences(first)


@pytest.mark.parametrize("workers", [0, 2])
def test_stateful_data_loader_resumes_without_replay(data, workers, caplog):
    def wrapped():
        return StatefulDataLoader(packed(data), batch_size=None, num_workers=workers)

    plain_loader, first, second, third = packed(data), wrapped(), wrapped(), wrapped()
    for loader in (plain_loader, first.dataset):
        loader.set_epoch(2)
    head = listed(first, 5)
    second.load_state_dict(first.state_dict())
    assert head + listed(second) == listed(plain_loader)
    third.load_state_dict(second.state_dict())
    for loader in (plain_loader, third.dataset):
        loader.set_epoch(3)
    assert listed(third) == listed(plain_loader)
    assert "fast-forward" not in caplog.text


def test_set_epoch_reaches_persistent_workers(data):
    loader = packed(data)
    outer = DataLoader(loader, batch_size=None, num_workers=2, persistent_workers=True)
    for epoch in range(2):
        loader.set_epoch(epoch)
        assert listed(outer) == listed(loader)


def test_a_pickled_loader_maps_the_same_files_or_refuses(tmp_path):
    records = encoded(proteins(2000))
    loader = packed(prepared(tmp_path / "out", records))
    pickled = pickle.dumps(loader)
    assert len(pickled) < 5000
    assert listed(pickle.loads(pickled), 3) == listed(loader, 3)
    (tmp_path / "out").rename(tmp_path / "old")
    prepared(tmp_path / "out", records[::-1])
    with pytest.raises(DataError, match="rebuilt"):
        pickle.loads(pickled)


def test_a_state_of_other_data_or_settings_is_refused(data, tmp_path):
    state = saved(packed(data))
    with pytest.raises(RecipeError, match="saved with seed=42, but this loader has seed=1"):
        packed(data, seed=1).load_state_dict(state)
    with pytest.raises(RecipeError, match="saved with data="):
        packed(prepared(tmp_path, RECORDS[1:])).load_state_dict(state)
    with pytest.raises(RecipeError, match="not a state"):
        packed(data).load_state_dict({"step": 3})


def test_a_changed_order_needs_a_state_that_tells_it_from_the_old(data):
    # Saved states would otherwise resume at the wrong records.
    loader = packed(data)
    assert (loader.state_dict()["version"], digest_json(listed(loader))) == (
        1,
        "50c0019aa060e78ee0ef28dadd43a187",
    )
