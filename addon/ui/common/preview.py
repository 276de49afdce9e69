"""A viewport overlay of the template during registration. It adds nothing to the scene."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import bpy

from ....core.progress import Status
from .viewport import redraw_viewports

if TYPE_CHECKING:
    from ....core.arrays import Array
    from ....core.geometry.mesh import Mesh

_PREVIEW_COLOUR = (1.0, 0.55, 0.1)
# (depth test, alpha) for the visible fragments, then for the occluded fragments.
_DRAW_PASSES: Any = (("LESS_EQUAL", 0.8), ("GREATER", 0.2))
_MAX_FACES = 200_000


@contextmanager
def show_registration_preview(
    template: "Mesh", target_matrices: Mapping[str, "Array"]
) -> Iterator[Callable[[Status], None] | None]:
    """Yield a `Task.on_status` callback that draws `Status.preview_vertices`, or None in background mode.

    `target_matrices` maps each target name to its (4, 4) local-to-world matrix. The task may refine `template`.
    """
    if bpy.app.background:
        yield None
        return
    import gpu
    import numpy as np
    from gpu_extras.batch import batch_for_shader

    from ....core.geometry.backdrop import get_subject
    from ....core.geometry.mesh import Mesh
    from ....core.models.reference import refine_reference
    from ....core.registration.constraints import Controls
    from ...scene.arrays import transform_points

    template = get_subject(template)
    preview_mesh: Any = None
    batches: dict[str, Any] = {}

    def update_preview(status: Status) -> None:
        nonlocal template, preview_mesh
        if status.preview_vertices is None or status.target_name not in target_matrices:
            return
        if len(template.vertices) < len(status.preview_vertices):
            template = refine_reference(template, Controls())[0]
        if len(template.vertices) == len(status.preview_vertices):
            face_stride = 1 + len(template.faces) // _MAX_FACES
            world_vertices = transform_points(target_matrices[status.target_name], status.preview_vertices)
            preview_mesh = Mesh(world_vertices, template.faces[::face_stride])
            batches.clear()
            redraw_viewports()

    def create_batch(shader: Any, alpha: float) -> Any:
        context: Any = bpy.context
        view_direction = np.array(context.region_data.view_matrix)[2, :3]
        diffuse = np.abs(preview_mesh.vertex_normals @ view_direction)
        rgb = np.outer(0.3 + 0.7 * diffuse, _PREVIEW_COLOUR)
        rgba = np.column_stack([rgb, np.full(len(rgb), alpha)])
        attributes: Any = {"pos": preview_mesh.vertices.astype(np.float32), "color": rgba.astype(np.float32)}
        return batch_for_shader(shader, "TRIS", attributes, indices=preview_mesh.faces.astype(np.int32))

    def draw_preview() -> None:
        shader: Any = gpu.shader.from_builtin("SMOOTH_COLOR")
        gpu.state.blend_set("ALPHA")
        for depth_test, alpha in _DRAW_PASSES if preview_mesh else ():
            if depth_test not in batches:
                batches[depth_test] = create_batch(shader, alpha)
            gpu.state.depth_test_set(depth_test)
            gpu.state.depth_mask_set(depth_test == "LESS_EQUAL")
            batches[depth_test].draw(shader)
        gpu.state.depth_test_set("NONE")
        gpu.state.blend_set("NONE")

    handler: Any = bpy.types.SpaceView3D.draw_handler_add(draw_preview, (), "WINDOW", "POST_VIEW")
    try:
        yield update_preview
    finally:
        bpy.types.SpaceView3D.draw_handler_remove(handler, "WINDOW")
