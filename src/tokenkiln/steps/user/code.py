"""The user's own functions: what stands for one in a cache key, and loading it in a worker."""

import os
import pickle
import re
import sys
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module, invalidate_caches
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from pydantic import ValidationInfo

from tokenkiln.base.errors import DataError, RecipeError, suggestion
from tokenkiln.steps.user.decorators import Mark, mark_of
from tokenkiln.steps.user.file_reads import Reads, first_change, watching
from tokenkiln.steps.user.function_sources import (
    code_digest,
    is_installed,
    module_file,
    own_files,
    root_of,
    strings_in,
    versions_of,
)
from tokenkiln.steps.user.project_copy import CopyReads, ProjectCopy, Read, upload_reads
from tokenkiln.store.files import UNKEYED, FileRef, digest_json, files_under, hash_file
from tokenkiln.store.keys import library_versions
from tokenkiln.store.stages import Facts
from tokenkiln.store.uploads import HasLocalFiles, NotOnWorker, Uploads

_OUR_FOLDER = str(Path(__file__).parent)
_MODULE = "_tokenkiln_user_code"
_MOST_LOADED = 16
_ENVIRONMENT = {"environ", "getenv"}
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]{1,63}")
_HOME = {"expanduser", "home", "HOME"}


class Source(NamedTuple):
    """Not a FileRef, which would reach a worker without its folder."""

    path: Path
    digest: str

    @classmethod
    def at(cls, path: Path) -> "Source":
        return cls(path, hash_file(path).digest)


@dataclass(frozen=True)
class Needs:
    """What a function is known to need of a machine before it has seen a row."""

    files: tuple[str, ...] = ()
    """Every path that `files` names."""
    reads: tuple[Read, ...] = ()
    """Those of its import."""
    arguments: tuple[str, ...] = ()
    environment: tuple[tuple[str, str], ...] = ()
    """Each variable that it may name, with its value's digest."""


@dataclass(frozen=True)
class UserFunction(HasLocalFiles):
    name: str
    code: str
    """A digest of the code that it can reach."""
    packages: tuple[tuple[str, str], ...]
    data: tuple[FileRef, ...]
    """What its decorator's `files` names."""
    root: Path = field(metadata=UNKEYED)
    variables: tuple[str, ...] = ()
    """The environment variables that its code may name; in a run, each with its value's digest."""
    sources: tuple[Source, ...] = field(default=(), metadata=UNKEYED)
    """Its module's file first, then those of the user's own modules that it imports."""
    pickled: bytes = field(default=b"", metadata=UNKEYED, repr=False)
    """In place of `sources`, for one that Python code has passed."""
    needs: Needs = field(default=Needs(), metadata=UNKEYED, compare=False)
    is_sent: bool = field(default=False, metadata=UNKEYED, compare=False)
    """To a cluster's worker."""
    copy: ProjectCopy | None = field(default=None, metadata=UNKEYED, compare=False)

    def in_this_environment(self) -> "UserFunction":
        """Call it in the flow's process: the pool and the code itself change a worker's."""
        given = (name for name in self.variables if name in os.environ)
        digests = (f"{name}={digest_json(ascii(os.environ[name]))}" for name in given)
        return replace(self, variables=tuple(digests))

    def called_with(self, arguments: Mapping[str, Any]) -> "UserFunction":
        texts = tuple(value for value in arguments.values() if isinstance(value, str))
        return replace(self, needs=replace(self.needs, arguments=texts))

    def holds(self, listed: Facts) -> bool:
        """Whether what an entry lists as read is still the same."""
        return self.copy.holds(listed) if self.copy else not first_change(listed, self.root)

    def uploaded(self, uploads: Uploads) -> "UserFunction":
        if not uploads.are_needed:
            return replace(self, is_sent=True)
        owner = digest_json(ascii([self.root, self.name, self.code, self.needs]))
        copy = uploads.once(owner, lambda: _first_copy(self, owner, uploads))
        for reads in uploads.wanted[owner][:]:
            more = uploads.once((owner, reads), partial(upload_reads, uploads, reads, self.root))
            copy = replace(copy, contents=copy.contents | more)
        sent = {file.digest: file for file in copy.contents.files.values() if file}
        data = tuple(sent.get(file.digest, file) for file in self.data)
        return replace(self, data=data, is_sent=True, copy=copy)

    def __str__(self) -> str:
        return f"{self.sources[0].path}:{self.name}" if self.sources else self.name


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


def beside_recipe(function: str, info: ValidationInfo) -> str:
    """Check module:name or file.py:name, and find the file from the recipe's folder."""
    module, _, name = function.rpartition(":")
    is_file = module.endswith(".py")
    if not name.isidentifier() or not (is_file or re.fullmatch(r"\w+(\.\w+)*", module)):
        raise ValueError(f"write '{function}' as module:name, such as my_steps.py:tidy.")
    if not (base := (info.context or {}).get("base")):
        return function
    if is_file:
        return f"{os.path.abspath(Path(base, os.path.expanduser(module)))}:{name}"
    file = module_file(Path(base), module)
    return f"{file}:{name}" if file else function


def find_function(setting: str) -> tuple[UserFunction, Mark | None]:
    """Locate the function and check that it loads. Runs the user's code, so call it in a worker."""
    location, _, name = setting.rpartition(":")
    root = root_of(file := _file_of(location))
    files, packages = own_files(file, root)
    sources, versions = tuple(map(Source.at, files)), tuple(versions_of(packages).items())
    code = code_digest(files, root, name)
    strings, names = strings_in(files, name)
    variables = sorted(filter(_VARIABLE.fullmatch, strings)) if names & _ENVIRONMENT else []
    function = UserFunction(name, code, versions, (), root, tuple(variables), sources)
    with loaded(function) as found:
        mark = mark_of(found.call)
    listed, data = found.listed, _data(mark, file.parent)
    reads = [(k, os.path.abspath(p)) for k in ("files", "sizes") for p in listed.get(k, ())]
    environment = tuple((name, _digest_of(name)) for name in variables if name != "HOME")
    needs = Needs(tuple(map(str, data)), tuple(reads), environment=environment)
    return replace(function, data=_distinct(data), needs=needs), mark


def freeze_function(function: Callable[..., Any], name: str) -> UserFunction:
    from tokenkiln.steps.user.live_functions import folder_of, frozen

    try:
        pickled, code, packages = frozen(function)
    except (pickle.PickleError, TypeError, AttributeError, RecursionError) as error:
        raise RecipeError(
            f"{name} can't be sent to a worker: {error}. Make that object inside the function, "
            f"or put the function in a file and name it: use: my_steps.py:{name}."
        ) from None
    root, versions = folder_of(function), tuple(versions_of(packages).items())
    data = _data(mark_of(function), root)
    needs = Needs(tuple(map(str, data)))
    return UserFunction(name, code, versions, _distinct(data), root, pickled=pickled, needs=needs)


def own_traceback(error: BaseException) -> str:
    """From the user's first frame on, and with none of the import system's."""
    report = traceback.TracebackException.from_exception(error)
    frames = [f for f in report.stack if not f.filename.startswith((_OUR_FOLDER, "<frozen"))]
    report.stack = traceback.StackSummary.from_list(frames)
    return "".join(report.format()).rstrip()


def _data(mark: Mark | None, folder: Path) -> list[Path]:
    """A name may be meant from the function's folder or the working one, so both count."""
    found = []
    for name in mark.files if mark else ():
        places = (os.path.abspath(base / os.path.expanduser(name)) for base in (folder, Path()))
        if not (paths := [Path(place) for place in dict.fromkeys(places) if os.path.exists(place)]):
            raise RecipeError(f"`files` names {name}, which is not in {folder}. Check its path.")
        found += [f for p in paths for f in (files_under(p).values() if p.is_dir() else [p])]
    return found


def _distinct(paths: list[Path]) -> tuple[FileRef, ...]:
    return tuple({file.digest: file for file in map(hash_file, paths)}.values())


def _digest_of(variable: str) -> str:
    return digest_json(ascii(os.environ.get(variable)))


def _first_copy(function: UserFunction, owner: str, uploads: Uploads) -> ProjectCopy:
    """Its modules, `files`, what its import reads, and what its code and arguments name."""
    needs, root, files = function.needs, function.root, [file.path for file in function.sources]
    strings, names = strings_in(files, function.name) if files else (set(), set())
    names |= strings | {name for name in _HOME if name.encode() in function.pickled}
    named = _named_by(strings, files[0].parent if files else root)
    named |= _named_by(needs.arguments, root)
    modules = [str(file) for file in files if not is_installed(file)]
    reads = [*needs.reads, *(("files", path) for path in named)]
    return ProjectCopy(
        owner,
        uploads.workspace.root,
        upload_reads(uploads, reads, root, [*modules, *needs.files]),
        str(root),
        os.getcwd(),
        str(Path.home()) if names & _HOME else None,
        frozenset(name.removesuffix(".py") for name in os.listdir(root)),
        named,
    )


def _named_by(strings: Collection[str], folder: Path) -> dict[str, bool]:
    """Each file that they name, and whether they may do so by an absolute path."""
    (reads := Reads()).note_named(strings, folder)
    absolute = tuple(text for text in strings if re.match(r"/\w", text))
    return {path: path.startswith(absolute) for path in map(os.path.abspath, reads.digests)}


def _file_of(location: str) -> Path:
    file: Path | None = Path(location).expanduser()
    if not location.endswith(".py") and not (file := module_file(Path.cwd(), location)):
        try:
            spec = find_spec(location)
        except (ImportError, ValueError):
            spec = None
        file = Path(spec.origin) if spec and spec.origin else None
    if file is None or not file.is_file() or file.suffix != ".py":
        raise RecipeError(
            f"can't find the Python source of {location}. "
            "Put the module beside the recipe, or install it."
        )
    return file.absolute()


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
        if _digest_of(name) != digest:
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
