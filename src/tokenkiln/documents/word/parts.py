"""A Word file's XML. Its namespaces are dropped, since the strict format has others."""

import posixpath
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from tokenkiln.documents.packages import Package

_KINDS = ("styles", "numbering", "footnotes", "endnotes")


def read_parts(package: Package) -> dict[str, Element]:
    """By their kinds. Only the `document` is sure to be there; the others may be empty."""
    main = _related(package, "").get("officeDocument", "word/document.xml")
    names = {kind: f"word/{kind}.xml" for kind in _KINDS} | _related(package, main)
    parts = {
        kind: _parsed(package, names[kind]) if names[kind] in package.names else Element(kind)
        for kind in _KINDS
    }
    return parts | {"document": _parsed(package, main)}


def value(node: Element | None, path: str, attribute: str = "val") -> str | None:
    """An element without the attribute gives "", and no element None."""
    found = None if node is None else node.find(path)
    return None if found is None else found.get(attribute, "")


def is_on(setting: str | None) -> bool:
    return setting not in (None, "0", "false", "off")


def _related(package: Package, name: str) -> dict[str, str]:
    folder, file = posixpath.split(name)
    if (listing := posixpath.join(folder, "_rels", f"{file}.rels")) not in package.names:
        return {}
    return {
        link.get("Type", "").rpartition("/")[2]: posixpath.normpath(
            posixpath.join(folder, link.get("Target", ""))
        ).lstrip("/")
        for link in _parsed(package, listing)
    }


def _parsed(package: Package, name: str) -> Element:
    root, short = ElementTree.fromstring(package.read(name)), _LocalNames()
    for node in root.iter():
        node.tag = short[node.tag]
        if node.keys():
            node.attrib = {short[key]: text for key, text in node.items()}
    return root


class _LocalNames(dict[str, str]):
    def __missing__(self, name: str) -> str:
        return self.setdefault(name, name.rpartition("}")[2])
