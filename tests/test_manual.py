"""The manual says what the code does.

A guide is run from its own text. A block that begins with `# NAME.EXT` is saved under that name,
any other Python block is executed, and each `$` line of a console block is run. What a block shows
under a command must be what it prints, where `...` stands for anything.
"""

import re
import runpy
import shlex
import shutil
import subprocess
import textwrap
from contextlib import ExitStack, nullcontext, redirect_stderr, redirect_stdout
from io import StringIO
from unittest.mock import MagicMock, patch

import pytest

from tests.service_kit import BIN, background, free_port
from tests.support import ROOT, without_server
from tokenkiln.base.recipe_files import read_recipe
from tokenkiln.cli.app import main

DOCS = ROOT / "docs"
BLOCK = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```$")
SHOWN_FOLDER = "/home/you/kiln"


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Does what a page says, in a folder with the example data. The command needs no server."""
    for name in ("data", "examples/data"):
        shutil.copytree(ROOT / "examples" / "data", tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOKENKILN_HOME", str(tmp_path / "home"))
    port = str(free_port())

    def run(line):
        program, *arguments = shlex.split(line.replace("8786", port).removesuffix(" &"))
        if program == "tokenkiln":
            return run_command(arguments)
        if line.endswith(" &"):
            log = tmp_path / f"{arguments[0]}.log"
            stack.enter_context(background(log, BIN / program, *arguments))
            return ""
        return subprocess.check_output(line, shell=True, text=True)

    def follow(page):
        for language, indented in BLOCK.findall(page.read_text("utf-8")):
            block = textwrap.dedent(indented)
            if named := re.match(r"# (\w+\.\w+)\n", block):
                (tmp_path / named[1]).write_text(block, "utf-8")
            elif language == "python":
                exec(block, {})
            elif language == "console":
                for line, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block):
                    printed = run(line).replace(str(tmp_path), SHOWN_FOLDER)
                    print(f"$ {line}\n{printed}")
                    assert is_shown(printed, shown), f"{page.name}: {line}"

    with ExitStack() as stack:
        stack.enter_context(without_server())
        for name, stand_in in {
            "service.deployments.serve_all": MagicMock(),  # test_service.py runs the real one
            "cli.commands.run.gc": MagicMock(),
            "cli.early_server.early_server": nullcontext,
            "tasks.engine.connection.connected": lambda **_: nullcontext(),
            "tasks.engine.workers.WorkerPool.start": MagicMock(),
        }.items():
            stack.enter_context(patch(f"tokenkiln.{name}", stand_in))
        yield follow


def run_command(arguments):
    printed = StringIO()
    with (
        patch("sys.argv", ["tokenkiln", *arguments]),
        redirect_stdout(printed),
        redirect_stderr(printed),
        pytest.raises(SystemExit) as leaving,
    ):
        main()
    assert bool(leaving.value.code) == ("error: " in printed.getvalue()), printed.getvalue()
    return printed.getvalue()


def is_shown(printed, shown):
    if ("error: " in printed) != ("error: " in shown):
        return False
    pattern = re.escape(shown).replace(re.escape("...\n"), ".*").replace(re.escape("..."), ".*")
    return not shown or re.fullmatch(pattern, re.sub(r"(?m) +$", "", printed), re.DOTALL)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(DOCS.glob("guides/*.md"))], ids=lambda page: page.stem
)
def test_a_page_prints_what_it_shows(follow, page, tmp_path):
    follow(page)
    assert any((tmp_path / "out").iterdir())


def test_the_cleaning_example_drops_a_row_for_each_reason(direct):
    for name in ("curate.yaml", "my_steps.py"):
        shutil.copy(ROOT / "examples" / name, direct.folder)
    shutil.copytree(ROOT / "examples" / "data", direct.folder / "data")
    summary = direct.call(**read_recipe(direct.folder / "curate.yaml"))
    reasons = ("words", "language", "is_no_advert", "duplicate")
    assert summary.records.dropped == dict.fromkeys(reasons, 1)


def test_the_generated_pages_are_current():
    for path, text in runpy.run_path(str(DOCS / "make_reference.py"))["pages"]().items():
        assert path.read_text("utf-8") == text, "run python docs/make_reference.py"


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *DOCS.rglob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {path}#{anchor}")
    assert not broken, "\n".join(broken)


def test_the_readme_lists_every_page():
    readme = prose(ROOT / "README.md")
    assert not [page for page in DOCS.rglob("*.md") if f"({page.relative_to(ROOT)})" not in readme]
