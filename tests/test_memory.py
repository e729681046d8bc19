"""What a process lets go of between jobs."""

import weakref

import pyarrow.parquet as pq
import pytest

from tokenkiln.base.memory import model, running, shared
from tokenkiln.store.stages import stage


class Held:
    pass


def test_a_cycle_goes_with_the_job_that_left_it(tmp_path):
    left = []

    @stage("cycle", version=1)
    def leave_a_cycle(out):
        held = Held()
        held.itself = held
        left.append(weakref.ref(held))
        return {}

    leave_a_cycle().run(tmp_path)
    assert not left[0]()


def test_jobs_share_what_they_know_of_one_shard_in_one_stage():
    with running("one"):
        first = weakref.ref(shared("a shard", "rows", Held))
    with running("one"):
        assert shared("a shard", "rows", Held) is first()
        second = weakref.ref(shared("another shard", "rows", Held))
        assert second() and not first()
    with running("another"):
        assert not second()


def test_a_model_stays_until_a_stage_that_has_no_use_for_it_loads_another():
    with running("one"):
        first, second = (weakref.ref(model(name, Held)) for name in ("first", "second"))
    with running("another"):
        assert first() and model("second", Held) is second()
        model("third", Held)
        assert second() and not first()


def test_a_template_that_makes_much_is_written_in_parts(direct, monkeypatch):
    rows = [{"text": str(number), "n": number} for number in range(40)]
    steps = {"keep": {"n": {"min": 9}}}, {"template": "{{ text * 500 }}"}, "dedup"
    monkeypatch.setattr("tokenkiln.steps.batch._LAYER_BYTES", 3000)
    assert direct.curate(rows, *steps) == [row | {"text": row["text"] * 500} for row in rows[9:]]
    assert direct.summary.stages["template"].built > 5


@pytest.mark.parametrize(
    "nest",
    [
        lambda text: text,
        lambda text: {"inner": [{"deep": text}, None]},
        lambda text: [text, 1],
    ],
)
def test_row_groups_go_by_the_size_of_nested_and_kept_values(direct, monkeypatch, nest):
    monkeypatch.setattr("tokenkiln.formats.row_tables._BATCH_BYTES", 50_000)
    monkeypatch.setattr("tokenkiln.index.stages._GROUP_BYTES", 100_000)
    rows = [{"text": str(n), "page": nest("x" * 10_000) if n % 7 else None} for n in range(40)]
    written = []
    for shard_bytes in (2**15, 2**20):
        settings = {"keep_columns": ["text", "page"], "shard_bytes": shard_bytes}
        direct.curate(rows, formats=["parquet"], **settings)
        files = [direct.out / "train/data-00000.parquet", direct.out / "index/train-00000.parquet"]
        assert all(pq.read_metadata(file).num_row_groups in (7, 8) for file in files)
        assert pq.read_table(files[1])["line"].to_pylist() == list(range(1, 41))
        written.append([file.read_bytes() for file in files])
    assert written[0] == written[1]
