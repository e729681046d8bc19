"""The code that one of the user's functions depends on, found by reading and never by running."""

import ast
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from pathlib import Path

from tokenkiln.store.files import digest_bytes, hash_file

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_REFLECTION = {"globals", "vars", "locals", "eval", "exec", "modules", "__import__", "__globals__"}
_INERT = {"rewrite", "annotate", "keep", "expand", "cache", "lru_cache", "compile", "range"}
_INERT |= {"set", "frozenset", "dict", "list", "tuple", "split", "maketrans", "Path"}
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


def is_installed(path: Path) -> bool:
    """Whether it belongs to Python or to a package, whose version then stands for it."""
    is_standard = path.is_relative_to(sysconfig.get_path("stdlib"))
    return is_standard or not _LIBRARY_FOLDERS.isdisjoint(path.parts)


def root_of(file: Path) -> Path:
    """The folder from which its module is imported."""
    return next(folder for folder in file.parents if not (folder / "__init__.py").exists())


def module_file(root: Path, module: str) -> Path | None:
    """The source of a dotted module, if it lies in this folder."""
    stem = root.joinpath(*module.split("."))
    return next(filter(Path.is_file, [stem / "__init__.py", Path(f"{stem}.py")]), None)


def own_files(file: Path, root: Path) -> tuple[list[Path], set[str]]:
    """The file and the user's modules that it imports, and the names of the other packages."""
    within = root / file.relative_to(root).parts[0] if is_installed(file) else root
    files, packages = [file], set()
    for known in files:  # grows as imports are found
        for module in _imported_by(known, root):
            if (found := module_file(root, module)) and found.is_relative_to(within):
                files += [found] * (found not in files)
            elif "." not in module and not (within / module).is_dir():
                packages.add(module)
    return files, packages | ({within.stem} if is_installed(file) else set())


def code_digest(files: list[Path], root: Path, name: str) -> str:
    """Leaves out what else the function's own file defines, so one file can hold many steps."""
    named = (module_file(root, module) for f in files for module in _imported_by(f, root))
    tree = None if files[0] in named else _tree(files[0])
    content = (
        hash_file(files[0]).digest if tree is None else "".join(map(ast.dump, _used(tree, name)))
    )
    return digest_bytes(
        "".join([content, *(hash_file(file).digest for file in files[1:])]).encode()
    )


def strings_in(files: list[Path], name: str) -> tuple[set[str], set[str]]:
    """Those in the code that the function can reach, and the names that it mentions."""
    defining, *others = (_tree(file) or ast.Module([], []) for file in files)
    nodes = [node for part in (*_used(defining, name), *others) for node in ast.walk(part)]
    values = (node.value for node in nodes if isinstance(node, ast.Constant))
    names = {getattr(node, "attr", None) or getattr(node, "id", "") for node in nodes}
    return {value for value in values if isinstance(value, str)}, names


def versions_of(packages: Iterable[str]) -> dict[str, str]:
    """Of the distributions that bring these modules. This package's are its stages' versions."""
    found = {}
    for name in sorted(set(packages) - sys.stdlib_module_names - {"tokenkiln"}):
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            found |= {
                name_of_package: version(name_of_package)
                for name_of_package in _distributions(*sys.path).get(name, ())
            }
    return found


@cache
def _distributions(*path: str) -> dict[str, list[str]]:
    return dict(packages_distributions())


def _tree(file: Path) -> ast.Module | None:
    try:
        return ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # importing it says what is wrong
        return None


def _imported_by(file: Path, root: Path) -> Iterator[str]:
    """The modules that a file's import statements may name, with their packages."""
    package = file.relative_to(root).parts[:-1]
    names = [package]
    for node in ast.walk(tree) if (tree := _tree(file)) else ():
        if isinstance(node, ast.Import):
            names += [tuple(alias.name.split(".")) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            base += tuple(node.module.split(".")) if node.module else ()
            names += [(*base, alias.name) for alias in node.names]
    return (".".join(name[:length]) for name in names for length in range(1, len(name) + 1))


def _used(tree: ast.Module, name: str) -> list[ast.stmt]:
    """All statements, but those that only bind names which the function can't reach."""
    bound = {node: _only_binds(node) for node in tree.body}
    used = {node for node, names in bound.items() if names is None}
    wanted = {name}.union(*map(_mentioned, used))
    while more := {node for node, names in bound.items() if names and names & wanted} - used:
        used |= more
        wanted = wanted.union(*map(_mentioned, more))
    return [node for node in tree.body if node in used or wanted & _REFLECTION]


def _only_binds(node: ast.stmt) -> set[str] | None:
    """The names that it defines, unless running it may do more than that."""
    if isinstance(node, _DEFINITIONS):
        names, run = {node.name}, [*node.decorator_list, node.args]
        called = list(node.decorator_list)
    elif isinstance(node, ast.Assign) and all(isinstance(t, ast.Name) for t in node.targets):
        names, run, called = set().union(*map(_mentioned, node.targets)), [node.value], []
    elif isinstance(node, ast.ImportFrom) and node.module == "tokenkiln.steps":
        return set()
    elif isinstance(node, ast.Import) and {a.name for a in node.names} <= sys.stdlib_module_names:
        return {alias.asname or alias.name for alias in node.names}
    else:
        return None
    inner = [each for part in run for each in ast.walk(part)]
    called += [each.func for each in inner if isinstance(each, ast.Call)]
    titles = {getattr(f, "id", getattr(f, "attr", "")) for f in called if type(f) is not ast.Call}
    has_more = any(isinstance(each, ast.NamedExpr) for each in inner)
    return names if titles <= _INERT and not has_more else None


def _mentioned(node: ast.AST) -> set[str]:
    names = {getattr(each, "id", None) or getattr(each, "attr", "") for each in ast.walk(node)}
    return names - {""}
