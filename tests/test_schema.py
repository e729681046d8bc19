"""The recipes' JSON Schema, and what is said of a key that doesn't belong."""

import json
import re

import jsonschema
import pytest
import yaml

from tests.support import ROOT
from tests.test_pins import RECIPES
from tokenkiln import RecipeError
from tokenkiln.cli.app import build_app
from tokenkiln.cli.starter import starter_recipe
from tokenkiln.recipes.catalog import FLOWS, checked_recipe, find_flow
from tokenkiln.recipes.schema import recipe_schema

CURATE = {"flow": "curate", "sources": ["a.jsonl"], "output": "out"}


@pytest.fixture(scope="module")
def validator():
    jsonschema.Draft202012Validator.check_schema(schema := recipe_schema())
    return jsonschema.Draft202012Validator(schema)


def test_the_command_prints_the_schema_that_init_points_to(validator, capsys):
    build_app()(["schema"], standalone_mode=False)
    assert json.loads(capsys.readouterr().out) == validator.schema
    for flow in FLOWS:
        starter = starter_recipe(flow, find_flow(flow)[1])
        assert starter.startswith("# yaml-language-server: $schema=recipe.schema.json\n")
        validator.validate(yaml.safe_load(starter))


def test_the_schema_takes_the_manuals_recipes_and_the_pinned_ones(validator):
    pages = (page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")))
    blocks = [block for page in pages for block in re.findall(r"(?s)```yaml\n(.*?)```", page)]
    for recipe in (yaml.safe_load(block) for block in blocks if re.search("(?m)^flow:", block)):
        errors = [e for e in validator.iter_errors(recipe) if e.validator != "required"]
        assert not errors, recipe
    for name, recipe in RECIPES.items():
        if name == "step-generate":  # its endpoint is added as it runs
            continue
        output = {} if "recipes" in recipe else {"output": "out"}
        validator.validate({"flow": "pretrain"} | output | recipe)


@pytest.mark.parametrize(
    "mistake",
    [
        {"flow": "curat"},
        {"tokenizer": "gpt2"},
        {"sources": [{"path": "a", "feild": "text"}]},
        {"steps": ["dedupe"]},
        {"steps": [{"dedup": {"metod": "near"}}]},
        {"sources": [{"path": "a", "steps": ["dedupe"]}]},
        {"card": {"licence": "mit"}},
        {"run": {"workers": 0}},
    ],
)
def test_the_schema_refuses_a_mistake(validator, mistake):
    assert validator.is_valid(CURATE) and not validator.is_valid(CURATE | mistake)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        ({"workers": 2}, "It belongs under `run`."),
        ({"cron": "0 3 * * *"}, "It belongs under `schedule`."),
        ({"shedule": "@daily"}, "Did you mean 'schedule'?"),
        ({"license": "mit"}, "It belongs under `card`."),
        ({"field": "body"}, "It belongs under `sources`."),
        ({"redact": True}, "It is a step, and belongs in the list `steps`."),
        ({"packing": True}, "This flow doesn't take it. These do: sft, curriculum."),
        ({"format": "jsonl"}, "It belongs under `sources`. Did you mean 'formats'?"),
        ({"card": {"licence": "mit"}}, "Did you mean 'license'?"),
    ],
)
def test_an_unknown_key_is_told_where_it_belongs(mistake, advice):
    with pytest.raises(RecipeError, match=re.escape(advice) + "$"):
        checked_recipe(None, CURATE | mistake)
