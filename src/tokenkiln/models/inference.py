"""Running a classifier, a causal model or an encoder over a chunk of texts."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any, Literal

import numpy as np
import orjson
from pydantic import Field

from tokenkiln.base.errors import RecipeError, require_extra
from tokenkiln.base.settings import Settings
from tokenkiln.models.device_batches import BatchRunner, fitting_in_memory, loaded, ready_torch
from tokenkiln.models.devices import DeviceNames, thread_count
from tokenkiln.models.heads import MODULES, PROMPTS, Classifier, Head, SentenceEncoder
from tokenkiln.models.model_files import Model, ModelName, reading_weights
from tokenkiln.records.ragged import Array
from tokenkiln.records.shards import Shard
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Workspace

Text = str | list[str] | dict[str, Any]
"""A text, a pair of them, or a conversation's `messages`."""
Window = dict[str, list[int]]
VALUES = "values.npy"
_SENTENCE_CONFIG = "sentence_bert_config.json"
_SMALL_FILES = [
    *("config.json", "*token*.json", "vocab.*", "merges.txt", "*.model", "chat_template.jinja"),
    *("bpe.codes", MODULES, PROMPTS, _SENTENCE_CONFIG, "[0-9]_*/*"),
]
_BATCH_TOKENS = {"cpu": 1024, "cuda": 16384}
_MOST_BATCHES_AT_ONCE = 32
_CHARACTERS_PER_TOKEN = 12  # seldom reached, so that a window's worth of text is enough to encode
_TEXTS_AT_ONCE = 4096
_MOST_UNKNOWN = 0.25


class InferenceSettings(Settings):
    """How a model reads. Each user of these adds `model`."""

    revision: str | None = Field(None, description="The model's branch, tag or commit on the hub.")
    devices: DeviceNames = Field("auto", description="auto, or a list such as [cuda:0, cuda:1].")
    precision: Literal["auto", "float32", "bfloat16", "float16"] = Field(
        "auto", description="auto is float32 on a CPU, bfloat16 on a GPU."
    )
    max_tokens: int | None = Field(
        None, ge=8, description="How many tokens the model reads at once. Default: its own limit."
    )
    long_texts: Literal["start", "whole"] = Field(
        "start", description="Read only a longer text's start, or take the mean over all of it."
    )
    batch_tokens: int | None = Field(None, gt=0, description="Tokens in a batch, with padding.")


@dataclass(frozen=True)
class Inference:
    """Everything but the texts that decides the numbers."""

    model: Model
    head: Head
    device_kind: str
    precision: str
    max_tokens: int | None
    reads_whole: bool
    batch_tokens: int
    skips_unknown: bool = False
    """No numbers for a text that the vocabulary lacks much of: all such texts look alike."""

    @property
    def has_chat_template(self) -> bool:
        in_config = self.model.settings("tokenizer_config.json").get("chat_template")
        return bool(in_config) or "chat_template.jinja" in self.model.files


def find_inference(
    name: str,
    settings: InferenceSettings,
    head_of: Callable[[Path, str], Head],
    device_kind: str,
    workspace: Workspace,
) -> Inference:
    """Loads no model."""
    source = ModelName(name, settings.revision)
    head = head_of(folder := source.fetch(_SMALL_FILES), name)
    usual = "float32" if device_kind == "cpu" else "bfloat16"
    if isinstance(head, SentenceEncoder):
        require_extra("models", "sentence_transformers")
    return Inference(
        source.with_weights(folder, _SMALL_FILES, workspace),
        head,
        device_kind,
        usual if settings.precision == "auto" else settings.precision,
        settings.max_tokens,
        settings.long_texts == "whole",
        settings.batch_tokens or _BATCH_TOKENS[device_kind],
    )


@stage(
    "infer",
    version=3,
    cost="outside",
    libraries=("torch", "transformers", "tokenizers", "sentence-transformers"),
)
def infer(out: Path, chunk: Shard, inference: Inference) -> Facts:
    """A row of numbers for each line's text: NaN if it has nothing that the model can read."""
    network = loaded(inference, Network)
    values, long = network.read(list(map(orjson.loads, chunk.read().splitlines())))
    np.save(out / VALUES, values)
    return {"texts": len(values), "long_texts": long, "max_tokens": network.max_tokens}


def padded_length(tokens: int) -> int:
    """It depends on no other text, so neither does a result. It wastes a sixteenth at most."""
    step = max(2, 1 << max(tokens.bit_length() - 5, 0))
    return -(-tokens // step) * step


class Network:
    def __init__(self, inference: Inference) -> None:
        import torch

        self.inference, model = inference, inference.model
        ready_torch(inference.device_kind)
        with fitting_in_memory(model.name), reading_weights(model):
            self._tokenizer, network = _load(inference)
            network.to(inference.device_kind).eval()
        self._forward = inference.head.forward(network)
        network = network[0].auto_model if isinstance(inference.head, SentenceEncoder) else network
        network.config.use_cache = False
        self.max_tokens = self._longest(network)
        self._encoding, tokenizer = Lock(), self._tokenizer
        self._framing = int(tokenizer.num_special_tokens_to_add())
        # Some tokenizers that lack nothing give this name to their end of text.
        is_own = tokenizer.unk_token_id != tokenizer.eos_token_id
        self._unknown: int | None = tokenizer.unk_token_id if is_own else None
        self._lowers = model.settings(_SENTENCE_CONFIG).get("do_lower_case")
        self._pad: int | None = getattr(network.config.get_text_config(), "pad_token_id", None)
        # A decoder's classifier looks for its last token by the padding's id.
        self._pads = self._pad is not None or not isinstance(inference.head, Classifier)
        # A batch for each core is faster than all cores on one, and the same on any number of them.
        cores = thread_count() if inference.device_kind == "cpu" else 1
        at_once = min(cores, _MOST_BATCHES_AT_ONCE)
        self._runner = BatchRunner(
            model.name, at_once, partial(torch.set_num_threads, cores // at_once)
        )

    def read(self, texts: Sequence[Text]) -> tuple[Array, int]:
        """A row for each text, and how many were longer than `max_tokens`."""
        head, long = self.inference.head, 0
        windows: list[Window] = []
        owners: list[int] = []
        with self._encoding:  # each call sets the tokenizer's options
            encoded = list(self._windows(texts))
        for number, pieces in enumerate(encoded):
            long += len(pieces) > 1
            pieces = pieces if self.inference.reads_whole else pieces[:1]
            pieces = [] if self.inference.skips_unknown and self._is_unknown(pieces) else pieces
            pieces = [window for window in pieces if head.weight(len(window["input_ids"])) > 0]
            windows += pieces
            owners += [number] * len(pieces)
        lengths = [len(window["input_ids"]) for window in windows]
        if not windows:
            return np.full((len(texts), 0), np.nan, np.float32), long
        results = np.stack(self._runner.run(self._run, windows, list(self._batches(lengths))))
        weights = np.array(list(map(head.weight, lengths)), np.float64)[:, None]
        sums, totals = np.zeros((len(texts), results.shape[1])), np.zeros((len(texts), 1))
        np.add.at(sums, owners, results * weights)
        np.add.at(totals, owners, weights)
        means = sums / np.where(totals, totals, np.nan)
        return head.finish(means).astype(np.float32), long

    def _is_unknown(self, windows: list[Window]) -> bool:
        ids = [token for window in windows for token in window["input_ids"]]
        length = len(ids) - len(windows) * self._framing
        return sum(token == self._unknown for token in ids) > _MOST_UNKNOWN * length

    def _longest(self, network: Any) -> int:
        config, inference = network.config.get_text_config(), self.inference
        positions = getattr(config, "max_position_embeddings", None) or 2**20
        table = getattr(
            getattr(network.base_model, "embeddings", None), "position_embeddings", None
        )
        if (first := getattr(table, "padding_idx", None)) is not None:  # RoBERTa counts from it
            positions -= first + 1
        if inference.max_tokens and inference.max_tokens > positions:
            raise RecipeError(
                f"`max_tokens` is {inference.max_tokens:,}, but {inference.model.name} takes "
                f"{positions:,} at most. Lower it, or set `long_texts: whole`."
            )
        stated = inference.model.settings(_SENTENCE_CONFIG).get("max_seq_length")
        limits = (positions, stated or self._tokenizer.model_max_length, inference.head.most_tokens)
        return inference.max_tokens or int(min(limits))

    def _windows(self, texts: Sequence[Text]) -> Iterator[list[Window]]:
        enough = None if self.inference.reads_whole else _CHARACTERS_PER_TOKEN * self.max_tokens
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            prompt, given = self.inference.head.prompt, texts[start : start + _TEXTS_AT_ONCE]
            part = [prompt + text if isinstance(text, str) else text for text in given]
            plain = [text for text in part if isinstance(text, str)]
            encoded = iter(self._encode([text[:enough] for text in plain]) if plain else ())
            for text in part:
                if not isinstance(text, str):
                    yield self._encode_structured(text)
                elif len(windows := next(encoded)) == 1 and enough and len(text) > enough:
                    yield self._encode([text])[0]
                else:
                    yield windows

    def _encode(self, texts: list[str], *, is_chat: bool = False) -> list[list[Window]]:
        texts = [text.lower() for text in texts] if self._lowers else texts
        if not self._tokenizer.is_fast:
            return [self._encode_slowly(text, is_chat) for text in texts]
        encoded = self._tokenizer(
            texts,
            truncation=True,
            max_length=self.max_tokens,
            return_overflowing_tokens=True,
            return_attention_mask=False,
            add_special_tokens=not is_chat,
            split_special_tokens=not is_chat,
        )
        found: list[list[Window]] = [[] for _ in texts]
        for at, owner in enumerate(encoded.pop("overflow_to_sample_mapping")):
            found[owner].append({name: rows[at] for name, rows in encoded.items()})
        return found

    def _encode_slowly(self, text: str, is_chat: bool) -> list[Window]:
        """A tokenizer that is written in Python gives no windows."""
        bare = self._tokenizer(text, add_special_tokens=False, split_special_tokens=not is_chat)
        ids, room = bare["input_ids"], self.max_tokens - (0 if is_chat else self._framing)
        framed = partial(
            self._tokenizer.prepare_for_model,
            add_special_tokens=not is_chat,
            return_attention_mask=False,
        )
        return [dict(framed(ids[at : at + room])) for at in range(0, len(ids) or 1, room)]

    def _encode_structured(self, text: list[str] | dict[str, Any]) -> list[Window]:
        if isinstance(text, dict):
            from jinja2 import TemplateError

            try:
                spelled = self._tokenizer.apply_chat_template(text["messages"], tokenize=False)
            except TemplateError:  # such as a role that it doesn't allow
                return []
            return self._encode([spelled], is_chat=True)[0]
        encode = partial(
            self._tokenizer, truncation=True, return_attention_mask=False, split_special_tokens=True
        )
        first, second = text
        window = dict(encode([first], [second], max_length=self.max_tokens + 1))
        if len(window["input_ids"][0]) <= self.max_tokens:
            return [{name: rows[0] for name, rows in window.items()}]
        window = dict(encode([first], [second], max_length=self.max_tokens))
        return [{name: rows[0] for name, rows in window.items()}, {"input_ids": []}]  # unread

    def _width(self, tokens: int) -> int:
        return min(padded_length(tokens), self.max_tokens) if self._pads else tokens

    def _batches(self, lengths: Sequence[int]) -> Iterator[list[int]]:
        """Longest first, so that the threads finish together and a lack of memory shows early."""
        by_width = defaultdict(list)
        for index, length in enumerate(lengths):
            by_width[self._width(length)].append(index)
        for width, indexes in sorted(by_width.items(), reverse=True):
            size = max(1, self.inference.batch_tokens // width) if self._pads else 1
            yield from (indexes[start : start + size] for start in range(0, len(indexes), size))

    def _run(self, windows: list[Window]) -> list[Array]:
        import torch

        lengths = np.array([len(window["input_ids"]) for window in windows])
        mask = np.arange(self._width(int(lengths[0]))) < lengths[:, None]
        arrays = {"attention_mask": mask.astype(np.int64)}
        for name in windows[0]:
            arrays[name] = np.full(mask.shape, (self._pad or 0) * (name == "input_ids"), np.int64)
            arrays[name][mask] = [token for window in windows for token in window[name]]
        device = self.inference.device_kind
        with torch.inference_mode():
            inputs = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
            return list(self._forward(inputs).float().cpu().numpy())


def _load(inference: Inference) -> tuple[Any, Any]:
    import torch
    import transformers

    model, loader = inference.model, getattr(transformers, inference.head.loader)
    transformers.logging.set_verbosity_error()
    if not any(
        name.startswith(("tokenizer.", "vocab.")) or ".model" in name for name in model.files
    ):
        raise RecipeError(f"The model {model.name} has no tokenizer. Save it into the same folder.")
    try:
        if isinstance(inference.head, SentenceEncoder):
            from sentence_transformers import SentenceTransformer

            precision = {"dtype": getattr(torch, inference.precision)}
            whole = SentenceTransformer(str(model.folder), device="cpu", model_kwargs=precision)
            return whole.tokenizer, whole
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            model.folder, trust_remote_code=False
        )
        network, report = loader.from_pretrained(
            model.folder,
            dtype=getattr(torch, inference.precision),
            trust_remote_code=False,
            output_loading_info=True,
        )
    except ValueError as error:
        problem = str(error).splitlines()[0]
        raise RecipeError(f"transformers can't load {model.name}: {problem}") from error
    unused = () if isinstance(inference.head, Classifier) else ("pooler.", "decoder.")
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith(unused)):
        raise RecipeError(
            f"The weights of {model.name} lack {', '.join(missing[:3])}, so its results would be "
            "random. Choose a model that was trained for this, and needs no code of its own."
        )
    return tokenizer, network
