"""The bones and the body of a toy quadruped, which stands on the XY plane and faces -Y."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.transform import Rotation

from ..arrays import Array
from ..geometry.similarity import Similarity
from .round_cones import RoundCone, make_direction

type Pose = Mapping[str, float]
"""Degrees about X by bone name. A positive angle lowers a head and swings a leg backward."""

_X_AXIS = np.array([1.0, 0, 0])
_Z_AXIS = np.array([0, 0, 1.0])
_DARK_COLOUR = "1d1a1f"
_STRIDE_DEGREES = 24


@dataclass(frozen=True)
class CreatureParameters:
    """Angles are in degrees above the horizontal, and colours in hexadecimal sRGB."""

    name: str
    coat_colour: str
    belly_colour: str
    paw_colour: str
    pattern: str = ""
    pattern_colour: str = _DARK_COLOUR
    nose_colour: str = _DARK_COLOUR
    body_radius: float = 0.42
    body_length: float = 1.1
    leg_length: float = 0.75
    leg_radius: float = 0.11
    neck_length: float = 0.65
    neck_angle: float = 50
    head_radius: float = 0.38
    snout_length: float = 0.36
    snout_radius: float = 0.11
    ear_length: float = 0.34
    tail_length: float = 0.9
    tail_radius: float = 0.09
    pose: Pose = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Bone:
    """A bone from (3,) `head` to `tail`, and the `cones` that move with it. The root's `parent` is ""."""

    parent: str
    head: Array
    tail: Array
    cones: tuple[RoundCone, ...]


def create_bones(creature: CreatureParameters) -> dict[str, Bone]:
    """Return the bones in the rest pose by name, parents first."""
    radius = creature.body_radius
    coat = creature.coat_colour
    pelvis = np.array([0, creature.body_length / 2, creature.leg_length + 0.8 * radius])
    chest = pelvis * [0, -1, 1]
    neck_base = chest + 0.3 * radius * make_direction(creature.neck_angle)
    skull = neck_base + creature.neck_length * make_direction(creature.neck_angle)
    neck_radii = (0.75 * radius, min(0.6 * creature.head_radius + 0.1 * radius, 0.75 * radius))
    tail_base = pelvis + 0.8 * radius * make_direction(155)
    tail_middle = tail_base + 0.6 * creature.tail_length * make_direction(168)
    tail_tip = tail_middle + 0.4 * creature.tail_length * make_direction(150)
    tail_radius = creature.tail_radius
    drop = 0.2 * radius * _Z_AXIS
    trunk_cones = (
        RoundCone(pelvis, chest, (0.96 * radius, radius), coat, 0.1),
        RoundCone(0.5 * pelvis + 0.5 * chest - drop, chest - drop, (0.84 * radius,) * 2, creature.belly_colour, 0.08),
    )
    tail_cone = RoundCone(tail_base, tail_middle, (0.1, tail_radius), coat, 0.12)
    tip_cone = RoundCone(tail_middle, tail_tip, (0.93 * tail_radius, 0.08), creature.belly_colour, 0.03)
    bones = {
        "body": Bone("", pelvis, chest, trunk_cones),
        "neck": Bone("body", neck_base, skull, (RoundCone(neck_base, skull, neck_radii, coat, 0.12),)),
        "head": _create_head(creature, skull),
        "tail": Bone("body", tail_base, tail_middle, (tail_cone,)),
        "tail tip": Bone("tail", tail_middle, tail_tip, (tip_cone,)),
    }
    for side, sign in (("L", 1), ("R", -1)):
        offset = sign * (0.42 * radius + 0.9 * creature.leg_radius) * _X_AXIS - drop
        bones |= _create_leg(creature, f"front {{}}.{side}", chest + offset, 0.03)
        bones |= _create_leg(creature, f"hind {{}}.{side}", pelvis + offset, 0.12)
    return bones


def _create_head(creature: CreatureParameters, skull: Array) -> Bone:
    radius = creature.head_radius
    snout_base = skull + 0.5 * radius * make_direction(-35)
    snout_tip = snout_base + (0.15 * radius + creature.snout_length) * make_direction(-5)
    nose = snout_tip + 0.75 * creature.snout_radius * make_direction(25)
    cones = [
        RoundCone(skull, skull, (radius, radius), creature.coat_colour, 0.1),
        RoundCone(snout_base, snout_tip, (0.55 * radius, creature.snout_radius), creature.belly_colour, 0.08),
        RoundCone(nose, nose, (0.55 * creature.snout_radius,) * 2, creature.nose_colour, 0.02),
    ]
    for side in (_X_AXIS, -_X_AXIS):
        ear_base = skull + 0.75 * radius * (0.6 * side + 0.8 * make_direction(100))
        ear_tip = ear_base + creature.ear_length * (0.4 * side + 0.92 * _Z_AXIS)
        eye_direction = 0.55 * side + 0.835 * make_direction(22)
        eye = skull + 0.76 * radius * eye_direction
        pupil = eye + 0.16 * radius * (0.3 * side + 0.95 * make_direction(15))
        cones += [
            RoundCone(ear_base, ear_tip, (0.42 * radius, 0.075), creature.coat_colour, 0.04),
            RoundCone(eye, eye, (0.32 * radius,) * 2, "ffffff", 0.01),
            RoundCone(pupil, pupil, (0.195 * radius,) * 2, _DARK_COLOUR, 0.01),
        ]
    return Bone("neck", skull, snout_tip, tuple(cones))


def _create_leg(creature: CreatureParameters, name_format: str, hip: Array, knee_offset: float) -> dict[str, Bone]:
    radius = creature.leg_radius
    ankle = np.array([hip[0], hip[1], 1.1 * radius])
    knee = np.array([hip[0], hip[1] + knee_offset * creature.leg_length, 0.55 * creature.leg_length + 0.5 * radius])
    toe = ankle + 0.11 * make_direction(0)
    coat = creature.coat_colour
    thigh, shin, paw = map(name_format.format, ("thigh", "shin", "paw"))
    return {
        thigh: Bone(
            "body", hip, knee, (RoundCone(hip, knee, (radius + 0.25 * creature.body_radius, radius), coat, 0.08),)
        ),
        shin: Bone(thigh, knee, ankle, (RoundCone(knee, ankle, (radius, 0.9 * radius), coat, 0.02),)),
        paw: Bone(shin, ankle, toe, (RoundCone(ankle, toe, (1.1 * radius,) * 2, creature.paw_colour, 0.03),)),
    }


def compute_bone_transforms(bones: Mapping[str, Bone], pose: Pose) -> dict[str, Similarity]:
    """Return each bone's transform from the rest pose to `pose`, with the lowest point of the body on the floor."""
    transforms = {"": Similarity()}
    for name, bone in bones.items():
        rotation = Rotation.from_euler("x", pose.get(name, 0), degrees=True).as_matrix()
        transforms[name] = Similarity(rotation, offset=bone.head - rotation @ bone.head).compose(
            transforms[bone.parent]
        )
    cones = transform_cones(bones, transforms)
    lowest = min(min(cone.start[2] - cone.radii[0], cone.end[2] - cone.radii[1]) for cone in cones)
    return {name: transforms[name].compose(Similarity(offset=-lowest * _Z_AXIS)) for name in bones}


def transform_cones(bones: Mapping[str, Bone], transforms: Mapping[str, Similarity]) -> list[RoundCone]:
    return [
        replace(cone, start=transforms[name](cone.start), end=transforms[name](cone.end))
        for name, bone in bones.items()
        for cone in bone.cones
    ]


def create_trot_pose(phase: float, amplitude: float) -> Pose:
    """Return the pose of a trot after `phase` cycles. An `amplitude` of 0 gives the rest pose."""
    angle = 2 * np.pi * phase
    pose: dict[str, float] = {
        "neck": 4 * np.sin(2 * angle),
        "head": -4 * np.sin(2 * angle),
        "tail": 8 * np.cos(2 * angle),
    }
    for end, side, sign in (("front", "L", 1), ("hind", "R", 1), ("front", "R", -1), ("hind", "L", -1)):
        swing = sign * _STRIDE_DEGREES * np.sin(angle)
        lift = max(-sign * np.cos(angle), 0)
        pose[f"{end} thigh.{side}"] = swing - _STRIDE_DEGREES * lift
        pose[f"{end} shin.{side}"] = 2.6 * _STRIDE_DEGREES * lift
        pose[f"{end} paw.{side}"] = -swing * (1 - lift)
    return {name: amplitude * degrees for name, degrees in pose.items()}
