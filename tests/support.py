"""Helpers that tests share."""

import json
import os
import random
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

import httpx
import pytest
import yaml

from tokenkiln.base.validation import validate
from tokenkiln.store.files import files_under

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
TOKENKILN = Path(sys.executable).with_name("tokenkiln")
HTTP = httpx.Client(timeout=60)  # shared, as making one loads every certificate
GPT2 = "openai-community/gpt2"
_SENTENCE = "the kiln fires clay slowly and glaze melts over every pot while potters wait 12 hours."
WORDS = [*_SENTENCE.split(), "järvi,", '"quoted"', "陶器", "窑", "горшок", "naïve", "🔥"]


def sample_file(name):
    """A real file from the folder that TOKENKILN_TEST_DATA names. Without it, the test skips."""
    folder = os.environ.get("TOKENKILN_TEST_DATA")
    if not folder or not Path(folder, name).exists():
        pytest.skip(f"TOKENKILN_TEST_DATA has no {name}")
    return Path(folder, name).absolute()


def documents(count, seed=0, words=30):
    rng = random.Random(seed)
    return [
        f"{seed}.{number} " + " ".join(rng.choices(WORDS, k=rng.randint(1, 2 * words)))
        for number in range(count)
    ]


def write_jsonl(path, rows):
    """Strings become {"text": ...}."""
    path.parent.mkdir(parents=True, exist_ok=True)
    objects = ({"text": row} if isinstance(row, str) else row for row in rows)
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in objects), "utf-8")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def data_files(output):
    """The bytes of an output's data, without the files that name its sources."""
    files = files_under(Path(output)).items()
    return {name: path.read_bytes() for name, path in files if "/" in name and "index/" not in name}


def train_tokenizer(folder):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=400,
        special_tokens=["<|endoftext|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(documents(200), trainer)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def shared_folder(tmp_path_factory):
    """One for a test session, however many processes that has."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if base.name.startswith("popen-") else base


def wait_for(condition, seconds=120):
    """The condition's first true value. The limit only stops a hang; it measures nothing."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def command(*arguments, **options):
    return subprocess.run(
        [TOKENKILN, *map(str, arguments)], capture_output=True, text=True, **options
    )


class _Inline:
    """Stands in for the task runner and the pool: the same work, here and now."""

    size = 1

    def __init__(self, outcome=None):
        self.outcome = outcome

    def submit(self, task, parameters):
        return _Inline(task.fn(**parameters).data)

    def result(self):
        return self.outcome

    def call(self, function, *arguments):
        return function(*arguments)

    def close(self):
        pass

    renew = close


_MAKERS_OF_WORKERS = (
    "engine.kiln.worker_pool",
    "engine.kiln.ThreadPoolTaskRunner",
    "plan.recipe.worker_pool",
)


@contextmanager
def without_server():
    """Flows and plans are called as plain functions, and do their work in this process."""
    from tokenkiln.tasks.engine.flow import KilnFlow

    with ExitStack() as stack:
        stack.enter_context(
            patch.object(KilnFlow, "__call__", lambda flow, *given: flow.fn(*given))
        )
        for name in _MAKERS_OF_WORKERS:
            inline = lambda *_, **__: nullcontext(_Inline())  # noqa: E731
            stack.enter_context(patch(f"tokenkiln.tasks.{name}", inline))
        yield


class Project:
    """A recipe's folder, with its workspace in `workspace` and by default its output in `out`."""

    def __init__(self, folder, server):
        self.folder, self.server = folder, server
        self.workspace, self.out = folder / "workspace", folder / "out"

    def recipe(self, name="recipe.yaml", **values):
        path = self.folder / name
        path.write_text(yaml.safe_dump(self._plain(values), allow_unicode=True), "utf-8")
        return path

    def call(self, workers=1, **values):
        """Run a recipe in this process, and return its Summary."""
        from tokenkiln.flows import RunOptions
        from tokenkiln.recipes.catalog import find_flow

        values = self._plain(values)
        flow, model = find_flow(values.pop("flow"))
        recipe = validate(model, values, self.folder / "recipe.yaml")
        options = RunOptions(workspace=self.workspace, workers=workers)
        if self.server:
            return flow(recipe, options)
        with without_server():
            return flow(recipe, options)

    def curate(self, rows, *steps, **values):
        """The rows that `curate` makes of these, or of the file with this name."""
        source = (
            rows if isinstance(rows, str | dict) else write_jsonl(self.folder / "a.jsonl", rows)
        )
        recipe = {"flow": "curate", "sources": [source], "steps": steps, "formats": ["jsonl"]}
        self.summary = self.call(**recipe | values)
        return [row for path in sorted(self.out.glob("train/*.jsonl")) for row in read_jsonl(path)]

    def call_pipeline(self, recipes):
        return self.call(flow="pipeline", recipes=recipes, output=None)

    def start(self, recipe, *options, **popen):
        """`tokenkiln run --json` in the background, in a session of its own."""
        arguments = ["run", recipe, "--workspace", self.workspace, "--json", *options]
        return subprocess.Popen(
            [TOKENKILN, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **popen,
        )

    def run(self, recipe, *options):
        """`tokenkiln run --json`, which must succeed. Returns what it printed."""
        return self.finish(self.start(recipe, *options))

    def finish(self, process):
        stdout, stderr = process.communicate()
        assert process.returncode == 0, stderr
        return json.loads(stdout)

    def entries(self, stage):
        return sorted((self.workspace / "cache" / stage).glob("*"))

    def api(self, path, items=None, **body):
        """POST to the Prefect server."""
        auth = tuple(self.server.client_environment["PREFECT_API_AUTH_STRING"].split(":", 1))
        response = HTTP.post(self.server.api_url + path, json=items or body, auth=auth)
        return response.raise_for_status().json()

    @staticmethod
    def _plain(values):
        values = {"flow": "pretrain", "output": "out"} | values
        if values["flow"] == "pipeline" and values["output"] is None:
            del values["output"]
        return json.loads(json.dumps(values, default=str))
