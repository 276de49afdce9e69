"""Additions to the JSON of a glTF file that Blender's exporter cannot make."""

import json
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array

COLOUR_TARGET_PREFIX = "_COLOUR_TARGET_"
"""With a morph target's index, the name of the vertex attribute that holds its colour offsets."""
# A GLB's magic number, version and length, and its JSON chunk's length and type.
_GLB_HEADER = struct.Struct("<4sIII4s")


@contextmanager
def edit_document(path: Path) -> Iterator[dict[str, Any]]:
    """Yield the JSON of the `.gltf` or `.glb` that was just exported to `path`, and write it back."""
    content = path.read_bytes()
    magic, version, _, json_length, chunk_type = _GLB_HEADER.unpack_from(content)
    json_end = _GLB_HEADER.size + json_length
    is_binary = magic == b"glTF"
    document = json.loads(content[_GLB_HEADER.size : json_end] if is_binary else content)
    yield document
    text = json.dumps(document, separators=(",", ":")).encode()
    if is_binary:
        text += b" " * (-len(text) % 4)
        length = len(content) - json_length + len(text)
        text = _GLB_HEADER.pack(magic, version, length, len(text), chunk_type) + text + content[json_end:]
    path.write_bytes(text)


def link_colour_targets(document: dict[str, Any]) -> None:
    """Move each attribute named with `COLOUR_TARGET_PREFIX` to its morph target, where it displaces `COLOR_0`."""
    accessors = document["accessors"]
    for primitive in (primitive for mesh in document["meshes"] for primitive in mesh["primitives"]):
        attributes = primitive["attributes"]
        names = [name for name in attributes if name.startswith(COLOUR_TARGET_PREFIX)]
        offsets = {int(name.removeprefix(COLOUR_TARGET_PREFIX)): attributes.pop(name) for name in names}
        for index, target in enumerate(primitive["targets"] if offsets and "COLOR_0" in attributes else ()):
            if index not in offsets:
                # three.js needs colours in all targets. An accessor without a buffer view is zero.
                offsets[index] = len(accessors)
                accessors.append(
                    {key: accessors[target["POSITION"]][key] for key in ("componentType", "count", "type")}
                )
            target["COLOR_0"] = offsets[index]


def add_joint_targets(document: dict[str, Any], joint_targets: dict[str, Any], matrix: Array) -> None:
    """Give the scene the extra "jointTargets", in the order of the joints of its only skin.

    The (3, 3) `matrix` maps the offsets of `joint_targets`, a result of `read_joint_targets`, to the skin's frame.
    """
    bone_names = joint_targets["bones"]
    joint_names = [document["nodes"][index]["name"] for index in document["skins"][0]["joints"]]
    # The exporter appends a fixed joint for vertices without weights.
    rows = [bone_names.index(name) if name in bone_names else -1 for name in joint_names]
    anchors = np.array([*joint_targets["anchors"], -1])[rows].tolist()
    targets = {}
    for name, target in joint_targets["targets"].items():
        offsets = np.array([*target["offsets"], [0, 0, 0]])[rows] @ matrix.T
        targets[name] = {**target, "offsets": offsets.round(6).tolist()}
    extras = document["scenes"][0].setdefault("extras", {})
    extras["jointTargets"] = {"anchors": [rows.index(row) if row >= 0 else -1 for row in anchors], "targets": targets}
