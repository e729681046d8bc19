"""What a process lets go of between jobs."""

import weakref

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
