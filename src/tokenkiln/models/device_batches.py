"""What every model on a device needs: loading once, its own threads, and batches that fit."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Lock
from typing import Any, TypeVar, cast

from tokenkiln.base.errors import RecipeError, TransientError
from tokenkiln.store.files import digest_json
from tokenkiln.store.keys import identity

Given = TypeVar("Given")
Made = TypeVar("Made")
_OUT_OF_MEMORY = ("out of memory", "allocate memory", "alloc_failed", "bad_alloc")
_loaded: dict[str, Any] = {}
_loading = Lock()


def loaded(setup: Given, load: Callable[[Given], Made]) -> Made:
    """A process loads its model once, and holds only one."""
    key = digest_json(identity(setup))
    with _loading:
        if key not in _loaded:
            _loaded.clear()
            _loaded[key] = load(setup)
        return cast(Made, _loaded[key])


def ready_torch(device_kind: str) -> None:
    import torch

    if device_kind != "cuda":
        return
    if not torch.cuda.is_available():
        raise RecipeError(
            f"torch {torch.__version__} can't use this machine's GPU. Install a build of torch "
            "that fits the NVIDIA driver, or set `devices: [cpu]`."
        )
    # cuDNN's attention builds a plan for each new shape, and these batches have many.
    torch.backends.cuda.enable_cudnn_sdp(False)


@contextmanager
def fitting_in_memory(model: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not _is_out_of_memory(error):
            raise
        raise TransientError(
            f"The device has too little memory to load {model}. "
            "Free it, or choose a smaller `model` or a lower `precision`."
        ) from None


class BatchRunner:
    """Its threads last as long as the model, since a GPU's libraries keep their plans by thread."""

    def __init__(self, model: str, threads: int, start: Callable[[], None] | None = None) -> None:
        self.halvings = 0
        self._model, self._threads = model, ThreadPoolExecutor(threads, initializer=start)

    def run(
        self,
        work: Callable[[list[Given]], list[Made]],
        items: Sequence[Given],
        batches: Sequence[list[int]],
    ) -> list[Made]:
        """Each item's result. A batch that runs out of memory is halved."""

        def run_one(batch: list[int]) -> list[Made]:
            return self._halving(work, [items[index] for index in batch])

        found: dict[int, Made] = {}
        for batch, results in zip(batches, self._threads.map(run_one, batches), strict=True):
            found.update(zip(batch, results, strict=True))
        return [found[index] for index in range(len(items))]

    def _halving(self, work: Callable[[list[Given]], list[Made]], items: list[Given]) -> list[Made]:
        try:
            return work(items)
        except (MemoryError, RuntimeError) as error:
            if not _is_out_of_memory(error):
                raise
        # Outside the handler, whose traceback holds on to the failed batch's tensors.
        if len(items) == 1:
            raise TransientError(
                f"The device has too little memory for one text with {self._model}. "
                "Free it, or choose a smaller `model` or a lower `precision`."
            )
        self.halvings += 1
        half = len(items) // 2
        return self._halving(work, items[:half]) + self._halving(work, items[half:])


def _is_out_of_memory(error: Exception) -> bool:
    message = str(error).lower()
    return isinstance(error, MemoryError) or any(sign in message for sign in _OUT_OF_MEMORY)
