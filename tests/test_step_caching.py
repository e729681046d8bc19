"""What steps rebuild after an edit, and that a warm run writes what a cold one does."""

import pickle
import random
import shutil
from unittest.mock import patch

import pytest

from tests.chat_support import chat
from tests.support import Project, data_files, documents, write_jsonl
from tests.test_steps import curate
from tokenkiln import RecipeError
from tokenkiln.records.shards import Shard
from tokenkiln.records.views import View
from tokenkiln.steps.chain import write_layer
from tokenkiln.steps.language import Language
from tokenkiln.steps.normalize import Normalize
from tokenkiln.store import keys
from tokenkiln.store.files import files_under, hash_file

FUNCTIONS = """
from pathlib import Path
from tokenkiln.steps import keep, rewrite

@rewrite
def swap(row, pairs):
    text = row["text"]
    for old, new in pairs.items():
        text = text.replace(old, new)
    return text

@keep
def is_clean(row):
    return Path(__file__).with_name("banned.txt").read_text() not in str(row)
"""
TEMPLATE = (
    "{% for key in facts %}{{ facts[key] }}{% endfor %}"
    "{% for m in messages %}{{ m.role }}: {{ m.content }}<|endoftext|>{% endfor %}"
)
EDITS = ["row", "new row", "threshold", "pattern", "mapping", "conditions", "file", "steps"]
RECIPES = {
    "curate": {"formats": ["jsonl", "parquet"]},
    "pretrain": {"formats": ["npy", "jsonl"], "test_fraction": 0.2},
    "sft": {"formats": ["npy", "jsonl"], "chat_template": "t.jinja", "train_on": "all"},
}


class Example:
    """A project of which one thing at a time is edited."""

    def __init__(self, folder, tokenizer):
        self.project, self.tokenizer = Project(folder, None), tokenizer
        self.rows, self.banned, self.pattern = documents(40, words=6) * 2, "12", "o+"
        self.pairs = {"kiln": "clay", "clay": "pot"}
        self.conditions = {"words": {"min": 3}, "characters": {"min": 20}}
        self.turn = 0

    def edit(self, kind, rng):
        if kind in ("row", "new row"):
            at = rng.randrange(len(self.rows))
            self.rows[at : at + (kind == "row")] = documents(1, rng.randrange(1, 99), 6)
        self.conditions["words"]["min"] += kind == "threshold"
        self.turn += kind == "steps"
        self.pattern += "|e" * (kind == "pattern")
        self.banned = rng.choice(["ä", "pot", "窑"]) if kind == "file" else self.banned
        for name in {"mapping": ["pairs"], "conditions": ["conditions"]}.get(kind, ()):
            setattr(self, name, dict(reversed(getattr(self, name).items())))

    def run(self, flow):
        folder = self.project.folder
        write_jsonl(folder / "a.jsonl", [chat(r, r) if flow == "sft" else r for r in self.rows])
        (folder / "t.jinja").write_text(TEMPLATE)
        (folder / "own.py").write_text(FUNCTIONS)
        (folder / "banned.txt").write_text(self.banned)
        steps = [
            {"use": {"function": "own.py:swap", "with": {"pairs": self.pairs}}},
            {"regex": self.pattern},
            {"use": "own.py:is_clean"},
            "dedup",
        ]
        steps = steps[self.turn % 4 :] + steps[: self.turn % 4]
        steps += [{"measure": ["words", "characters"]}, {"keep": self.conditions}]
        recipe = RECIPES[flow] | ({} if flow == "curate" else {"tokenizer": self.tokenizer})
        recipe |= {"template_variables": {"facts": self.pairs}} if flow == "sft" else {}
        summary = self.project.call(
            flow=flow, sources=["a.jsonl"], steps=steps, shard_bytes=2048, **recipe
        )
        return summary.records, {n: p.read_bytes() for n, p in files_under(folder / "out").items()}


@pytest.mark.parametrize("flow", RECIPES)
def test_after_any_edit_a_warm_run_equals_a_cold_one(tmp_path, tiny_tokenizer, flow):
    example, rng = Example(tmp_path, tiny_tokenizer), random.Random(flow)
    warm, cold = (example.project.folder / name for name in ("warm", "cold"))
    example.project.workspace = warm
    example.run(flow)
    for kind in rng.sample(EDITS, len(EDITS)):
        example.edit(kind, rng)
        results = []
        for example.project.workspace in (warm, cold):
            results.append(example.run(flow))
        shutil.rmtree(cold)
        assert results[0] == results[1], kind


def test_an_edited_step_reruns_itself_and_only_what_its_result_reaches(direct):
    def built(pattern="x", least=3, mark="<{KIND}>"):
        steps = ["normalize", {"regex": pattern}, "measure", {"keep": {"words": {"min": least}}}]
        steps += [{"redact": {"replacement": mark}}, "dedup"]
        stages = curate(direct, [*documents(50), "mail it to a@b.fi"], steps).stages
        watched = ("normalize", "regex", "measure", "keep", "redact", "digest")
        return [name for name in watched if stages[name].built]

    assert len(built()) == 6
    assert built(least=9) == ["keep"]
    assert built(mark="-") == ["redact", "digest"]
    assert built(pattern="xx") == ["regex"]


def test_the_order_of_a_template_variables_keys_is_an_input(direct, tiny_tokenizer):
    (direct.folder / "t.jinja").write_text(TEMPLATE)
    recipe = {"flow": "sft", "tokenizer": tiny_tokenizer, "chat_template": "t.jinja"}
    outputs = []
    for facts in ({"a": "x", "b": "y"}, {"b": "y", "a": "x"}):
        given = {"template_variables": {"facts": facts}, "formats": ["npy"], "train_on": "all"}
        curate(direct, [chat("q", "a")], [], **recipe, **given)
        outputs.append({k: v for k, v in data_files(direct.out).items() if k.startswith("train/")})
    assert outputs[0] != outputs[1]


def upgraded(library):
    real = keys._version_of
    return patch.object(keys, "_version_of", lambda name: "99" if name == library else real(name))


@pytest.mark.parametrize(
    ("library", "step", "stage"),
    [
        ("py3langid", "language", "language"),
        ("jinja2", {"template": "{{ text }}"}, "template"),
        ("regex", "redact", "redact"),
        ("scikit-learn", {"quality": {"good": "a.jsonl", "bad": "a.jsonl"}}, "train_classifier"),
    ],
)
def test_an_upgraded_library_rebuilds_what_it_shapes(direct, library, step, stage):
    curate(direct, documents(9), ["normalize", step])
    with upgraded(library):
        stages = curate(direct, documents(9), ["normalize", step]).stages
    assert (stages["normalize"].built, stages[stage].built) == (0, 1)


@pytest.mark.parametrize("other", [upgraded("py3langid"), patch.object(Language, "version", 99)])
def test_a_worker_with_other_code_refuses_the_job(tmp_path, workspace, other):
    view = View(Shard.of_file(hash_file(write_jsonl(tmp_path / "a.jsonl", ["a"]))))
    sent = pickle.dumps([write_layer(view, own, None, None) for own in (Language(), Normalize())])
    with other:
        affected, unaffected = pickle.loads(sent)
        unaffected.check_key()
        with pytest.raises(RecipeError, match="other code or libraries"):
            workspace.build(affected)
