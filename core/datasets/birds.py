"""Toy birds for the demo, each meshed on a different grid so that no two share a topology.

They stand on the XY plane and face -Y.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..geometry.mesh import Mesh
from .round_cones import ConeUnion, RoundCone, make_direction


@dataclass(frozen=True)
class BirdParameters:
    """Lengths are in typical body radii, angles in degrees above the horizontal, and colours in hexadecimal sRGB."""

    name: str
    back_colour: str
    breast_colour: str
    head_colour: str
    wing_colour: str
    beak_colour: str
    body_radius: float = 1.0
    body_length: float = 0.5
    body_angle: float = 35
    neck_length: float = 1.0
    head_radius: float = 0.68
    beak_length: float = 0.4
    beak_width: float = 0.19
    beak_depth: float = 0.19
    tail_length: float = 1.0
    tail_angle: float = 15
    crest_length: float = 0.0


BIRDS = (
    BirdParameters(
        "robin", "a9825c", "f4792b", "b8905f", "7a5a3f", "6b5140",
        body_angle=38, tail_length=1.05, tail_angle=22,
    ),
    BirdParameters(
        "chick", "ffd53d", "ffe98f", "ffd53d", "f7b32b", "f77f1b",
        body_length=0.2, body_angle=42, neck_length=1.12, head_radius=0.86, beak_length=0.28, tail_length=0.5,
    ),
    BirdParameters(
        "cardinal", "d9302f", "f2645a", "e23a34", "9c1f27", "ffb03b",
        body_radius=0.84, body_length=0.7, body_angle=42, neck_length=0.95, head_radius=0.62,
        beak_length=0.34, beak_width=0.22, beak_depth=0.24, tail_length=1.35, tail_angle=5, crest_length=0.36,
    ),
    BirdParameters(
        "duck", "cfc6b8", "a5623c", "1f9d6b", "6b7fa8", "ffc42e",
        body_radius=1.02, body_length=0.7, body_angle=30, neck_length=1.35, head_radius=0.64,
        beak_length=0.48, beak_width=0.3, beak_depth=0.16, tail_length=0.6, tail_angle=28,
    ),
    BirdParameters(
        "penguin", "41506b", "fbfaf5", "56688a", "2c374d", "ff9d2e",
        body_radius=1.04, body_length=0.9, body_angle=58, neck_length=0.9, head_radius=0.7,
        beak_length=0.38, beak_width=0.18, beak_depth=0.18, tail_length=0.55, tail_angle=5,
    ),
    BirdParameters(
        "kingfisher", "18a5d6", "ff9a45", "2bb7e0", "1668b3", "e8632c",
        body_radius=0.84, body_length=0.6, body_angle=46, neck_length=0.98, head_radius=0.72,
        beak_length=0.62, beak_width=0.2, beak_depth=0.21, tail_length=0.8, tail_angle=8,
    ),
)  # fmt: skip


def create_bird_mesh(bird: BirdParameters, cell_size: float = 0.06) -> Mesh:
    """Return a coloured mesh of quads about `cell_size` wide."""
    return replace(ConeUnion(_create_cones(bird), is_mirrored=True).create_mesh(cell_size), name=bird.name)


def create_bird_meshes(cell_size: float = 0.06) -> list[Mesh]:
    """Return a mesh for each of `BIRDS`, with quads about `cell_size` wide."""
    return [create_bird_mesh(bird, cell_size * (0.94 + 0.025 * index)) for index, bird in enumerate(BIRDS)]


def _create_cones(bird: BirdParameters) -> list[RoundCone]:
    body_radius = bird.body_radius
    head_radius = bird.head_radius
    x_axis = np.array([1.0, 0, 0])
    spine_direction = make_direction(bird.body_angle)
    breast_direction = make_direction(bird.body_angle / 2 - 45)
    rump = np.array([0, 0.2, 0.25 + 0.85 * body_radius])
    chest = rump + bird.body_length * spine_direction
    belly = rump + 0.2 * breast_direction
    breast = chest + 0.24 * breast_direction
    head = chest + bird.neck_length * make_direction(52 + 0.4 * bird.body_angle)
    eye = head + (head_radius - 0.08) * (0.68 * x_axis + 0.74 * make_direction(22))
    beak_base = head + 0.9 * head_radius * make_direction(-6)
    beak_tip = beak_base + bird.beak_length * make_direction(-8)
    beak_scales = (bird.beak_width / 0.2, 1, bird.beak_depth / 0.2)
    crest_base = head + 0.5 * head_radius * make_direction(100)
    crest_tip = crest_base + (0.05 + 1.4 * bird.crest_length) * make_direction(125)
    tail_base = rump + 0.5 * body_radius * make_direction(185 + 0.4 * bird.body_angle)
    tail_tip = tail_base + (bird.tail_length + 0.3) * make_direction(180 - bird.tail_angle)
    shoulder = chest + 0.8 * body_radius * x_axis
    wing_tip = rump + 0.86 * body_radius * x_axis - 0.6 * make_direction(0.8 * bird.body_angle)
    hip = rump + 0.3 * bird.body_length * spine_direction + 0.4 * x_axis
    heel = np.array([0.42, hip[1], 0.09])
    toe = heel + 0.1 * x_axis + 0.45 * make_direction(0)
    return [
        RoundCone(rump, chest, (0.9 * body_radius, 0.92 * body_radius), bird.back_colour, 0.1),
        RoundCone(belly, breast, (0.76 * body_radius, 0.8 * body_radius), bird.breast_colour, 0.15),
        RoundCone(tail_base, tail_tip, (0.36, 0.13), bird.back_colour, 0.3, (1.5, 1, 1)),
        RoundCone(head, head, (head_radius, head_radius), bird.head_colour, 0.3),
        RoundCone(crest_base, crest_tip, (0.46 * head_radius, 0.12), bird.head_colour, 0.15),
        RoundCone(shoulder, wing_tip, (0.56 * body_radius, 0.2), bird.wing_colour, 0.06, (0.5, 1, 1)),
        RoundCone(beak_base, beak_tip, (0.22, 0.05 + bird.beak_width**2), bird.beak_colour, 0.05, beak_scales),
        RoundCone(eye, eye, (0.16, 0.16), "15151c", 0.03),
        RoundCone(hip - 0.6 * make_direction(90), heel + 0.05 * make_direction(90), (0.13, 0.11), "f29a38", 0.08),
        RoundCone(heel, toe, (0.15, 0.2), "f29a38", 0.08, (1.1, 1, 0.55)),
    ]
