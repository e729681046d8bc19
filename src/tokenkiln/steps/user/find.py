"""From the function that a recipe names, or that Python passes, to a UserFunction."""

import os
import pickle
import re
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import ValidationInfo

from tokenkiln.base.errors import RecipeError
from tokenkiln.steps.user.code import Needs, Source, UserFunction
from tokenkiln.steps.user.decorators import Mark, mark_of
from tokenkiln.steps.user.function_sources import (
    code_digest,
    module_file,
    own_files,
    root_of,
    strings_in,
    versions_of,
)
from tokenkiln.steps.user.loading import loaded, variable_digest
from tokenkiln.store.files import FileRef, files_under, hash_file

_ENVIRONMENT = {"environ", "getenv"}
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]{1,63}")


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
    environment = tuple((name, variable_digest(name)) for name in variables if name != "HOME")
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
