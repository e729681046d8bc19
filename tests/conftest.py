"""Fixtures for every test: an isolated home, one shared Prefect server, and small real parts."""

import gc
import os
import shutil
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from tests.startup import sitecustomize  # noqa: F401
from tests.support import ROOT, Project, shared_folder, train_tokenizer
from tokenkiln.server.local import stop_server, use_server
from tokenkiln.store.workspace import Workspace
from tokenkiln.tokenizers.spec import TokenizerSpec
from tokenkiln.tokenizers.stage import open_tokenizer

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Runs before Prefect is imported. xdist's workers inherit the home, and so its server."""
    # A shell's background job ignores Ctrl-C, and so would the runs that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(config, "workerinput"):
        return
    # Name a home to keep its server between test runs, which saves starting one each time.
    if not (home := os.environ.get("TOKENKILN_TEST_HOME")):
        home = config.tokenkiln_home = tempfile.mkdtemp(prefix="tokenkiln-tests-")
    for name in [name for name in os.environ if name.startswith(("PREFECT_", "AWS_"))]:
        del os.environ[name]
    paths = filter(None, [str(ROOT / "tests" / "startup"), os.environ.get("PYTHONPATH")])
    os.environ.update(
        PYTHONPATH=os.pathsep.join(paths),
        # Tests share the cores, so a thread that spins while it waits takes another test's time.
        OMP_WAIT_POLICY="passive",
        OPENBLAS_NUM_THREADS="1",
        MKL_NUM_THREADS="1",
        TOKENKILN_HOME=home,
        PREFECT_HOME=os.path.join(home, "prefect"),
        DO_NOT_TRACK="1",
        HF_HUB_DISABLE_TELEMETRY="1",
        GLOO_SOCKET_IFNAME="lo",
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        NO_GCE_CHECK="true",
    )


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no core stands idle at the end."""
    longest = ("service", "work_pool", "bucket_workspace", "pipeline", "server", "resume")
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in longest)


def pytest_collection_finish():
    gc.freeze()  # what the test modules have imported lives for good


def pytest_unconfigure(config):
    if hasattr(config, "tokenkiln_home"):
        stop_server()
        shutil.rmtree(config.tokenkiln_home, ignore_errors=True)


@pytest.fixture(scope="session")
def server():
    with use_server() as running:
        yield running


@pytest.fixture(scope="session")
def tiny_tokenizer(tmp_path_factory):
    """A folder with a byte-level BPE of 400 entries, whose id 0 is <|endoftext|>."""
    return train_tokenizer(tmp_path_factory.mktemp("tokenizer"))


@pytest.fixture(scope="session")
def load(tmp_path_factory):
    """Opens a tokenizer. A large one takes seconds to prepare, so all tests share a workspace."""
    workspace = Workspace(shared_folder(tmp_path_factory) / "tokenizers")
    return lambda path, **more: open_tokenizer(TokenizerSpec(path=path, **more), workspace)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "workspace")


@pytest.fixture
def project(tmp_path, server):
    """A folder in which to run recipes, through the installed command or in this process."""
    return Project(tmp_path, server)


@pytest.fixture
def direct(tmp_path):
    """The same, but `call` runs a flow's body with no Prefect server and no worker process."""
    return Project(tmp_path, server=None)
