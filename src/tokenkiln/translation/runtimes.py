"""What runs a translation model: CTranslate2 or transformers, in batches that fit."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from tokenkiln.base.errors import RecipeError
from tokenkiln.models.device_batches import BatchRunner, fitting_in_memory, ready_torch
from tokenkiln.models.devices import has_avx512, thread_count
from tokenkiln.models.model_files import reading_weights
from tokenkiln.translation.faults import find_fault
from tokenkiln.translation.languages import parse
from tokenkiln.translation.pieces import END, UNKNOWN, load_vocabulary
from tokenkiln.translation.setup import Setup

Pieces = list[str]
_LONGEST_SEGMENT = 128  # pieces; these models were trained on sentences
_HAN_SCRIPTS = ("Hans", "Hant", "Jpan")
_MOST_BATCHES_AT_ONCE = 4  # a chunk has too few batches to keep more busy


@dataclass(frozen=True)
class Search:
    beams: int
    repetition_penalty: float = 1.0


def batches(lengths: Sequence[int], budget: int, *, taper: bool = False) -> Iterator[list[int]]:
    """Indexes, longest first, in groups whose padded size is within the budget.

    They follow from the lengths alone, because int8 output depends on a segment's batch mates.
    With `taper` the last ones shrink, so that threads that share them finish together.
    """
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    start, remaining = 0, sum(lengths)
    while start < len(order):
        size = min(budget, max(remaining // 2, budget // 8)) if taper else budget
        stop = start + max(1, size // lengths[order[start]])
        yield order[start:stop]
        remaining -= sum(lengths[index] for index in order[start:stop])
        start = stop


class Output(NamedTuple):
    text: str
    fault: str | None


class Runtime(Protocol):
    """What a Translator needs of a model."""

    by_sentence: bool
    most_spans: int
    """With more, one stand-in or another is nearly always lost."""

    def lacks(self, character: str) -> bool: ...

    def fits(self, text: str) -> bool: ...

    def can_read(self, text: str) -> bool: ...

    def attempt(self, texts: Sequence[str], *, is_retry: bool) -> list[Output]: ...

    def take_counts(self) -> dict[str, int]:
        """Figures for the summary, since it was last asked."""


class Seq2Seq:
    by_sentence = True
    most_spans = 4
    tapers = False

    def __init__(self, setup: Setup, batches_at_once: int = 1) -> None:
        config = setup.model.settings()
        self.setup, self.runner = setup, BatchRunner(setup.model.name, batches_at_once)
        self.positions = config.get("max_position_embeddings") or config.get("n_positions") or 512
        self._vocabulary = load_vocabulary(setup.model.folder, setup.model.name)
        # Denied a letter, a model writes ö for Ö or finds a synonym. Denied a Chinese character,
        # it writes a wrong one, so there it must be free to say that it has none.
        self.avoids_unknown = (parse(setup.direction.target) or ("", ""))[1] not in _HAN_SCRIPTS

    def lacks(self, character: str) -> bool:
        return self._vocabulary.lacks(character)

    def fits(self, text: str) -> bool:
        return len(self._vocabulary.encode(text)) <= min(_LONGEST_SEGMENT, int(self.positions) // 2)

    def can_read(self, text: str) -> bool:
        return UNKNOWN not in self._vocabulary.encode(text)

    def attempt(self, texts: Sequence[str], *, is_retry: bool) -> list[Output]:
        beams, sources = self.setup.beams, list(map(self._vocabulary.encode, texts))
        outputs = self.translate(sources, Search(max(4, beams), 1.2) if is_retry else Search(beams))
        found = []
        for given, source, output in zip(texts, sources, outputs, strict=True):
            if 0 < output.count(UNKNOWN) == given.count('"') and '"' not in "".join(output):
                output = ['"' if piece == UNKNOWN else piece for piece in output]  # curly ones
            text = self._vocabulary.decode(output)
            found.append(Output(text, find_fault(source, output, self.cap(source), given, text)))
        return found

    def take_counts(self) -> dict[str, int]:
        halvings, self.runner.halvings = self.runner.halvings, 0
        return {"chunks_halved_for_memory": int(halvings > 0)}

    def cap(self, source: Pieces) -> int:
        """The most pieces that a translation may have. At 2× many Burmese ones would be cut."""
        return min(3 * len(source) + 10, int(self.positions) - 3)

    def translate(self, sources: Sequence[Pieces], search: Search) -> list[Pieces]:
        """An output that the model finished ends in END."""
        direction = self.setup.direction
        framing, forced = len(direction.before) + len(direction.after), len(direction.forced)

        def run(batch: list[Pieces]) -> list[Pieces]:
            inputs = [[*direction.before, *source, *direction.after] for source in batch]
            outputs = self.generate(inputs, forced + max(map(self.cap, batch)) + 1, search)
            return [output[forced:] for output in outputs]

        lengths = [len(source) + framing for source in sources]
        groups = list(batches(lengths, self.setup.batch_tokens // search.beams, taper=self.tapers))
        try:
            return self.runner.run(run, sources, groups)
        except RuntimeError as error:
            if "libcublas" not in str(error):  # CTranslate2 looks for it at its first batch
                raise
            raise RecipeError(
                f"{self.setup.engine} can't use the GPU ({error}). "
                "Install that library, or change `engine`."
            ) from error

    def generate(self, inputs: list[Pieces], most_pieces: int, search: Search) -> list[Pieces]:
        """One batch. Each output begins with the direction's forced pieces."""
        raise NotImplementedError


class _CTranslate2(Seq2Seq):
    def __init__(self, setup: Setup) -> None:
        import ctranslate2

        assert setup.converted
        threads, at_once = thread_count(), 1
        if setup.device_kind == "cpu":  # a batch for each core is faster than all cores on one
            if has_avx512():  # left to itself it stops at AVX2, which is slower
                os.environ.setdefault("CT2_FORCE_CPU_ISA", "AVX512")
            self.tapers = True  # even with one thread, or the output would depend on their number
            counts = range(1, _MOST_BATCHES_AT_ONCE + 1)
            at_once = max(counts, key=lambda n: (threads // n * n, n))
        super().__init__(setup, at_once)
        self._translator = ctranslate2.Translator(
            str(setup.converted.path),
            device=setup.device_kind,
            compute_type=setup.precision,
            inter_threads=at_once,
            intra_threads=threads // at_once,
        )

    def generate(self, inputs: list[Pieces], most_pieces: int, search: Search) -> list[Pieces]:
        forced = list(self.setup.direction.forced)
        results = self._translator.translate_batch(
            inputs,
            target_prefix=[forced] * len(inputs) if forced else None,
            beam_size=search.beams,
            repetition_penalty=search.repetition_penalty,
            max_input_length=0,
            max_decoding_length=most_pieces,
            return_end_token=True,
            disable_unk=self.avoids_unknown,
        )
        return [result.hypotheses[0] for result in results]


class _Transformers(Seq2Seq):
    def __init__(self, setup: Setup) -> None:
        import torch
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, GenerationConfig

        super().__init__(setup)
        ready_torch(setup.device_kind)
        torch.set_num_threads(thread_count())
        folder, dtype = setup.model.folder, getattr(torch, setup.precision)
        with reading_weights(setup.model):
            self._tokenizer: Any = AutoTokenizer.from_pretrained(folder)
            model = AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=dtype)
        self._model: Any = model.to(setup.device_kind).eval()
        ids = self._tokenizer.convert_tokens_to_ids
        # In place of the model's own, which may ask for beams, sampling or a false end at the cap.
        self._model.generation_config = GenerationConfig(
            decoder_start_token_id=model.generation_config.decoder_start_token_id,
            eos_token_id=ids(END),
            pad_token_id=self._tokenizer.pad_token_id,
            forced_bos_token_id=next(map(ids, setup.direction.forced), None),
            suppress_tokens=[self._tokenizer.pad_token_id, *[ids(UNKNOWN)] * self.avoids_unknown],
        )

    def generate(self, inputs: list[Pieces], most_pieces: int, search: Search) -> list[Pieces]:
        import torch

        tokenizer, width = self._tokenizer, max(map(len, inputs))
        padded = [pieces + [tokenizer.pad_token] * (width - len(pieces)) for pieces in inputs]
        ids = torch.tensor(list(map(tokenizer.convert_tokens_to_ids, padded)))
        ids = ids.to(self.setup.device_kind)
        with torch.inference_mode():
            generated = self._model.generate(
                input_ids=ids,
                attention_mask=(ids != tokenizer.pad_token_id).long(),
                max_new_tokens=most_pieces,
                num_beams=search.beams,
                repetition_penalty=search.repetition_penalty,
            )
        end = tokenizer.convert_tokens_to_ids(END)
        rows = (
            row[: row.index(end) + 1] if end in row else row for row in generated[:, 1:].tolist()
        )
        # An embedding table may have spare rows, which no piece stands for.
        return [
            [piece or UNKNOWN for piece in tokenizer.convert_ids_to_tokens(row)] for row in rows
        ]


def load_engine(setup: Setup) -> Seq2Seq:
    with fitting_in_memory(setup.model.name):
        return _CTranslate2(setup) if setup.engine == "ctranslate2" else _Transformers(setup)
