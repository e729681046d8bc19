"""The three ways to make a loader, and the checks of their arguments."""

from os import PathLike
from typing import TYPE_CHECKING, Literal, Unpack

from tokenkiln.base.errors import RecipeError
from tokenkiln.loaders.loader import Loader
from tokenkiln.loaders.mapped import open_prepared
from tokenkiln.loaders.objectives import Masker
from tokenkiln.loaders.options import Attention, Keywords, Options, Packing, Sizes, checked
from tokenkiln.loaders.ranks import Ranks
from tokenkiln.loaders.raw_text import RawText, open_raw_text
from tokenkiln.loaders.sizes import Shaping
from tokenkiln.loaders.source import Source
from tokenkiln.loaders.text_encoding import special_frame
from tokenkiln.output.dataset import Dataset

if TYPE_CHECKING:
    from torch.distributed.device_mesh import DeviceMesh

Data = str | PathLike[str] | Dataset | RawText


def bshd_loader(
    source: Data,
    *,
    micro_batch_size: int,
    rank: int | None = None,
    world_size: int | None = None,
    **options: Unpack[Keywords],
) -> Loader:
    """Padded batches: `input_ids`, `attention_mask` and `labels`, [batch, max_seq_length]."""
    sizes = checked(Sizes, {"layout": "bshd", "micro_batch_size": micro_batch_size})
    return _loader(source, sizes, checked(Options, options), Ranks.of_world(rank, world_size))


def thd_loader(
    source: Data,
    *,
    token_budget: int | None = None,
    micro_batch_size: int | None = None,
    packing: Packing = "best_fit",
    pad_to_budget: bool | None = None,
    pad_sequences_to_be_divisible_by: int | None = None,
    cu_seq_lens_for: Attention = "transformer_engine",
    rank: int | None = None,
    world_size: int | None = None,
    **options: Unpack[Keywords],
) -> Loader:
    """Packed batches: one row, with `position_ids`, `cu_seq_lens_*` and `max_length_*`.

    The row is padded to the budget, unless each sequence is padded instead.
    """
    sizes = {
        "layout": "thd",
        "token_budget": token_budget,
        "micro_batch_size": micro_batch_size,
        "packing": packing,
        "pad_to_budget": pad_to_budget,
        "pad_sequences_to_be_divisible_by": pad_sequences_to_be_divisible_by,
        "cu_seq_lens_for": cu_seq_lens_for,
    }
    ranks = Ranks.of_world(rank, world_size)
    return _loader(source, checked(Sizes, sizes), checked(Options, options), ranks)


def cp_loader(
    source: Data,
    *,
    mesh: "DeviceMesh",
    layout: Literal["thd", "bshd"] = "thd",
    token_budget: int | None = None,
    micro_batch_size: int | None = None,
    packing: Packing = "best_fit",
    pad_sequences_to_be_divisible_by: int | None = None,
    **options: Unpack[Keywords],
) -> Loader:
    """This rank's zig-zag shard of its data-parallel group's batch.

    The budget is that of the whole batch. A causal shard has `shift_labels`, and `labels` is None.
    """
    ranks, divisor = Ranks.of_mesh(mesh), pad_sequences_to_be_divisible_by
    chunks = 2 * (ranks.context.of if ranks.context else 1)
    given = {
        "layout": layout,
        "token_budget": token_budget,
        "micro_batch_size": micro_batch_size,
        "packing": packing,
        "pad_sequences_to_be_divisible_by": chunks if divisor is None else divisor,
    }
    sizes = checked(Sizes, given)
    if (sizes.pad_sequences_to_be_divisible_by or chunks) % chunks:
        raise RecipeError(
            f"pad_sequences_to_be_divisible_by={divisor} would lose tokens when sequences are cut "
            f"into 2 × cp = {chunks} chunks. Make it a multiple of {chunks}, or leave it out."
        )
    return _loader(source, sizes, checked(Options, options), ranks)


def _loader(data: Data, sizes: Sizes, options: Options, ranks: Ranks) -> Loader:
    if options.blocks and options.objective == "mlm":
        raise RecipeError("blocks=True is for the causal objective. Use overlong='split' for mlm.")
    _check(sizes)
    source = _open(data, options.split)
    return Loader(Shaping(source, sizes, options, _masker(source, options)), ranks)


def _check(sizes: Sizes) -> None:
    if sizes.layout == "bshd":
        if sizes.micro_batch_size is None or sizes.token_budget is not None:
            raise RecipeError("Padded batches need `micro_batch_size`, and take no `token_budget`.")
    elif (sizes.token_budget is None) == (sizes.micro_batch_size is None):
        raise RecipeError(
            "Give exactly one of `token_budget` and `micro_batch_size`, which stands for a budget "
            "of micro_batch_size × max_seq_length."
        )
    if sizes.pad_to_budget and sizes.pad_sequences_to_be_divisible_by:
        raise RecipeError(
            "Give only one of `pad_to_budget` and `pad_sequences_to_be_divisible_by`."
        )


def _open(data: Data, split: str) -> Source:
    if isinstance(data, RawText):
        return open_raw_text(data, split)
    if isinstance(data, str | PathLike | Dataset):
        return open_prepared(data, split)
    raise RecipeError(
        f"A loader can't read a {type(data).__name__}. Give a prepared data set's folder "
        "(with `split=` to choose a split), or RawText(load_dataset_kwargs, tokenizer=...)."
    )


def _masker(source: Source, options: Options) -> Masker | None:
    vocabulary = source.vocabulary
    if options.objective is None:
        may_mask = vocabulary.mask_id is not None and not options.blocks
        has_loss_mask = source.tape is not None and source.tape.masks is not None
        # Some causal tokenizers have a mask token too, but unlike BERT's they don't close a text.
        if not may_mask or has_loss_mask or not special_frame(vocabulary.folder)[1]:
            return None
    elif options.objective == "causal":
        return None
    if vocabulary.mask_id is None and options.mlm_probability:
        raise RecipeError(
            f"objective='mlm' needs a mask token, and the tokenizer {vocabulary.name} has none. "
            "Use objective='causal', or a masked model's tokenizer."
        )
    return Masker(vocabulary, options.mlm_probability, options.seed)
