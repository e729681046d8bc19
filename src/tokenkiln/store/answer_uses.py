"""Which LLM answers finished runs have used, so that `cache gc` can tell the superseded ones.

Any other answer may be that of an unfinished run, or of an earlier release, and is still wanted.
"""

from collections.abc import Iterable, Iterator

from tokenkiln.store.answers import Answers
from tokenkiln.store.files import digest_bytes
from tokenkiln.store.notes import Notes
from tokenkiln.store.workspace import Workspace

_FOLDER = "answer-uses"


def stems_of(workspace: Workspace, requests: str, model: int) -> Iterator[str]:
    """The names of the answers to a file of requests, each line of which begins with a digest."""
    answers = Answers(workspace, model)
    with (workspace.root / requests).open("rb") as lines:
        yield from (answers.stem(line.partition(b" ")[0].decode()) for line in lines)


def note_uses(workspace: Workspace, requests: Iterable[tuple[str, int]]) -> None:
    """Of a run that has finished, as `LatestRun` has them. The notes hold digests, and no text."""
    notes = Notes(workspace, _FOLDER)
    files = {digest_bytes(f"{model} {path}".encode()): (path, model) for path, model in requests}
    for name in files.keys() - notes.times().keys() if files else ():
        notes.write(name, "\n".join(stems_of(workspace, *files[name])).encode())


def ever_used(workspace: Workspace) -> set[str]:
    notes = Notes(workspace, _FOLDER)
    return {stem for name in notes.times() for stem in notes.read(name).decode().split()}
