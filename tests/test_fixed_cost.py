"""What keeps a run's fixed cost low must not change what the run does."""

import os
import subprocess
import sys

import psutil

from tests.support import ROOT
from tokenkiln.tasks.engine.workers import worker_pool


def test_the_reports_template_is_compiled_once_in_a_home(tmp_path):
    script = "from tokenkiln.report import page; page.environment().get_template('page.html')"
    without_compiler = f"import jinja2; del jinja2.Environment.compile; {script}"
    (tmp_path / "file").touch()
    for home, code in (("home", script), ("home", without_compiler), ("file/unwritable", script)):
        environment = os.environ | {"TOKENKILN_HOME": str(tmp_path / home)}
        subprocess.run([sys.executable, "-c", code], env=environment, check=True)


def test_the_commands_workers_are_shared_unless_a_recipe_wants_another_number():
    with worker_pool(3) as outer:
        for size, is_shared in ((None, True), (3, True), (1, False)):
            with worker_pool(size) as inner:
                assert (inner is outer, inner.size) == (is_shared, size or 3)


def test_a_renewed_pool_ends_its_processes_and_goes_on_in_new_ones():
    with worker_pool(1) as pool:
        first = pool.call(os.getpid)
        assert pool.call(os.getpid) == first
        pool.renew()
        second = pool.call(os.getpid)
        assert pool.call(os.getpid) == second != first
        assert not psutil.pid_exists(first)


def test_no_stage_is_defined_where_a_worker_would_have_to_import_prefect():
    files = [file for folder in ("tasks", "flows") for file in (ROOT / folder).rglob("*.py")]
    assert files
    assert [file.name for file in files if "@stage(" in file.read_text()] == []
