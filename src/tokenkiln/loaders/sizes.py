"""From a loader's arguments and its data to the length of a sequence and the shape of a batch."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from tokenkiln.base.errors import RecipeError
from tokenkiln.loaders.batch_packing import Packer
from tokenkiln.loaders.batch_shapes import Packed, Padded
from tokenkiln.loaders.epochs import EpochPlan
from tokenkiln.loaders.lane import Collator
from tokenkiln.loaders.mapped import MappedBlocks, MappedRecords
from tokenkiln.loaders.objectives import Masker
from tokenkiln.loaders.options import DEFAULT_MAX_SEQ_LENGTH, Options, Sizes
from tokenkiln.loaders.source import Source


class Shape(NamedTuple):
    plan: EpochPlan
    collator: Collator


@dataclass(frozen=True)
class Shaping:
    source: Source
    sizes: Sizes
    options: Options
    masker: Masker | None

    def shape(self) -> Shape:
        source, sizes, options = self.source, self.sizes, self.options
        length = self._length()
        packer, layout = self._padded(length) if sizes.layout == "bshd" else self._packed(length)
        if options.blocks and isinstance(source, MappedRecords):
            source = MappedBlocks(source, length)
        if source.tape and length <= source.tape.end_tokens and options.overlong == "truncate":
            raise RecipeError(
                f"max_seq_length={length} leaves room only for the end token. Raise it."
            )
        drops = options.drop_last
        if drops is None:
            drops = bool(options.overlong) and sizes.layout == "thd" and sizes.packing != "best_fit"
        collator = Collator(layout, source.vocabulary.pad_id, self.masker)
        return Shape(EpochPlan(source, options, length, packer, drops), collator)

    def truncating(self) -> "Shaping":
        return replace(self, options=self.options.model_copy(update={"overlong": "truncate"}))

    @property
    def first_position(self) -> int:
        given = self.options.first_position
        return self.source.vocabulary.first_position if given is None else given

    @property
    def _divisor(self) -> int:
        return self.sizes.pad_sequences_to_be_divisible_by or 1

    def _length(self) -> int:
        source, options, budget = self.source, self.options, self.sizes.token_budget
        room = budget and budget - budget % self._divisor
        models_limit = None if options.overlong else source.vocabulary.most_tokens
        usual = min(filter(None, (DEFAULT_MAX_SEQ_LENGTH, room, models_limit)))
        length = options.max_seq_length or usual
        if options.overlong or options.blocks or not isinstance(source, MappedRecords):
            return length
        if not source.has_conversations or (longest := source.longest()) <= length:
            return length
        needed, raised = -(-longest // self._divisor) * self._divisor, []
        if options.max_seq_length:
            raised.append(f"max_seq_length to {longest}")
        if budget and budget < needed:
            raised.append(f"token_budget to {needed}")
        if raised:
            raise RecipeError(
                f"The longest conversation has {longest} tokens, and cutting it could lose its "
                f"answer. Raise {' and '.join(raised)}, or prepare the data with `max_tokens: "
                f"{length}`. To cut it all the same, pass overlong='truncate' or 'split'."
            )
        return longest

    def _padded(self, length: int) -> tuple[Packer, Padded]:
        rows = self.sizes.micro_batch_size or 1
        return Packer("rows", rows), Padded(-(-length // self._divisor) * self._divisor)

    def _packed(self, length: int) -> tuple[Packer, Packed]:
        sizes, divisor = self.sizes, self.sizes.pad_sequences_to_be_divisible_by
        row = length if self.options.overlong else -(-length // self._divisor) * self._divisor
        budget = sizes.token_budget or (sizes.micro_batch_size or 1) * row
        capacity = budget - budget % self._divisor
        if length > capacity:
            padded = f", padded to a multiple of {divisor}," if divisor else ""
            raise RecipeError(
                f"A sequence of max_seq_length={length}{padded} doesn't fit a token_budget of "
                f"{budget}. Raise the budget, or lower max_seq_length."
            )
        method = "in_order" if self.options.blocks else sizes.packing
        total = budget if not divisor and sizes.pad_to_budget is not False else None
        layout = Packed(total, divisor, length, self.first_position, sizes.cu_seq_lens_for)
        return Packer(method, capacity, self._divisor), layout
