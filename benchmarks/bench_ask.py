"""`query` and `why` on ten times the corpus, each a whole process, beside DuckDB's own search.

To try it on fewer documents, set TOKENKILN_BENCH_DOCUMENTS.
"""

import shutil
import sys

import orjson

from benchmarks.bench_dedup import texts, write
from benchmarks.harness import (
    GPT2,
    TOKENKILN,
    Measurement,
    fresh,
    measure,
    print_table,
    run_recipe,
    start_server,
)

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
    shutil.rmtree(folder)


def best(*command: object) -> Measurement:
    return min((measure(*command) for _ in range(_TRIES)), key=lambda each: each.seconds)
