"""Finding any step of a prepared epoch, from the nearest place that is known."""

from bisect import bisect_right
from itertools import islice

from tokenkiln.loaders.counts import Counts
from tokenkiln.loaders.epochs import EpochPlan, EpochPosition, Planned
from tokenkiln.loaders.rank_sharding import deal
from tokenkiln.loaders.skipping import compiled_if_far, skip_windows


class Milestones:
    """Places in one epoch, about one in each window, by the number of steps before them.

    Where batches differ in size, how many a window gives is known only once it is packed, so a
    step beyond them all costs the planning of the windows between. That reads no token.
    """

    def __init__(self, step: int, position: EpochPosition) -> None:
        self._steps, self._positions = [step], [position]

    def note(self, step: int, position: EpochPosition) -> None:
        at = bisect_right(self._steps, step)
        if at and self._positions[at - 1].cursor != position.cursor:
            self._steps.insert(at, step)
            self._positions.insert(at, position)

    def batches_at(self, step: int, plan: EpochPlan, ranks: int) -> list[Planned] | None:
        """One for each rank. None if the epoch ends before."""
        # The last two steps may be cut anew, so the one before this is dealt, not counted.
        counted = max(step - 1, self._steps[0])
        at = bisect_right(self._steps, counted) - 1
        reached, position = self._steps[at], self._positions[at]
        passed = reached * ranks
        if reached < counted:  # short of a batch, so that the loop finds where the step ends
            position, skipped = skip_windows(plan, position, counted * ranks - passed - 1)
            passed += skipped
            reached = passed // ranks
        plan = compiled_if_far(plan, counted * ranks - passed)
        for window, bounds in plan.batch_bounds(position):
            ends = bounds[ranks - 1 - passed % ranks :: ranks][: counted - reached]
            passed += len(bounds)
            if ends:
                reached, position = reached + len(ends), window.start._replace(taken=ends[-1])
            if ends and len(bounds) > 3 * ranks:  # a step that is surely not among the last two
                self.note(reached - len(ends) + 1, window.start._replace(taken=ends[0]))
            if reached == counted:
                break
        else:
            return None
        steps = deal(
            plan.batches(position, Counts()), ranks, bool(plan.options.drop_last), Counts()
        )
        return next(islice(steps, step - counted, None), None)
