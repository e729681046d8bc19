"""A function that Python code passes as a step: sent whole, with its globals as they are now."""

import functools
import inspect
import io
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from tokenkiln.steps.user.function_sources import is_installed, root_of
from tokenkiln.store.files import digest_bytes

_CACHED = type(functools.cache(print))
_RANDOM_NAME = re.compile(r"[0-9a-f]{32}")
_registering = threading.Lock()


class _Sender(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(file := io.BytesIO())
        self.file = file
        self.packages: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _CACHED) and _is_own(value.__module__):  # it would go by its name
            return _cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, ModuleType):
            self.packages.add(value.__name__.partition(".")[0])
        else:
            owner = value if isinstance(value, type | FunctionType) else type(value)
            self.packages.add(str(owner.__module__).partition(".")[0])
        return super().reducer_override(value)


class _Digester(_Sender):
    """Without what differs between processes that hold the same function."""

    def persistent_id(self, value: Any) -> Any:
        if type(value) in (set, frozenset):
            return sorted(v if type(v) is str else _digest(v) for v in value)
        if isinstance(value, CodeType):
            names = (value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars)
            counts = (value.co_argcount, value.co_kwonlyargcount, value.co_flags)
            return _digest((value.co_code, value.co_exceptiontable, value.co_consts, names, counts))
        return None

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if isinstance(value, type) and isinstance(reduced, tuple):  # cloudpickle names it at random
            given = [a for a in reduced[1] if not (type(a) is str and _RANDOM_NAME.fullmatch(a))]
            return (reduced[0], tuple(given), *reduced[2:])
        return reduced


def frozen(function: Callable[..., Any]) -> tuple[bytes, str, set[str]]:
    """Its pickle, a digest of what it does, and the packages that it names."""
    with _own_modules_by_value(folder_of(function)):
        sender = _Sender()
        sender.dump(function)
        digest = _digest(function)
    return sender.file.getvalue(), digest, {name for name in sender.packages if not _is_own(name)}


def innermost(function: Callable[..., Any]) -> Callable[..., Any]:
    while isinstance(function, functools.partial):
        function = function.func
    return function


def folder_of(function: Callable[..., Any]) -> Path:
    file = getattr(inspect.unwrap(innermost(function)), "__globals__", {}).get("__file__")
    return root_of(Path(file).absolute()) if file else Path.cwd()


def _digest(value: Any) -> str:
    digester = _Digester()
    digester.dump(value)
    return digest_bytes(digester.file.getvalue())


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    size: int | None = parameters["maxsize"]
    return functools.lru_cache(size, parameters["typed"])(function)


def _is_own(module: str) -> bool:
    return module == "__main__" or module in cloudpickle.list_registry_pickle_by_value()


@contextmanager
def _own_modules_by_value(root: Path) -> Iterator[None]:
    """Or a worker would import them afresh, and miss what the program has set in them."""
    with _registering:
        users_modules = [
            module
            for name, module in sys.modules.copy().items()  # another thread may be importing
            if (file := getattr(module, "__dict__", {}).get("__file__"))
            and file.startswith(str(root))
            and file.endswith(".py")
            and name == module.__name__
            and name.partition(".")[0] != "tokenkiln"
            and not (_is_own(name) or is_installed(Path(file)))
        ]
        for module in users_modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            for module in users_modules:
                cloudpickle.unregister_pickle_by_value(module)
