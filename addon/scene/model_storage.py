"""Storage of a serialised model in a text datablock that its mesh references.

Blender would copy a custom property of the mesh itself at each slider change.
"""

import io
import zlib
from typing import Any

import bpy
import numpy as np

from ...core.errors import InputError
from ...core.models.model import MorphableModel
from ...core.models.schema import decode_model, encode_model
from ...core.serialisation import decode_tree, serialise
from .sliders import MODEL_PROPERTY


def store_model(model: MorphableModel, name: str) -> Any:
    """Return a new text datablock that stores `model`."""
    contents, arrays = serialise(encode_model(model))
    blobs = {}
    for array_name, array in arrays.items():
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        blobs[array_name] = buffer.getvalue()
    datablock = bpy.data.texts.new(f".{name} model")
    datablock.use_fake_user = False
    datablock.write("Morphwright keeps a model in the custom properties of this text.\n")
    datablock[MODEL_PROPERTY] = {"contents": contents, "arrays": blobs, "checksum": _compute_checksum(contents, blobs)}
    return datablock


def load_stored_model(obj: Any) -> MorphableModel:
    """Return the model in the datablock that the mesh of `obj` references."""
    try:
        stored = obj.data[MODEL_PROPERTY]["model"][MODEL_PROPERTY]
        if stored["checksum"] != _compute_checksum(stored["contents"], stored["arrays"]):
            raise ValueError("checksum mismatch")
        arrays = {name: np.load(io.BytesIO(blob), allow_pickle=False) for name, blob in stored["arrays"].items()}
        tree = decode_tree(stored["contents"], arrays)
    except (LookupError, TypeError, ValueError, EOFError) as error:
        raise InputError(f"{obj.name}: its model data was deleted or is damaged") from error
    return decode_model(tree, obj.name)


def _compute_checksum(contents: str, blobs: Any) -> str:
    """Return the sum of the CRC-32s. A `.blend` has no checksum, so corrupt data would load as a different shape."""
    return str(sum(map(zlib.crc32, (contents.encode(), *blobs.values()))))
