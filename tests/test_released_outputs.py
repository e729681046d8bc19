"""Data sets and recipes of every released format still open and run."""

import shutil

import pytest
import yaml

import tokenkiln
from tests import toy_translators as toys
from tests.support import FIXTURES, read_jsonl
from tokenkiln.base.recipe_files import read_recipe
from tokenkiln.cli.inspection import print_dataset
from tokenkiln.cli.recipe_options import load_flow
from tokenkiln.comparison.match import compare_outputs
from tokenkiln.output.manifest import FORMAT_VERSION
from tokenkiln.output.verify import find_damage
from tokenkiln.store.files import files_under

KINDS = [path.stem for path in sorted((FIXTURES / "format-1").glob("*.yaml"))]
RELEASES = [FIXTURES / f"format-{version}" for version in range(1, FORMAT_VERSION + 1)]


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_stored_text_opens_whole(release):
    from datasets import load_from_disk
    from tokenizers import Tokenizer

    folder = release / "pretrain"
    decoder = Tokenizer.from_file(str(folder / "tokenizer/tokenizer.json"))
    dataset = tokenkiln.open(folder)
    assert list(dataset) == ["train", "test"]
    for name, split in dataset.items():
        texts = [row["text"] for row in read_jsonl(folder / name / "data-00000.jsonl")]
        assert texts and [decoder.decode(record.tolist()) for record in split] == texts
        blocks = load_from_disk(folder / "hf")[name]["input_ids"]
        assert list(blocks) == [block.tolist() for block in split.blocks(32)]


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_stored_chats_open_whole(release):
    sft, pairs, prompts = (
        tokenkiln.open(release / kind)["train"] for kind in ("sft", "preference", "prompts")
    )
    for split in (sft, pairs.part("chosen"), pairs.part("rejected")):
        assert len(split) and all(
            0 < split.mask(i).sum() < len(split[i]) for i in range(len(split))
        )
    assert len(prompts.part("answer")) == len(prompts) > 0


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
@pytest.mark.parametrize("kind", KINDS)
def test_stored_outputs_verify_and_stored_recipes_load(release, kind):
    assert find_damage(release / kind) == []
    path = release / f"{kind}.yaml"
    assert load_flow(path, read_recipe(path))[0].name == kind


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_recipe_refreshes_its_output_in_place(direct, tmp_path_factory, release, kind):
    output = shutil.copytree(release / kind, direct.folder / kind)
    shutil.copytree(release / "data", direct.folder / "data")
    if kind == "translate":
        shutil.copytree(toys.shared_nllb(tmp_path_factory), direct.folder / "toy-nllb")
    stored = tokenkiln.open(release / kind)
    print_dataset(output, 1)
    summary = direct.call(**yaml.safe_load((release / f"{kind}.yaml").read_text()))
    assert (summary.splits, find_damage(output)) == (stored.manifest["splits"], [])
    assert not (direct.folder / f".{kind}.edited").exists()
    assert not any(b"/srv/example" in path.read_bytes() for path in files_under(output).values())
    if kind not in ("train-tokenizer", "translate"):
        found = compare_outputs(stored, tokenkiln.open(output), None, 1)
        assert (found.came, found.went, found.changed) == (0, 0, 0)


SECOND = FIXTURES / "release-0.2.0"


@pytest.mark.parametrize("kind", ["curate", "unpaired"])
def test_the_second_releases_outputs_open_and_refresh_in_place(direct, kind):
    shutil.copytree(SECOND, direct.folder, dirs_exist_ok=True)
    stored = tokenkiln.open(SECOND / kind)
    assert find_damage(SECOND / kind) == [] and stored.manifest["splits"]["train"]["records"]
    summary = direct.call(**yaml.safe_load((SECOND / f"{kind}.yaml").read_text()))
    found = compare_outputs(stored, tokenkiln.open(direct.folder / kind), None, 1)
    assert summary.splits == stored.manifest["splits"]
    assert (found.came, found.went, found.changed) == (0, 0, 0)
