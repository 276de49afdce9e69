"""Finding the shape keys that close a template's eyes, and deciding whether a scan's eyes are shut."""

import numpy as np

from ..arrays import Array, compute_norms, dot, normalise_vectors
from ..geometry.camera import Camera
from ..geometry.closest import build_kdtree
from ..geometry.mesh import Mesh
from ..geometry.point_cloud import OrientedPointCloud
from ..geometry.raster import rasterise_mesh
from .deformation import TemplateDeformation
from .parameters import KEYS
from .parts import RigidPart, TemplateParts

_IMAGE_SIZE = 48
# Lengths in eyeball radii: the geometry that can cover the eye, and the length of a unit difference in normal.
_REGION_RADIUS = 2.5
_NORMAL_SCALE = 0.3


def find_blink_keys(parts: TemplateParts, key_offsets: Array) -> dict[int, list[int]]:
    """Return, by the index of each blink among (K, V, 3) `key_offsets`, the indices of the rigid parts that it covers.

    Of several keys that cover an eyeball, the blink is the one that moves the template least.
    """
    blink_keys: dict[int, list[int]] = {}
    welded_offsets = key_offsets[:, parts.welded.welded_to_source]
    for part_index, part in enumerate(parts.rigid_parts):
        if not part.is_eyeball or not len(key_offsets):
            continue
        exposure = _count_exposed_pixels(parts, part, parts.mesh.vertices)
        is_eyelid = part.contact_weights > 0
        for key_index in np.argsort(compute_norms(welded_offsets).sum(axis=1)).tolist() if exposure else ():
            offsets = welded_offsets[key_index]
            if not offsets[is_eyelid].any():
                continue
            if _count_exposed_pixels(parts, part, parts.mesh.vertices + offsets) < KEYS.max_blink_exposure * exposure:
                blink_keys.setdefault(key_index, []).append(part_index)
                break
    return blink_keys


def compute_eye_error(deformation: TemplateDeformation, part_index: int, scan: OrientedPointCloud) -> float:
    """Return the mean distance, in position and normal, from `scan` to the front of one eye and its lids."""
    parts = deformation.parts
    part = parts.rigid_parts[part_index]
    transform = deformation.transforms[part_index]
    camera = _create_camera(
        transform(part.centre), part.radius * transform.scale, transform.rotation @ compute_gaze(parts, part)
    )
    mesh = Mesh(deformation.vertices, select_faces_near(parts, part))
    front = OrientedPointCloud.from_samples(mesh, rasterise_mesh(mesh, camera).compute_surface_points())
    scan = scan.select(np.argsort(compute_norms(scan.points - camera.target))[:4000])
    normal_scale = _NORMAL_SCALE * part.radius
    tree = build_kdtree(scan.embed_with_normals(normal_scale))
    return float(tree.query(front.embed_with_normals(normal_scale))[0].mean())


def compute_gaze(parts: TemplateParts, part: RigidPart) -> Array:
    """Return the (3,) direction from the centre of an eyeball to the visible skin that is nearest to it."""
    distances = np.where(parts.is_visible, part.distances, np.inf)
    is_near = distances < distances.min() + 0.2
    return normalise_vectors((parts.mesh.vertices[is_near] - part.centre).mean(axis=0))


def _create_camera(centre: Array, radius: float, direction: Array) -> Camera:
    right = np.linalg.svd(direction[None])[2][1]
    rotation = np.stack([right, np.cross(direction, right), direction])
    return Camera(rotation, centre, _IMAGE_SIZE / (1.5 * radius), (_IMAGE_SIZE, _IMAGE_SIZE))


def select_faces_near(parts: TemplateParts, part: RigidPart) -> Array:
    """Return the (F, 3) faces of the rigid parts and of the skin around `part`."""
    offsets = parts.mesh.vertices - part.centre
    is_selected = (parts.is_skin | parts.is_rigid) & (dot(offsets, offsets) < (_REGION_RADIUS * part.radius) ** 2)
    return parts.mesh.faces[is_selected[parts.mesh.faces].any(axis=1)]


def _count_exposed_pixels(parts: TemplateParts, part: RigidPart, vertices: Array) -> int:
    mesh = Mesh(vertices, select_faces_near(parts, part))
    raster = rasterise_mesh(mesh, _create_camera(part.centre, part.radius, compute_gaze(parts, part)))
    return int(parts.is_rigid[mesh.faces[raster.face_indices[raster.mask], 0]].sum())
