"""A viewport overlay of a mesh's edges, which lie on a surface of the scene. It adds nothing to the scene."""

from typing import Any

import bpy
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader
from mathutils import Vector

from ....core.arrays import Array
from ....core.geometry.topology import find_edges
from ....core.models.error_maps import DOUBT_COLOUR
from .viewport import redraw_viewports

_COLOUR = (0.95, 0.45, 0.05, 0.75)
# How far the edges are drawn in front of the surface, as a fraction of their bounding box diagonal.
_DEPTH_OFFSET = 0.004


class WireframeOverlay:
    """Draws the edges of (F, 3) `faces`, from the first `set_vertices` until `close`."""

    def __init__(self, faces: Array) -> None:
        self._edges = find_edges(faces).vertices.astype(np.int32)
        self._attributes: Any = None
        self._batch: Any = None
        self._depth_offset = 0.0
        self._handler = bpy.types.SpaceView3D.draw_handler_add(self._draw_edges, (), "WINDOW", "POST_VIEW")

    def set_vertices(self, vertices: Array, is_doubtful: Array | None) -> None:
        """Show the (V, 3) world `vertices`, and highlight those in the (V,) mask `is_doubtful`."""
        colours = np.full((len(vertices), 4), _COLOUR, np.float32)
        if is_doubtful is not None:
            colours[is_doubtful] = (*DOUBT_COLOUR, 1)
        self._attributes = {"pos": vertices.astype(np.float32), "color": colours}
        self._batch = None
        self._depth_offset = _DEPTH_OFFSET * float(np.linalg.norm(np.ptp(vertices, axis=0)))
        redraw_viewports()

    def close(self) -> None:
        bpy.types.SpaceView3D.draw_handler_remove(self._handler, "WINDOW")

    def _draw_edges(self) -> None:
        if not self._attributes:
            return
        context: Any = bpy.context
        shader: Any = gpu.shader.from_builtin("SMOOTH_COLOR")
        edges: Any = self._edges
        self._batch = self._batch or batch_for_shader(shader, "LINES", self._attributes, indices=edges)
        gpu.state.blend_set("ALPHA")
        gpu.state.depth_test_set("LESS_EQUAL")
        with gpu.matrix.push_pop():  # type: ignore[attr-defined]
            gpu.matrix.translate(context.region_data.view_rotation @ Vector((0, 0, self._depth_offset)))
            self._batch.draw(shader)
        gpu.state.depth_test_set("NONE")
        gpu.state.blend_set("NONE")
