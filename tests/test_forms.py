"""The run form's schema, and what becomes of the values that it sends."""

import shutil

import pytest
import yaml
from prefect.utilities.callables import parameter_schema

from tests.support import ROOT
from tokenkiln import RecipeError
from tokenkiln.blocks import WorkspaceBlock
from tokenkiln.cli.starter import starter_recipe
from tokenkiln.flows import PretrainRecipe, sft
from tokenkiln.recipes.catalog import FLOWS, find_flow
from tokenkiln.recipes.forms import laid_over


def fields_in(schema):
    for inner in [*schema.get("anyOf", ()), *filter(None, [schema.get("items")])]:
        yield from fields_in(inner)
    for name, field in schema.get("properties", {}).items():
        yield name, field
        yield from fields_in(field)


@pytest.mark.parametrize("name", FLOWS)
def test_the_form_has_every_key_in_words_and_shows_few(name):
    flow, model = find_flow(name)
    form = parameter_schema(flow).properties["recipe"]  # as `prefect deploy` makes it
    fields = [(key, field) for key, field in fields_in(form) if not key.startswith("more_")]
    assert model.model_fields.keys() <= dict(fields).keys()
    for key, field in fields:
        assert field.get("title"), key
        assert "default" not in field and {"type": "null"} not in field.get("anyOf", ()), key
    shown = sorted(form["properties"], key=lambda key: form["properties"][key]["position"])
    assert shown[: len(form["required"])] == form["required"] and len(shown) <= 9


def test_a_typed_newline_goes_but_not_one_that_may_be_meant():
    recipe = {
        "sources": ["/my data\n", {"path": "/b\n", "more_settings": {"split": "test\n"}}],
        "tokenizer": {"path": "org/name\n"},
        "output": "/out\r\n",
        "more_settings": {"system": "Hello.\n"},
        "more_cleaning": {"replace": {"path": "b\n"}},
    }
    checked = sft.validate_parameters({"recipe": recipe, "run": {"workspace": "/w\n"}})
    recipe = checked["recipe"]
    assert [(each.path, each.split) for each in recipe.sources] == [
        ("/my data", None),
        ("/b", "test"),
    ]
    assert (recipe.tokenizer.path, recipe.output, checked["run"].workspace) == (
        "org/name",
        "/out",
        "/w",
    )
    assert (recipe.system, recipe.replace) == ("Hello.\n", {"path": "b\n"})


def test_only_what_was_entered_replaces_the_deployments_values():
    saved = {"tokenizer": "gpt2", "seed": 1, "eos": True, "replace": {"a": "b"}, "limit": 5}
    entered = {"tokenizer": {"path": None, "check": "all"}, "eos": False, "replace": {"c": "d"}}
    nulls = {"seed": None, "filters": {"languages": None}, "sources": None}
    assert laid_over(PretrainRecipe, saved, entered | nulls) == saved | entered | {
        "tokenizer": {"path": "gpt2", "check": "all"}
    }


@pytest.mark.parametrize("name", ["sft", "preference", "prompts", "curriculum"])
def test_the_defaults_of_a_chat_flow_work_together(direct, name):
    shutil.copytree(ROOT / "examples" / "data", direct.folder / "data")
    summary = direct.call(**yaml.safe_load(starter_recipe(name, find_flow(name)[1])))
    assert summary.records.kept and summary.output.endswith(f"out/{name}")


@pytest.mark.parametrize("steps", [[], [None], [{}], [""]])
def test_a_list_that_looks_untouched_has_the_deployments_value(steps):
    saved = {"steps": ["redact"]}
    assert laid_over(PretrainRecipe, saved, {"steps": steps}) == saved


def test_a_step_may_be_typed_as_yaml_and_an_error_names_it():
    recipe = {"sources": ["/a"], "tokenizer": "org/name", "output": "/out"}
    checked = sft.validate_parameters({"recipe": recipe | {"steps": ["keep: {stars: {min: 2}}\n"]}})
    assert checked["recipe"].steps[0].conditions == {"stars": {"min": "2"}}
    with pytest.raises(RecipeError, match=r"steps\.0: keep: give a condition"):
        sft.validate_parameters({"recipe": recipe | {"steps": ["keep"]}})


def test_a_blocks_location_is_one_text_box_and_is_stripped():
    assert WorkspaceBlock.model_json_schema()["properties"]["path"]["type"] == "string"
    assert (WorkspaceBlock(path="/w\n").path, WorkspaceBlock(path=None).path) == ("/w", "")
