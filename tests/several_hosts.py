"""`make cluster-test`: a Dask scheduler, SeaweedFS and three workers, each on a host of its own.

The hosts share the installed packages, and nothing else. CI doesn't run this.
"""

import json
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.hosts import DELAY_SECONDS, Network, is_in_namespaces, run_in_namespaces
from tests.service_kit import BIN
from tests.support import Project, command, documents, wait_for, write_jsonl
from tokenkiln.store.files import files_under

pytestmark = [
    pytest.mark.skipif(not is_in_namespaces(), reason="run it with `make cluster-test`"),
    pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS's `weed` is not on PATH"),
]
AT_WORK = "the function is at work"
STEPS = f"""
import functools, os, time
from pathlib import Path
from helpers.words import marked
from tokenkiln.steps import rewrite

MARK = (Path(__file__).parent / "mark.txt").read_text()

@functools.cache
def listed(kind):
    return set(Path("lists", kind + ".txt").read_text().split())

@rewrite
def mark(row, more, pause=0.0):
    print("{AT_WORK}", flush=True)
    time.sleep(pause)
    with open(more) as file:
        return marked(row["text"], listed("clay") | set(file.read().split()), MARK)
"""
HELPER = """
def marked(text, words, mark):
    return " ".join(mark + word if word in words else word for word in text.split(" "))
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, tiny_tokenizer):
    import boto3

    folder = tmp_path_factory.mktemp("hosts")
    (private := folder / "flow").mkdir()
    network = Network(folder, [private, tiny_tokenizer, os.environ["TOKENKILN_HOME"]])
    with network.stack, pytest.MonkeyPatch.context() as patch:
        store, scheduler = network.host("store"), network.host("scheduler")
        workers = [network.host(f"worker{number}") for number in (1, 2, 3)]
        patch.setenv("AWS_ENDPOINT_URL", f"http://{store.address}:8333")
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("DASK_DISTRIBUTED__ADMIN__TICK__LIMIT", "1h")

        binding = [f"-{flag}={store.address}" for flag in ("ip", "ip.bind", "s3.ip.bind")]
        volumes = ["-master.volumeSizeLimitMB=256", "-volume.max=100", "-volume.preStopSeconds=0"]
        store.start(
            "weed", "server", "-dir=.", "-s3", "-master.telemetry=false", *binding, *volumes
        )
        address = f"tcp://{scheduler.address}:8786"
        for host in (scheduler, *workers):
            role = (
                ["worker", address, "--nthreads=1", "--no-nanny"]
                if host in workers
                else ["scheduler"]
            )
            web = ["--no-dashboard", f"--dashboard-address={host.address}:0"]
            host.start(BIN / "dask", *role, f"--host={host.address}", *web)

        def has_bucket():
            with suppress(Exception):
                with suppress(s3.exceptions.BucketAlreadyOwnedByYou):
                    s3.create_bucket(Bucket="kiln")
                return s3.put_object(Bucket="kiln", Key="ready", Body=b"yes")

        s3 = boto3.client("s3")
        wait_for(has_bucket, 300)
        wait_for(lambda: scheduler.log.read_text().count("Register worker") == 3, 300)
        yield SimpleNamespace(**locals())
        for host in (store, scheduler, *workers):
            host.process.kill()


@pytest.fixture
def project(cluster, server, request, monkeypatch):
    """Its folder is the working one, and no other host sees it."""
    project = Project(cluster.private / request.node.name[5:25], server)
    project.workspace = f"s3://kiln/{project.folder.name}"
    files = {"steps.py": STEPS, "helpers/words.py": HELPER, "mark.txt": "*", "more.txt": "pot"}
    files |= {"lists/clay.txt": "clay glaze", "domains.txt": "3.example", "stars.txt": "1\n2\n3"}
    for name, text in files.items():
        (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (project.folder / name).write_text(text)
    texts = documents(200)
    texts += texts[:10] + [f"{number} {texts[number]} {texts[-number]}" for number in range(30)]
    rows = [
        {"text": text, "stars": at % 4, "url": f"https://{at % 9}.example/", "id": at}
        for at, text in enumerate(texts)
    ]
    write_jsonl(project.folder / "a.jsonl", rows)
    monkeypatch.chdir(project.folder)
    return project


def marking(project, **arguments):
    arguments["more"] = str(project.folder / "more.txt")
    return {"use": {"function": "steps.py:mark", "with": arguments}}


def start(cluster, project, **recipe):
    recipe = {"sources": ["a.jsonl"], "shard_bytes": 8192} | recipe
    return project.start(project.recipe(**recipe), "--cluster", cluster.address)


def assert_local_bytes(project, run):
    """And that the workers did all the work."""
    stderr = run.communicate()[1]
    assert run.returncode == 0, stderr
    assert "run on this machine" not in stderr
    assert AT_WORK not in stderr
    local = ["--workspace", "local-workspace", "--set", "output=local"]
    done = command("run", "recipe.yaml", *local)
    assert done.returncode == 0, done.stderr
    assert content(project.out) == content(project.folder / "local")


def content(output):
    files = {name: path.read_bytes() for name, path in files_under(output).items() if "/" in name}
    assert files
    return files, json.loads((output / "manifest.json").read_text())["records"]


def test_the_hosts_share_nothing_and_are_far_apart(cluster, project):
    first, second, _ = cluster.workers
    for path in (project.folder, second.home / "dask-scratch-space"):
        assert first.run("test", "-e", path).returncode == 1
    assert second.run("test", "-e", second.home / "dask-scratch-space").returncode == 0
    routes = first.run("ip", "route", capture_output=True, text=True).stdout
    assert [line.split()[0] for line in routes.splitlines()] == ["10.77.0.0/24"]
    connecting = f"socket.create_connection(('{cluster.store.address}', 8333))"
    timed = f"import socket, timeit; print(timeit.timeit(lambda: {connecting}, number=1))"
    assert float(first.python(timed)) >= 2 * DELAY_SECONDS


def test_steps_over_the_corpus_give_the_local_bytes_and_follow_a_changed_file(cluster, project):
    steps = [
        {"url_filter": {"domain_files": ["domains.txt"]}},
        {"keep": {"stars": {"file": "stars.txt"}}},
        marking(project),
        "dedup",
        {"dedup": "near"},
        {"dedup": {"method": "substrings", "min_words": 20}},
        {"top": {"fraction": 0.8, "of": "id", "per": "stars"}},
    ]
    recipe = {"flow": "curate", "steps": steps, "formats": ["jsonl", "parquet"]}
    recipe["shard_bytes"] = 20_000
    assert_local_bytes(project, start(cluster, project, **recipe))
    before = content(project.out)
    question = "select reason, file, line from dropped order by all"
    on_cluster = command("query", "out", question, "--workspace", project.workspace)
    local = command("query", "local", question, "--workspace", "local-workspace")
    assert on_cluster.stdout == local.stdout, on_cluster.stderr
    assert "not_top" in local.stdout

    Path("lists/clay.txt").write_text("kiln")
    assert_local_bytes(project, start(cluster, project, **recipe))
    assert content(project.out) != before


def test_a_local_model_and_a_chat_template_reach_the_workers(cluster, project, tiny_tokenizer):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "num_labels": 1}
    torch.manual_seed(0)
    config = transformers.BertConfig(intermediate_size=16, vocab_size=400, **sizes)
    transformers.BertForSequenceClassification(config).save_pretrained("model")
    file = str(tiny_tokenizer / "tokenizer.json")
    transformers.PreTrainedTokenizerFast(tokenizer_file=file).save_pretrained("model")
    Path("chat.jinja").write_text(
        "{% for m in messages %}{{ m.role }}: {{ m.content }}<|endoftext|>{% endfor %}"
        "{% if add_generation_prompt %}assistant:{% endif %}"
    )
    texts = documents(40, words=6)
    write_jsonl(Path("a.jsonl"), [{"prompt": text, "completion": text[::-1]} for text in texts])
    steps = [
        {"score": {"model": "./model", "devices": ["cpu"]}},
        {"top": {"rows": 9, "of": "score"}},
    ]
    recipe = {"flow": "sft", "tokenizer": tiny_tokenizer, "chat_template": "chat.jinja"}
    assert_local_bytes(project, start(cluster, project, steps=steps, **recipe))


def test_a_killed_worker_and_a_cut_link_change_no_byte(cluster, project, tiny_tokenizer):
    killed, cut, _ = cluster.workers
    before = {host: host.log.read_text().count(AT_WORK) for host in cluster.workers}

    def await_work(host):
        """Until it is some rows into a task. Earlier ones stop to ask for a file."""
        wait_for(lambda: host.log.read_text().count(AT_WORK) > before[host] + 5 or run.poll(), 300)
        assert run.poll() is None, run.communicate()[1]

    steps = [marking(project, pause=0.15), {"dedup": "near"}]
    recipe = {"tokenizer": tiny_tokenizer, "test_fraction": 0.2, "formats": ["npy", "jsonl"]}
    run = start(cluster, project, steps=steps, **recipe)
    await_work(cut)
    with cut.cut_off():
        await_work(killed)
        killed.process.kill()
        gone = [f"Remove worker addr: tcp://{host.address}" for host in (killed, cut)]
        wait_for(lambda: all(line in cluster.scheduler.log.read_text() for line in gone), 400)
        assert run.poll() is None
    assert_local_bytes(project, run)


if __name__ == "__main__":
    sys.exit(run_in_namespaces(sys.executable, "-m", "pytest", "-rs", __file__, *sys.argv[1:]))
