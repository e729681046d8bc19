"""The data files at a URL, chosen as they would be in a local folder."""

from glob import has_magic
from pathlib import Path
from tempfile import TemporaryDirectory

from tokenkiln.base.errors import RecipeError
from tokenkiln.output.folders import CURRENT
from tokenkiln.output.manifest import MANIFEST
from tokenkiln.remote.downloading import Listing
from tokenkiln.remote.filesystems import list_url
from tokenkiln.remote.urls import public_url
from tokenkiln.remote.web import UNVERSIONED
from tokenkiln.sources.files.discovery import find_files
from tokenkiln.sources.files.outputs import described_files
from tokenkiln.sources.place import Place
from tokenkiln.store.stages import Facts

_LAYOUT_FILES = (MANIFEST, CURRENT, "dataset_dict.json", "state.json")


def list_location(url: str, source: Place, output: str) -> Listing:
    """A folder or a glob passes over the run's own `output`, unless it lies within it."""
    found, warnings = list_url(url), list[str]()
    described: dict[str, Facts] = {}
    if "" not in found:
        if not f"{url}/".startswith(prefix := output.rstrip("/") + "/"):
            found = {name: file for name, file in found.items() if not file.name.startswith(prefix)}
        # A skeleton of the folder, so that one set of rules serves both kinds of place.
        with TemporaryDirectory() as folder:
            for name, file in found.items():
                path = Path(folder, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
                if path.name in _LAYOUT_FILES:
                    file.fetch(path)
            try:
                _, names, warnings = find_files(folder, source, is_glob=has_magic(url))
            except RecipeError as error:
                raise RecipeError(str(error).replace(folder, public_url(url))) from None
            described = described_files(Path(folder), names)
        if missing := [name for name in names if name not in found]:
            raise RecipeError(f"{public_url(url)} lacks {missing[0]}. Upload it again.")
        described = {
            found[name].name: facts | {"index": found.get(facts["index"])}
            for name, facts in described.items()
            if name in found
        }
        found = {name: found[name] for name in names}
    warnings += [
        f"{file.name} has no ETag or Last-Modified, so every run downloads it again."
        for file in found.values()
        if file.version.startswith(UNVERSIONED)
    ][:1]
    return Listing(list(found.values()), {}, warnings, described=described)
