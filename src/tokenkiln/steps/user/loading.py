"""Loading a user's function in a worker, with modules and an environment of its own."""

import os
import pickle
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib import import_module, invalidate_caches
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from tokenkiln.base.errors import DataError, RecipeError, suggestion
from tokenkiln.steps.user.code import Source, UserFunction
from tokenkiln.steps.user.file_reads import Reads, watching
from tokenkiln.steps.user.function_sources import (
    code_digest,
    is_installed,
    own_files,
    root_of,
    strings_in,
)
from tokenkiln.steps.user.project_copy import CopyReads
from tokenkiln.store.files import digest_json
from tokenkiln.store.keys import library_versions
from tokenkiln.store.stages import Facts
from tokenkiln.store.uploads import NotOnWorker

_OUR_FOLDER = str(Path(__file__).parent)
_MODULE = "_tokenkiln_user_code"
_MOST_LOADED = 16


@dataclass
class Loaded:
    """Each function has its own copy of the user's modules, so that its reads are its own."""

    call: Callable[..., Any] = print
    reads: Reads = field(default_factory=Reads)
    modules: dict[str, ModuleType] = field(default_factory=dict)
    folder: str = field(default_factory=os.getcwd)
    environment: dict[str, str] = field(default_factory=dict)
    """The variables that its code has set."""
    listed: Facts = field(default_factory=dict)
    """Its reads, for an entry, once a block of `loaded` has ended."""


def own_traceback(error: BaseException) -> str:
    """From the user's first frame on, and with none of the import system's."""
    report = traceback.TracebackException.from_exception(error)
    frames = [f for f in report.stack if not f.filename.startswith((_OUR_FOLDER, "<frozen"))]
    report.stack = traceback.StackSummary.from_list(frames)
    return "".join(report.format()).rstrip()


def variable_digest(variable: str) -> str:
    return digest_json(ascii(os.environ.get(variable)))


_loaded: dict[UserFunction, Loaded] = {}


@contextmanager
def loaded(function: UserFunction) -> Iterator[Loaded]:
    """The function as its files are now. A process loads it once, unless what it read changes."""
    if function.is_sent:
        _check_machine(function)
    if not (copy := function.copy):
        with _loaded_here(function, Reads()) as state:
            yield state
        return
    prefix, root = copy.unpack(), function.root
    if function.sources and is_installed(root):  # the worker's own package, of the same version
        file = _installed_here(function)
        root, sources = root_of(file), tuple(map(Source.at, own_files(file, root_of(file))[0]))
        if code_digest([each.path for each in sources], root, function.name) != function.code:
            raise NotOnWorker(f"{function} differs on a worker.")
    else:
        root = Path(prefix + str(root))
        sources = tuple(
            Source(Path(f"{prefix}{path}"), digest) for path, digest in function.sources
        )
    here = replace(function, root=root, sources=sources)
    reads = _loaded[here].reads if here in _loaded else None
    if not (isinstance(reads, CopyReads) and reads.copy == copy):
        _loaded.pop(here, None)
        reads = CopyReads(copy=copy, prefix=prefix)
    try:
        with reads.in_the_copy(str(function)), _loaded_here(here, reads) as state:
            yield state
    except NotOnWorker:
        _loaded.pop(here, None)  # it may have kept what it made of a missing file
        raise


def _installed_here(function: UserFunction) -> Path:
    within = function.sources[0].path.relative_to(function.root)
    for folder in sys.path:
        if (file := Path(folder, within)).is_file():
            return file
    raise NotOnWorker(f"{within} is not installed on a worker.")


def _check_machine(function: UserFunction) -> None:
    """The key holds the flow's variables and packages, and a worker has its own."""
    for name, digest in function.needs.environment:
        if variable_digest(name) != digest:
            raise NotOnWorker(f"{function} may read ${name}, which differs on a worker.")
    for name, version in function.packages:
        if library_versions([name])[name] != version:
            raise NotOnWorker(f"{function} needs {name} {version}, which a worker doesn't have.")


@contextmanager
def _loaded_here(function: UserFunction, reads: Reads) -> Iterator[Loaded]:
    for source in function.sources:
        if Source.at(source.path) != source:
            raise DataError(f"{source.path} changed during the run. Run again.")
    state = _loaded.pop(function, None)
    if state is None or state.folder != os.getcwd() or not state.reads.are_unchanged():
        state = Loaded(reads=reads)
        if files := [source.path for source in function.sources]:
            state.reads.written |= set(map(str, files))  # the key holds what it reaches of them
            state.reads.note_named(strings_in(files, function.name)[0], files[0].parent)
    with _own_imports(function, state), _own_environment(state), watching(state.reads):
        if state.call is print:
            state.call = _load(function)
        yield state
    state.reads.note_named(function.needs.arguments, function.root)
    state.listed = state.reads.listed(function.root)
    _loaded[function] = state
    for old in list(_loaded)[:-_MOST_LOADED]:  # a cluster's worker outlives a run
        del _loaded[old]


@contextmanager
def _own_environment(function: Loaded) -> Iterator[None]:
    """What one function sets, as with `load_dotenv`, must not reach the next."""
    before = dict(os.environ)
    os.environ.update(function.environment)
    try:
        yield
    finally:
        function.environment = {k: v for k, v in os.environ.items() if before.get(k) != v}
        for name in function.environment.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _own_imports(function: UserFunction, state: Loaded) -> Iterator[None]:
    """The user's modules are in sys.modules only meanwhile: the next may be another project's."""
    known = {str(source.path) for source in function.sources}
    hidden = [name for name, file in _files(sys.modules.copy()).items() if file in known]
    aside = {name: sys.modules.pop(name) for name in {*hidden, *state.modules} & sys.modules.keys()}
    before, path, had_no_bytecode = set(sys.modules), sys.path[:], sys.dont_write_bytecode
    sys.modules.update(state.modules)
    # Bytecode is trusted for as long as its source keeps its size and its time, to the second.
    sys.dont_write_bytecode = True
    if str(function.root) not in path:
        sys.path.insert(0, str(function.root))
    try:
        yield
    finally:
        new = {name: sys.modules[name] for name in sys.modules.keys() - before}
        for name, file in _files(new).items():
            is_other = name.partition(".")[0] == "tokenkiln" or is_installed(Path(file))
            if file in known or (file.endswith(".py") and not is_other):
                state.modules[name] = sys.modules.pop(name)
                if file not in known:  # imported by a computed name, or from another folder
                    state.reads.note(file)
        sys.modules.update(aside)
        sys.path[:], sys.dont_write_bytecode = path, had_no_bytecode


def _files(modules: Mapping[str, ModuleType]) -> dict[str, str]:
    found = {
        name: getattr(module, "__dict__", {}).get("__file__") for name, module in modules.items()
    }
    return {name: file for name, file in found.items() if isinstance(file, str)}


def _load(function: UserFunction) -> Callable[..., Any]:
    invalidate_caches()
    try:
        if function.pickled:
            return pickle.loads(function.pickled)  # type: ignore[no-any-return]
        module = _import(function.sources[0].path, function.root)
    except (Exception, SystemExit) as error:
        raise RecipeError(
            f"loading {function} raised {type(error).__name__}: {error}. Mend it.\n"
            + own_traceback(error)
        ) from None
    if not callable(found := getattr(module, function.name, None)):
        names = [name for name, value in vars(module).items() if callable(value)]
        hint = suggestion(function.name, names) if names else "Define it."
        raise RecipeError(f"{function.sources[0].path} has no function '{function.name}'. {hint}")
    return found  # type: ignore[no-any-return]


def _import(file: Path, root: Path) -> ModuleType:
    if file.parent != root:
        parts = file.relative_to(root).with_suffix("").parts
        return import_module(".".join(parts).removesuffix(".__init__"))
    # Under a name of ours, since its own may be taken, as `select` or `random` is.
    spec = spec_from_file_location(_MODULE, file)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
