"""Toy quadrupeds for the demo: textured meshes of unlike proportions, poses and topology. The first has a skeleton."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse

from ..arrays import Array
from ..baking.sampling import CHANNEL_DEFAULTS
from ..baking.texture_set import encode_texture_set
from ..baking.unwrap import unwrap_mesh
from ..geometry.closest import build_kdtree, sample_farthest_points
from ..geometry.mesh import Mesh
from ..geometry.provenance import CoordinateFrame
from ..geometry.shaders import TextureBlend
from ..geometry.similarity import Similarity
from ..geometry.skeleton import Skeleton, pack_weights
from ..geometry.texels import rasterise_uv_tile
from .creature_anatomy import (
    Bone,
    CreatureParameters,
    compute_bone_transforms,
    create_bones,
    create_trot_pose,
    transform_cones,
)
from .round_cones import ConeUnion, parse_colour

TROT_CYCLE_FRAMES = 20
_TEXTURE_SIZE = 512
_UV_NAME = "UVMap"
_SKIN_WEIGHT_WIDTH = 0.04
_MIN_SKIN_WEIGHT = 0.05
_COLOUR_BORDER_WIDTH = 0.004
_MARKING_COUNT = 90
_TROT_CYCLE_COUNT = 12
_LEAP = {"front thigh": -55, "front shin": 35, "hind thigh": 42, "hind paw": 25}

CREATURES = (
    CreatureParameters("fox", "ee7d2e", "fff4e2", "4a3029", tail_length=1.05, tail_radius=0.19),
    CreatureParameters(
        "giraffe", "f9e2a8", "fbeecb", "5b3d28", "patches", "c87a2c",
        body_length=0.95, leg_length=1.3, leg_radius=0.1, neck_length=1.45, neck_angle=62, head_radius=0.31,
        snout_length=0.34, snout_radius=0.15, ear_length=0.26, tail_length=0.6,
        pose={"front thigh.L": -38, "front shin.L": 55, "hind thigh.L": 24, "hind shin.L": 18},
    ),
    CreatureParameters(
        "pig", "f6a9ae", "fbc9c6", "7d5552", nose_colour="d9667a",
        body_radius=0.66, body_length=0.9, leg_length=0.46, leg_radius=0.14, neck_length=0.62, neck_angle=22,
        head_radius=0.48, snout_length=0.3, snout_radius=0.21, ear_length=0.3, tail_length=0.42,
    ),
    CreatureParameters(
        "tiger", "f59a23", "fffaf0", "fffaf0", "stripes",
        body_radius=0.48, body_length=1.35, leg_radius=0.15, neck_length=0.62, neck_angle=40, head_radius=0.45,
        snout_length=0.18, snout_radius=0.18, ear_length=0.17, tail_length=1.2,
        pose={"body": -14, **{f"{name}.{side}": angle for name, angle in _LEAP.items() for side in "LR"}},
    ),
    CreatureParameters(
        "dalmatian", "fbfaf7", "fbfaf7", "fbfaf7", "spots",
        body_radius=0.36, body_length=1.3, leg_length=0.85, leg_radius=0.1, neck_length=0.72, head_radius=0.34,
        snout_length=0.36, snout_radius=0.15, ear_length=0.24, tail_length=0.75,
        pose={"front thigh.L": -65, "front shin.L": 75, "neck": -10, "tail": 30},
    ),
)  # fmt: skip


def create_creature_meshes(cell_size: float = 0.06) -> list[Mesh]:
    """Return a mesh for each of `CREATURES`, with quads about `cell_size` wide."""
    meshes = [_create_mesh(creature, cell_size * (0.94 + 0.03 * index)) for index, creature in enumerate(CREATURES)]
    return [replace(meshes[0], skeleton=_create_skeleton(create_bones(CREATURES[0]), meshes[0].vertices)), *meshes[1:]]


def create_trot_animation() -> Array:
    """Return the (F, B, 4, 4) transforms of the first creature's bones, for a trot that starts and ends at rest."""
    bones = create_bones(CREATURES[0])
    phases = np.arange(_TROT_CYCLE_COUNT * TROT_CYCLE_FRAMES + 1) / TROT_CYCLE_FRAMES
    amplitudes = np.minimum(2 * np.minimum(phases, phases[::-1]), 1)
    poses = map(create_trot_pose, phases, amplitudes)
    return np.array([[item.matrix for item in compute_bone_transforms(bones, pose).values()] for pose in poses])


def _create_mesh(creature: CreatureParameters, cell_size: float) -> Mesh:
    bones = create_bones(creature)
    transforms = compute_bone_transforms(bones, creature.pose)
    body = ConeUnion(transform_cones(bones, transforms))
    mesh = body.create_mesh(cell_size)
    layout = replace(mesh.polygons, corner_data={_UV_NAME: unwrap_mesh(mesh, _TEXTURE_SIZE)})
    mesh = replace(mesh, name=creature.name, layout=layout, frame=CoordinateFrame("Z"))
    texels = rasterise_uv_tile(mesh, _TEXTURE_SIZE, _UV_NAME)
    assert texels
    interpolation = texels.points.build_interpolation_matrix(mesh)
    colours = body.compute_colours(interpolation @ mesh.vertices, _COLOUR_BORDER_WIDTH)
    if creature.pattern:
        weights = _compute_skin_weights(bones, transforms, mesh.vertices)
        rest_vertices = np.einsum(
            "vb,bvi->vi", weights, [item.inverse()(mesh.vertices) for item in transforms.values()]
        )
        depths = _compute_marking_depths(creature.pattern, interpolation @ rest_vertices, rest_vertices)
        is_coat = np.abs(colours - parse_colour(creature.coat_colour)).max(axis=1) < 0.02
        face_weights = (interpolation @ weights[:, list(bones).index("head")]).clip(0, 1)
        opacities = is_coat * np.clip((depths - 0.12 * face_weights**4) / (2 * _COLOUR_BORDER_WIDTH), 0, 1)
        colours += opacities[:, None] * (parse_colour(creature.pattern_colour) - colours)
    maps = {channel: np.array([values]) for channel, values in CHANNEL_DEFAULTS.items()}
    maps |= {"colour": colours, "normal": np.array([[0, 0, 1.0]])}
    blend = TextureBlend(_UV_NAME, (encode_texture_set(maps, texels),), np.ones(1), np.ones(1))
    return mesh.with_textured_colours(mesh.colours, blend)


def _compute_marking_depths(pattern: str, points: Array, vertices: Array) -> Array:
    """Return (N,) how far (N, 3) `points` lie inside the markings of a body with (V, 3) `vertices`, both at rest."""
    if pattern == "stripes":
        x, y, z = points.T
        # The stripes ring the trunk, and below it the legs.
        lengths = y + 0.05 * np.sin(5 * z + 3 * x) + np.minimum(z - 0.75, 0) * np.sign(y)
        return 0.045 * (np.sin(21 * lengths) - 0.45)
    centres = vertices[sample_farthest_points(vertices, _MARKING_COUNT)]
    distances, indices = build_kdtree(centres).query(points, 2)
    if pattern == "patches":
        return (distances[:, 1] - distances[:, 0]) / 2 - 0.02
    return np.random.default_rng(0).uniform(0.035, 0.105, len(centres))[indices[:, 0]] - distances[:, 0]


def _compute_skin_weights(bones: Mapping[str, Bone], transforms: Mapping[str, Similarity], vertices: Array) -> Array:
    """Return (V, B) weights, by the distances of the posed (V, 3) `vertices` from each bone's cones."""
    distances = [
        np.min([cone.compute_signed_distances(transforms[name].inverse()(vertices)) for cone in bone.cones], axis=0)
        for name, bone in bones.items()
    ]
    weights = np.exp((np.min(distances, axis=0) - distances).T / _SKIN_WEIGHT_WIDTH)
    weights = np.maximum(weights - _MIN_SKIN_WEIGHT, 0)
    return weights / weights.sum(axis=1, keepdims=True)


def _create_skeleton(bones: Mapping[str, Bone], vertices: Array) -> Skeleton:
    weights = _compute_skin_weights(bones, dict.fromkeys(bones, Similarity()), vertices)
    parents = np.array([["", *bones].index(bone.parent) - 1 for bone in bones.values()])
    endpoints = np.array([[bone.head, bone.tail] for bone in bones.values()])
    return Skeleton(tuple(bones), parents, endpoints, vertices, *pack_weights(sparse.csr_array(weights)))
