"""`query` and `why` on ten times the corpus, each a whole process, beside DuckDB's own search.
Then the pages of `explore`, each the first time that it is asked for, and again.

To try it on fewer documents, set TOKENKILN_BENCH_DOCUMENTS.
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import httpx
import orjson
import psutil

from benchmarks.bench_dedup import texts, write
from benchmarks.harness import (
    GPT2,
    TOKENKILN,
    Measurement,
    environment,
    fresh,
    measure,
    print_table,
    run_recipe,
    start_server,
)
from tokenkiln.explore.listing import PAGE_ROWS

_COPIES, _TRIES = 10, 3
_SEARCH = "select count(*) as hits from {} where text like '%configuration file%'"


def main() -> None:
    folder, documents = fresh("ask"), list(texts())
    for copy in range(_COPIES):
        write(folder / f"{copy}.jsonl", (f"{copy} {text}" for text in documents))
    megabytes = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
    recipe = {
        "flow": "pretrain",
        "sources": [f"{copy}.jsonl" for copy in range(_COPIES)],
        "steps": [{"measure": ["words"]}, {"keep": {"words": {"min": 50}}}, "dedup"],
        "tokenizer": GPT2,
        "formats": ["npy", "jsonl"],
    }
    start_server()
    records = orjson.loads(run_recipe(folder, recipe).stdout)["records"]

    def ask(command: str, question: str) -> Measurement:
        return best(TOKENKILN, command, folder / "out", question, "--json")

    def last(table: str) -> str:
        found = ask("query", f"select file, line from {table} order by all desc limit 1")
        return "{file}:{line}".format(**orjson.loads(found.stdout)[0])

    files = f"read_json('{folder}/out/train/data-*.jsonl', columns = {{text: VARCHAR}})"
    scan = "import duckdb, sys; print(duckdb.sql(sys.argv[1]).fetchall()[0][0])"
    theirs = best(sys.executable, "-c", scan, _SEARCH.format(files))
    ours = ask("query", _SEARCH.format("kept"))
    assert orjson.loads(ours.stdout) == [{"hits": int(theirs.stdout)}]
    results = {
        "tokens by source": ask("query", "select source, sum(tokens) from kept group by all"),
        "drops by reason": ask("query", "select reason, count(*) from dropped group by all"),
        "why, of a kept row": ask("why", last("kept")),
        "why, of a dropped row": ask("why", last("dropped")),
        "a search": ours,
        "the same search by DuckDB alone": theirs,
    }
    print_table(
        f"Asking {megabytes:,.0f} MB: {records['read']:,} rows read, {records['kept']:,} kept",
        ("question", "seconds", "peak MB"),
        [(name, f"{each.seconds:.2f}", round(each.peak_mb)) for name, each in results.items()],
    )
    time_pages(folder / "out", records["kept"], last("kept"), last("dropped"))
    shutil.rmtree(folder)


def time_pages(output: Path, kept_rows: int, kept: str, dropped: str) -> None:
    pages = {
        "kept rows": ("", {}),
        "dropped rows": ("", {"table": "dropped"}),
        "the last page": ("", {"page": kept_rows // PAGE_ROWS}),
        "a source and a range": ("", {"is.source": f"{_COPIES - 1}.jsonl", "min.words": 500}),
        "sorted by a measure": ("", {"sort": "most.words"}),
        "a search for a common phrase": ("", {"q": "configuration file"}),
        "a search that finds nothing": ("", {"q": "heron holdings"}),
        "a histogram": ("measure", {"measure": "words"}),
        "a stricter cut": ("effect", {"measure": "words", "bound": 80}),
        "a looser cut": ("effect", {"measure": "words", "bound": 20}),
        "a kept row": ("row", {"at": kept}),
        "a dropped row": ("row", {"at": dropped}),
    }
    command, started = [TOKENKILN, "explore", output], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment()) as server:
        try:
            address = httpx.URL(server.stdout.readline().strip())
            rows = [("the server's start", f"{time.perf_counter() - started:.2f}", "", "")]
            with httpx.Client(params=address.params, timeout=600, trust_env=False) as client:
                for name, (path, chosen) in pages.items():
                    answers = [client.get(address.join(f"/{path}"), params=chosen) for _ in "12"]
                    seconds = (each.raise_for_status().elapsed.total_seconds() for each in answers)
                    megabytes = round(psutil.Process(server.pid).memory_info().rss / 1e6)
                    rows.append((name, *(f"{each:.2f}" for each in seconds), megabytes))
        finally:
            server.terminate()
    print_table("Pages of `explore`", ("page", "first, s", "again, s", "MB after it"), rows)


def best(*command: object) -> Measurement:
    return min((measure(*command) for _ in range(_TRIES)), key=lambda each: each.seconds)
