"""Many one-row files beside one file of the same rows: python -m benchmarks.bench_small_files"""

import json
import re
import sys
from itertools import islice
from pathlib import Path

from benchmarks.harness import (
    GPT2,
    corpus,
    fresh,
    print_table,
    run_recipe,
    start_server,
    stop_server,
)
from tokenkiln.store.files import files_under


def write_inputs(folder: Path, count: int) -> None:
    """The same texts as one file, as a JSONL file each, and as a text file each."""
    with corpus().open() as lines:
        texts = [json.loads(line)["text"][:1000] for line in islice(lines, count)]
    # A text file's line ends and byte-order marks are the platform's, and aren't read.
    texts = [re.sub("[\r\ufeff]", "", text).strip() or "." for text in texts]
    rows = [json.dumps({"text": text}) + "\n" for text in texts]
    (folder / "one.jsonl").write_text("".join(rows))
    for suffix, contents in (("jsonl", rows), ("txt", texts)):
        (folder / suffix).mkdir()
        for number, content in enumerate(contents):
            (folder / suffix / f"{number:06}.{suffix}").write_text(content)


def tokens_of(output: Path) -> dict[str, bytes]:
    """Without the index, which names the files."""
    return {name: path.read_bytes() for name, path in files_under(output / "train").items()}


def main(count: int = 5000) -> None:
    write_inputs(inputs := fresh("small-files"), count)
    sources = {
        "One file": {"path": inputs / "one.jsonl"},
        f"{count:,} JSONL files": {"path": inputs / "jsonl"},
        f"{count:,} text files": {"path": inputs / "txt", "text_unit": "file"},
    }
    recipes = {
        name: {"flow": "pretrain", "sources": [source], "tokenizer": GPT2}
        for name, source in sources.items()
    }
    start_server()
    try:
        run_recipe(fresh("small-files-run"), recipes["One file"])  # fetches the tokenizer
        results = []
        for name, recipe in recipes.items():
            first = run_recipe(folder := fresh("small-files-run"), recipe)
            results.append((name, first, run_recipe(folder, recipe), tokens_of(folder / "out")))
    finally:
        stop_server()
    _, alone, _, expected = results[0]
    print_table(
        "Small files to GPT-2 tokens",
        ["Input", "Seconds", "Times one file", "Rerun, seconds", "Tokenising tasks", "Same bytes"],
        (
            [
                *(name, first.seconds, first.seconds / alone.seconds, again.seconds),
                json.loads(first.stdout)["stages"]["tokenize"]["built"],
                "yes" if tokens == expected else "NO",
            ]
            for name, first, again, tokens in results
        ),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
