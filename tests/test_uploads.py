"""A user's function on a worker that shares only a bucket: a real process, with no Dask."""

import os
import pickle
import uuid
from contextlib import chdir
from functools import partial
from pathlib import Path

import pytest

from tests.s3_server import seaweed
from tests.support import documents
from tokenkiln.base.errors import DataError
from tokenkiln.flows import RunOptions
from tokenkiln.store.addresses import workspace_at
from tokenkiln.store.bucket import Bucket
from tokenkiln.store.uploads import Uploads
from tokenkiln.tasks.engine import cluster, cluster_node
from tokenkiln.tasks.engine.workers import WorkerPool

HEAD = "import importlib, os, sqlite3\nfrom pathlib import Path\nimport pyarrow as pa\n"
HEAD += "from tokenkiln.steps import annotate\nHERE = Path(__file__).parent\n"
SECRET = b"a key for the flow's machine alone"


class OneWorker(cluster.Cluster):
    """The project's folder is gone for as long as its process works."""

    size = 1

    def __init__(self, workspace, process, project):
        self._uploads, self._told, self._pool = Uploads(workspace), set(), self.Here()
        self.process, self.project = process, project

    class Here:
        calls = 0

        def call(self, function, *arguments):
            self.calls += 1
            return function(*arguments)

    def _send(self, payload, on_gpu):
        away = self.project.rename(self.project.with_name("away"))
        try:
            with chdir("/"):
                return pickle.loads(self.process.call(cluster_node._unpack_and_call, "/", payload))
        finally:
            away.rename(self.project)

    def close(self):
        pass


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    process = WorkerPool(1)
    with seaweed(tmp_path_factory.mktemp("s3")) as url, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", url)
        with patch.context() as own:
            own.setenv("TOKENKILN_HOME", str(tmp_path_factory.mktemp("worker")))
            process.start()
        yield process
    process.close()


@pytest.fixture
def run(direct, worker, tmp_path, monkeypatch):
    """What an expression gives in a function, and whether the worker did the work."""
    (project := tmp_path / "project" / "lists").mkdir(parents=True)
    (project / "a.txt").write_text("clay")
    (project := project.parent).joinpath(".env").write_bytes(SECRET)
    (project / "helper.py").write_text("WORD = 'clay'")
    monkeypatch.chdir(project)
    monkeypatch.setenv("HOME", str(project))
    monkeypatch.setattr("tokenkiln.flows.RunOptions", partial(RunOptions, cluster="tcp://unused"))
    direct.workspace = f"s3://kiln/{uuid.uuid4().hex}"

    def run(expression, mark="annotate"):
        code = f"{HEAD}@{mark}\ndef f(row, path):\n    return {{'found': {expression}}}\n"
        (project / "steps.py").write_text(code.replace("PROJECT", str(project)))
        far = OneWorker(workspace_at(direct.workspace), worker, project)
        token = cluster._shared.set(far)
        try:
            step = {"function": f"{project}/steps.py:f", "with": {"path": str(project / "lists")}}
            return direct.curate(documents(2), {"use": step})[0]["found"], not far._pool.calls
        finally:
            cluster._shared.reset(token)

    return run


@pytest.mark.parametrize(
    "expression",
    [
        "(HERE / 'lists' / ('%s.txt' % 'a')).read_text()",
        "open(os.path.join(path, '%s.txt' % 'a')).read()",
        "Path('~/lists/%s.txt' % 'a').expanduser().read_text()",
        "''.join(file.read_text() for file in Path('lists').glob('*.txt'))",
        "pa.OSFile('lists/a.txt').read().decode()",
    ],
)
def test_a_file_travels_however_it_is_named_and_again_when_it_changes(run, expression):
    assert run(expression) == ("clay", True)
    Path("lists/a.txt").write_text("kiln")
    assert run(expression) == ("kiln", True)


def test_a_module_travels_though_its_name_is_computed(run):
    assert run("importlib.import_module('HELPER'.lower()).WORD") == ("clay", True)


def test_a_file_that_appears_is_noticed(run):
    assert run("os.path.exists('%s.txt' % 'b')") == (False, True)
    Path("b.txt").touch()
    assert run("os.path.exists('%s.txt' % 'b')") == (True, True)


def test_what_c_code_opens_by_an_absolute_path_is_read_on_the_flows_machine(run):
    assert run("pa.OSFile('PROJECT/lists/a.txt').read().decode()") == ("clay", False)


def test_a_hidden_file_stays_out_of_the_bucket_unless_files_names_it(run, direct):
    expression = "len(os.listdir()) and len(open('.env').read())"
    assert run(expression) == (len(SECRET), False)
    bucket = Bucket(direct.workspace)
    assert SECRET not in [bucket.read(f"cache/upload/{n}") for n in bucket.list("cache/upload")]
    assert run(expression, "annotate(files=['.env'])") == (len(SECRET), True)


def test_a_worker_with_another_value_of_a_variable_does_not_answer(run, monkeypatch):
    monkeypatch.setitem(os.environ, "GLAZE", "blue")
    assert run("os.environ.get('GLAZE', 'none')") == ("blue", False)


def test_a_functions_error_names_its_own_file_and_not_the_copy(run):
    with pytest.raises(DataError, match=f"function {Path.cwd()}/steps.py:f raised ZeroDivision"):
        run("1 / 0")
