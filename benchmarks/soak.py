"""Kills runs of every flow at random moments, runs them again, and compares the outputs' bytes.

python -m benchmarks.soak --kills 200
"""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks.harness import HERE, TOKENKILN, environment, print_table
from tests import toy_translators
from tests.support import documents, write_jsonl
from tokenkiln.output.folders import current_folder
from tokenkiln.recipes.catalog import FLOWS
from tokenkiln.store.files import files_under, hash_file, remove

KILLS_IN_A_ROW = 11
PATIENCE_SECONDS = 600
Outputs = dict[str, dict[str, str]]

_TOKENS = {"tokenizer": str(HERE.parent / "examples/data/tiny-tokenizer.json")}
_CHAT = _TOKENS | {"chat_template": "chatml", "formats": ["npy", "jsonl"], "test_fraction": 0.2}
_TEXT, _CHATS, _PAIRS = ({"sources": [f"{name}.jsonl"]} for name in ("text", "chats", "pairs"))
RECIPES: dict[str, dict[str, Any]] = {
    "translate": {"sources": ["english.jsonl"], "model": "../model", "target_language": "sk"}
    | {"columns": ["text"], "devices": ["cpu"], "formats": ["jsonl"], "chunk_bytes": 512},
    "pipeline": {
        "recipes": [
            _TEXT | {"flow": "curate", "steps": ["dedup"], "output": "out/clean"},
            _TOKENS | {"flow": "pretrain", "sources": ["out/clean"], "output": "out/tokens"},
        ]
    },
    "curriculum": _TEXT | _CHAT | {"conversations": ["chats.jsonl"], "prompts": ["pairs.jsonl"]},
    "pretrain": _TEXT | _TOKENS | {"dedup": "exact", "formats": ["npy", "jsonl", "megatron"]},
    "curate": _TEXT | {"steps": ["normalize", {"dedup": "near"}], "dropped_output": "out/dropped"},
    "sft": _CHATS | _CHAT | {"packing": True},
    "preference": _PAIRS | _CHAT,
    "unpaired": _PAIRS | _CHAT,
    "prompts": _CHATS | _CHAT | {"keep_versions": 2},
    "train-tokenizer": _TEXT | {"vocab_size": 300},
}


def write_sources(folder: Path, seed: int) -> None:
    texts, rng = documents(120, seed, words=12), random.Random(seed)
    triples = list(zip(texts[::3], texts[1::3], texts[2::3], strict=True))
    write_jsonl(folder / "text.jsonl", [*texts, *texts[:9]])
    write_jsonl(folder / "chats.jsonl", [{"prompt": a, "response": b + c} for a, b, c in triples])
    pairs = [{"prompt": a, "chosen": b, "rejected": c} for a, b, c in triples]
    write_jsonl(folder / "pairs.jsonl", pairs)
    write_jsonl(folder / "english.jsonl", [toy_translators.sentence(rng) for _ in range(100)])


class Soak:
    """One flow, whose runs all replace an old output with a new one, from an empty workspace."""

    def __init__(self, flow: str, folder: Path, env: dict[str, str], seed: int) -> None:
        self.flow, self.folder, self.env = flow, folder, env
        self.rng = random.Random(f"{seed} {flow}")
        self.workspace, self.out = folder / "workspace", folder / "out"
        self.tally = Counter[str]()

    def run(self, kills: int) -> None:
        old, new, entries = self._undisturbed()
        while left := kills - self.tally["kills"]:
            remove(self.workspace)
            remove(self.out)
            shutil.copytree(self.folder / "old", self.out, symlinks=True)
            for is_due, most_delay in self._moments(min(left, KILLS_IN_A_ROW), entries):
                if not self._attempt(is_due, self.rng.uniform(0, most_delay)):
                    break
                self.tally["kills"] += 1
                found = self._outputs()
                for name in new:
                    _expect(found.get(name), [old[name], new[name]], f"after a kill, out/{name}")
                self.tally["old" if found == old else "new"] += 1
            else:
                self._attempt()
            found = self._outputs()
            for name in new:
                _expect(found.get(name), [new[name]], f"after the last run, out/{name}")
            if litter := list(self.out.rglob(".*.tokenkiln-draft")):
                raise RuntimeError(f"the last run left {litter[0]}")
            self.tally["comparisons"] += 1

    def _undisturbed(self) -> tuple[Outputs, Outputs, int]:
        small = {"shard_bytes": 4096}
        recipe = {"flow": self.flow, **RECIPES[self.flow]}
        if "recipes" in recipe:
            recipe["recipes"] = [member | small for member in recipe["recipes"]]
        else:
            recipe |= small | {"output": "out/data"}
        write_sources(self.folder, seed=0)
        (self.folder / "recipe.yaml").write_text(json.dumps(recipe))
        self._attempt()
        old = self._outputs()
        shutil.copytree(self.out, self.folder / "old", symlinks=True)
        remove(self.workspace)
        write_sources(self.folder, seed=1)
        self._attempt()
        if not old or any(old[name] == files for name, files in self._outputs().items()):
            raise RuntimeError("other sources gave the same output")
        return old, self._outputs(), self._entries()

    def _moments(self, count: int, entries: int) -> list[tuple[Callable[[], bool], float]]:
        """By work done, not by the clock, so that kills spread over a run at any machine's speed.

        Publishing takes a few milliseconds, so most rounds aim their last kill at it.
        """
        targets = sorted(self.rng.randint(0, entries) for _ in range(count))
        moments: list[tuple[Callable[[], bool], float]] = [
            (lambda target=target: self._entries() >= target, 0.04) for target in targets
        ]
        if self.rng.random() < 0.7:
            moments[-1] = self._is_publishing, 0.02
        return moments

    def _attempt(self, is_due: Callable[[], bool] | None = None, delay: float = 0) -> bool:
        """True if a kill ended the run. Otherwise it must succeed."""
        command = [TOKENKILN, "run", "recipe.yaml", "--workspace", self.workspace]
        command += ["--workers", self.rng.choice("1112")]
        dead, deadline = self._runs(), time.monotonic() + PATIENCE_SECONDS
        with (self.folder / "run.log").open("w") as log:
            process = subprocess.Popen(
                command, cwd=self.folder, env=self.env, stdout=log, stderr=log, process_group=0
            )
        try:
            while is_due and process.poll() is None and time.monotonic() < deadline:
                has_begun = bool(self._runs() - dead)  # before that, it is only importing
                if has_begun and is_due():
                    time.sleep(delay)
                    break
                time.sleep(0.002 if has_begun else 0.02)
            else:
                process.wait(max(deadline - time.monotonic(), 0))
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
        if process.wait() and not (is_due and process.returncode == -signal.SIGKILL):
            raise RuntimeError(f"a run failed:\n{(self.folder / 'run.log').read_text()[-2000:]}")
        return bool(process.returncode)

    def _runs(self) -> set[str]:
        return set(_names(self.workspace / "runs"))

    def _entries(self) -> int:
        cache = self.workspace / "cache"
        return sum(len(_names(cache / stage)) for stage in _names(cache))

    def _is_publishing(self) -> bool:
        beside = [*_names(self.out), *_names(self.out / "data" / "versions")]
        return any(name.endswith(".tokenkiln-draft") for name in beside)

    def _outputs(self) -> Outputs:
        """Every file that a reader would see, the manifest and the report included."""
        folders = {n: current_folder(self.out / n) for n in _names(self.out) if n[0] != "."}
        return {
            name: {own: hash_file(path).digest for own, path in files_under(folder).items()}
            for name, folder in folders.items()
        }


def _names(folder: Path) -> list[str]:
    with suppress(FileNotFoundError):
        return os.listdir(folder)
    return []


def _expect(found: dict[str, str] | None, allowed: list[dict[str, str]], what: str) -> None:
    if found not in allowed:
        differences = (dict(files.items() ^ (found or {}).items()) for files in allowed)
        raise RuntimeError(f"{what} differs in {sorted(min(differences, key=len))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2, help="flows at a time")
    parser.add_argument("--flows", nargs="+", choices=RECIPES, default=list(RECIPES))
    given, started = parser.parse_args(), time.monotonic()
    if missing := FLOWS.keys() - RECIPES.keys():
        sys.exit(f"Add a recipe for {', '.join(missing)} to {__file__}.")
    root = Path(tempfile.mkdtemp(prefix="tokenkiln-soak-"))
    env = environment() | {"TOKENKILN_HOME": f"{root}/home", "PREFECT_HOME": f"{root}/prefect"}
    soaks = [Soak(flow, root / flow, env, given.seed) for flow in given.flows]
    # Each run of `translate` imports torch, so it gets a third of another flow's kills.
    turns = [*given.flows, *[flow for flow in given.flows if flow != "translate"] * 2]
    shares = Counter(islice(cycle(turns), given.kills))

    def outcome(soak: Soak) -> str:
        try:
            if soak.flow == "translate":
                (root / "model").mkdir()
                toy_translators.train_nllb(root / "model")
            soak.run(shares[soak.flow])
        except (RuntimeError, subprocess.TimeoutExpired) as error:
            print(f"{soak.flow}: {error}", file=sys.stderr, flush=True)
            return "FAILED"
        return "same bytes"

    try:
        subprocess.run([TOKENKILN, "server", "start"], env=env, check=True, capture_output=True)
        with ThreadPoolExecutor(given.jobs) as threads:
            outcomes = list(threads.map(outcome, soaks))
    finally:
        subprocess.run([TOKENKILN, "server", "stop"], env=env, check=True, capture_output=True)
    print_table(
        f"{sum(soak.tally['kills'] for soak in soaks)} kills, seed {given.seed}, "
        f"in {time.monotonic() - started:.0f} s",
        ("Flow", "Kills", "Left the old output", "Left a new one", "Reruns compared", "Result"),
        [
            (soak.flow, *(soak.tally[n] for n in ("kills", "old", "new", "comparisons")), result)
            for soak, result in zip(soaks, outcomes, strict=True)
        ],
    )
    if "FAILED" in outcomes:
        sys.exit(f"The failed flows' folders are in {root}.")
    remove(root)


if __name__ == "__main__":
    main()
