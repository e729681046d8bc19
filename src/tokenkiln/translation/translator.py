"""Translating texts so that nothing is lost. This is the way in for use without Prefect."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from tokenkiln.base.errors import RecipeError
from tokenkiln.base.home import default_workspace
from tokenkiln.base.scripts import UNSPACED
from tokenkiln.base.validation import validate
from tokenkiln.models.devices import find_devices
from tokenkiln.models.served_model import identify
from tokenkiln.store.answers import Answers
from tokenkiln.store.workspace import Workspace
from tokenkiln.translation.language_check import Recogniser
from tokenkiln.translation.languages import iso_code
from tokenkiln.translation.layout import divide
from tokenkiln.translation.llm import Llm, LlmSetup, resolve_llm
from tokenkiln.translation.masking import Masked, mask
from tokenkiln.translation.number_check import changed_figure
from tokenkiln.translation.runtimes import Output, Runtime, load_engine
from tokenkiln.translation.sentences import Part, around_spans, halves, sentences, trimmed
from tokenkiln.translation.settings import TranslatorSettings
from tokenkiln.translation.setup import Setup, require_engines, resolve
from tokenkiln.translation.wrapping import Prose, unwrap

_NEEDS_A_SPACE = re.compile(r"""[\w.,;:!?`$/})"][\w`${]""")


class Flag(NamedTuple):
    """A segment that no attempt translated, and that stands in the output as it was."""

    reason: str
    segment: str


@dataclass(frozen=True)
class Translation:
    text: str
    flags: tuple[Flag, ...] = ()


class _Attempt(NamedTuple):
    segment: Masked
    is_retry: bool = False


_Plan = list[str | _Attempt]
_Outline = list[tuple[Prose, _Plan]]
_Outcomes = dict[_Attempt, Translation | _Plan]
"""Each attempt ends in text, or in a plan of further attempts."""


class Translator:
    def __init__(self, setup: Setup | LlmSetup, engine: Runtime | None = None) -> None:
        self.setup = setup
        self.engine = engine or (Llm(setup) if isinstance(setup, LlmSetup) else load_engine(setup))
        self.counts: Counter[str] = Counter()
        self._language = iso_code(setup.direction.source)
        self._target = iso_code(setup.direction.target)
        self._recogniser = Recogniser(setup.direction.source, setup.direction.target)

    def translate(self, texts: Sequence[str]) -> list[Translation]:
        """Equal sentences get equal translations, so a pair's shared prompt stays shared."""
        outlines = list(map(self._outline, texts))
        outcomes: _Outcomes = {}
        pending = _attempts((plan for outline in outlines for _, plan in outline), outcomes)
        self.counts["segments"] += len(pending)
        while pending:
            # Retries wait until nothing else does, so that they make few and full batches.
            is_retry = all(attempt.is_retry for attempt in pending)
            now = [attempt for attempt in pending if attempt.is_retry == is_retry]
            given = [self._for_model(attempt.segment) for attempt in now]
            results = list(
                map(self._judge, now, given, self.engine.attempt(given, is_retry=is_retry))
            )
            outcomes.update(zip(now, results, strict=True))
            further = [result for result in results if isinstance(result, list)]
            pending = _attempts([[*pending], *further], outcomes)
        return [_assemble(outline, outcomes) for outline in outlines]

    def first_segments(self, texts: Sequence[str]) -> list[str]:
        """What `translate` will give the model before any retry."""
        plans = (plan for text in texts for _, plan in self._outline(text))
        return [self._for_model(attempt.segment) for attempt in _attempts(plans, {})]

    def _outline(self, text: str) -> _Outline:
        stretches = divide(text.replace("\ufffd", ""), translate_tables=self.setup.translate_tables)
        divided = [
            (unwrapped, list(self._parts(unwrapped.text)))
            if isinstance(unwrapped, Prose)
            else (Prose(()), [unwrapped])
            for unwrapped in unwrap(stretches)
        ]
        segments = [part for _, parts in divided for part in parts if isinstance(part, Masked)]
        verdicts = self._recogniser.in_target([segment.unspanned for segment in segments])
        done = {segment for segment, is_done in zip(segments, verdicts, strict=True) if is_done}
        self.counts["segments_in_target_language"] += sum(verdicts)
        return [
            (
                prose,
                self._plan(p.original if isinstance(p, Masked) and p in done else p for p in parts),
            )
            for prose, parts in divided
        ]

    def _parts(self, prose: str) -> Iterator[Part]:
        masked = mask(prose, self.engine.lacks)
        return sentences(masked, self._language) if self.engine.by_sentence else trimmed(masked)

    def _plan(self, parts: Iterable[Part], *, is_retry: bool = False) -> _Plan:
        plan: _Plan = []
        for part in parts:
            if isinstance(part, str):
                plan += [part] if part else []
                continue
            text, has_many = self._for_model(part), len(part.spans) > self.engine.most_spans
            if not self.engine.fits(text) and (smaller := halves(part, anywhere=True)):
                plan += self._plan(smaller, is_retry=is_retry)
            elif has_many or (part.spans and not self.engine.can_read(text)):
                plan += self._plan(self._smaller(part), is_retry=is_retry)
            else:
                plan.append(_Attempt(part, is_retry))
        return plan

    def _smaller(self, segment: Masked) -> list[Part]:
        """A paragraph's sentences, or else a sentence's stretches between its spans."""
        parts = [] if self.engine.by_sentence else list(sentences(segment, self._language))
        return parts if sum(isinstance(p, Masked) for p in parts) > 1 else around_spans(segment)

    def _for_model(self, segment: Masked) -> str:
        return segment.for_model(self.engine.lacks)

    def _judge(self, attempt: _Attempt, given: str, output: Output) -> Translation | _Plan:
        segment, fault = (
            attempt.segment,
            output.fault or changed_figure(given, output.text, self._target),
        )
        if not fault and (restored := segment.restore(output.text)) is not None:
            return Translation(restored)
        if attempt.is_retry and not segment.spans:
            return Translation(segment.text, (Flag(str(fault), segment.text),))
        self.counts["retried_segments"] += 1
        if segment.spans:
            return self._plan(self._smaller(segment), is_retry=attempt.is_retry)
        return self._plan(halves(segment, anywhere=False) or [segment], is_retry=True)


def _assemble(outline: _Outline, outcomes: _Outcomes) -> Translation:
    texts, flags = [], list[Flag]()
    for prose, plan in outline:
        done = _join(plan, outcomes)
        texts.append(prose.wrapped(done.text))
        flags += done.flags
    return Translation("".join(texts), tuple(flags))


def _attempts(plans: Iterable[_Plan], done: _Outcomes) -> list[_Attempt]:
    steps = (step for plan in plans for step in plan if isinstance(step, _Attempt))
    return [attempt for attempt in dict.fromkeys(steps) if attempt not in done]


def _join(plan: _Plan, outcomes: _Outcomes) -> Translation:
    texts: list[str] = []
    flags: list[Flag] = []
    last = " "  # the source's character before this step
    for step in plan:
        outcome = Translation(step) if isinstance(step, str) else outcomes[step]
        done = _join(outcome, outcomes) if isinstance(outcome, list) else outcome
        source = step if isinstance(step, str) else step.segment.text
        # Chinese has no space between its sentences, or before a URL, but their English does.
        if UNSPACED.search(last + source[0]) and texts:
            seam = texts[-1][-1] + done.text[0]
            if _NEEDS_A_SPACE.match(seam) and not UNSPACED.search(seam):
                texts.append(" ")
        texts.append(done.text)
        flags += done.flags
        last = source[-1]
    return Translation("".join(texts), tuple(flags))


def load_translator(
    *, device: str = "auto", workspace: str | Path | None = None, **settings: Any
) -> Translator:
    """A translator in this process, on `cpu` or on `cuda` (the first visible GPU).

    `settings` are those of a translate recipe. The workspace keeps the converted model.
    """
    checked = validate(TranslatorSettings, settings)
    store = Workspace(Path(workspace or default_workspace()).absolute())
    if checked.endpoint:
        return Translator(resolve_llm(checked, lambda server: identify(server, Answers(store))[:2]))
    require_engines()
    if device not in ("auto", "cpu", "cuda"):
        raise RecipeError(
            f"`device` is '{device}'. Choose auto, cpu or cuda, "
            "and pick a GPU with CUDA_VISIBLE_DEVICES."
        )
    names = device if device == "auto" else [device.replace("cuda", "cuda:0")]
    setup = resolve(
        checked, find_devices(names, needs_torch=checked.engine != "ctranslate2")[0].kind, store
    )
    converted = store.build(job) if (job := setup.conversion) else None
    return Translator(replace(setup, converted=converted))
