"""HDF5/JSON: the JSON representation of an HDF5 tree of groups and datasets, which Scalismo writes."""

import json
import uuid
from collections.abc import Mapping
from typing import Any

import numpy as np

# The key under which a group of the input tree holds its attributes.
ATTRIBUTES_KEY = "@"

# Keyed by `dtype.kind`.
_HDF5_TYPES = {
    "f": {"class": "H5T_FLOAT", "base": "H5T_IEEE_F32LE"},
    "i": {"class": "H5T_INTEGER", "base": "H5T_STD_I32LE"},
    "U": {"class": "H5T_STRING", "charSet": "H5T_CSET_UTF8", "strPad": "H5T_STR_NULLPAD", "length": "H5T_VARIABLE"},
}
_DOUBLE_TYPE = {"class": "H5T_FLOAT", "base": "H5T_IEEE_F64LE"}


def encode_hdf5_json(tree: Mapping[str, Any]) -> str:
    """Return the document for `tree`: nested mappings of arrays, numbers and strings."""
    collections: dict[str, dict[str, Any]] = {"groups": {}, "datasets": {}}

    def add_object(path: str, item: Any) -> dict[str, str]:
        if isinstance(item, Mapping):
            links = [
                {"class": "H5L_TYPE_HARD", "title": name, **add_object(f"{path}/{name}", child)}
                for name, child in item.items()
                if name != ATTRIBUTES_KEY
            ]
            attributes = [
                {"name": name, **_encode_value(value)} for name, value in item.get(ATTRIBUTES_KEY, {}).items()
            ]
            collection = "groups"
            entry = {"links": links, "attributes": attributes}
        else:
            collection = "datasets"
            entry = _encode_value(item)
        object_id = str(uuid.uuid5(uuid.NAMESPACE_URL, path))
        collections[collection][object_id] = {"alias": [path or "/"], **entry}
        return {"collection": collection, "id": object_id}

    root_id = add_object("", tree)["id"]
    return json.dumps({"apiVersion": "1.0.0", "root": root_id, **collections}, separators=(",", ":"))


def _encode_value(value: Any) -> dict[str, Any]:
    array = np.asarray(value)
    shape = {"class": "H5S_SIMPLE", "dims": array.shape} if array.ndim else {"class": "H5S_SCALAR"}
    hdf5_type = _DOUBLE_TYPE if array.dtype == np.float64 else _HDF5_TYPES[array.dtype.kind]
    return {"shape": shape, "type": hdf5_type, "value": array.tolist()}


class JsonGroup:
    """A group of a parsed document. Like `h5py.Group`, it maps paths to groups and datasets."""

    def __init__(self, document: dict[str, Any], group_id: str | None = None) -> None:
        self._document = document
        group = document["groups"][group_id or document["root"]]
        self._links = {link["title"]: link for link in group.get("links", ())}
        self.attrs = {attribute["name"]: attribute["value"] for attribute in group.get("attributes", ())}

    def keys(self) -> list[str]:
        return list(self._links)

    def __contains__(self, path: str) -> bool:
        name, _, subpath = path.strip("/").partition("/")
        return name in self._links and (not subpath or (isinstance(self[name], JsonGroup) and subpath in self[name]))

    def __getitem__(self, path: str) -> Any:
        name, _, subpath = path.strip("/").partition("/")
        link = self._links[name]
        if link["collection"] != "groups":
            return np.asarray(self._document["datasets"][link["id"]]["value"])
        child = JsonGroup(self._document, link["id"])
        return child[subpath] if subpath else child
