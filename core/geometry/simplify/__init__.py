"""Mesh decimation by quadric-error edge collapses, and levels of detail."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...arguments import require_range, validate_arguments
from ...errors import InputError
from ...progress import ProgressCallback, Status, ignore_progress
from ..closest import SurfaceIndex
from ..mesh import Mesh
from ..surface_points import sample_surface
from .passes import DecimationState, run_passes
from .uv_transfer import transfer_uvs_and_materials

DEFAULT_EVENNESS = 1e-4
# A level whose distance exceeds this fraction of the diagonal has begun to lose limbs and other features.
DEFAULT_DECIMATION_TOLERANCE = 0.003
_MIN_LEVEL_FACE_COUNT = 50
_DISTANCE_SAMPLE_COUNT = 4000


@dataclass(frozen=True, eq=False)
class DetailLevel:
    """A mesh, and its symmetric mean distance from the original as a fraction of the original's diagonal."""

    mesh: Mesh
    distance: float


@validate_arguments(faces=require_range(1), evenness=require_range(0))
def simplify(
    mesh: Mesh, faces: int, *, evenness: float = DEFAULT_EVENNESS, progress: ProgressCallback = ignore_progress
) -> Mesh:
    """Decimate `mesh` to at most `faces` triangles, or to the minimum that preserves its topology.

    Boundaries, colours, UVs and materials are preserved, and split vertices are welded.
    Unused and non-finite vertices, duplicate faces and
    negligible components are removed. An `evenness` near 1 gives triangles of more uniform size and shape, at a cost
    in accuracy. A mesh with at most `faces` triangles is returned unchanged.
    """
    if len(mesh.faces) <= faces:
        return mesh
    return next(_iterate_decimated_meshes(DecimationState.from_mesh(mesh), [faces], evenness, progress))


@validate_arguments(cut_level=require_range(0), evenness=require_range(0))
def detail_levels(
    mesh: Mesh,
    cut_level: float | None = None,
    *,
    faces: Sequence[int] | None = None,
    evenness: float = DEFAULT_EVENNESS,
    progress: ProgressCallback = ignore_progress,
) -> tuple[DetailLevel, ...]:
    """Return `mesh`, then decimated levels that each have a quarter of the previous level's faces.

    `cut_level` is the decimation tolerance: the maximum `DetailLevel.distance`. If `faces` is given, the levels have
    those face counts instead, at any distance.
    """
    state = DecimationState.from_mesh(mesh)
    original = state.to_mesh()
    tolerance = DEFAULT_DECIMATION_TOLERANCE if cut_level is None else cut_level
    face_counts = select_level_face_counts(len(original.faces), faces)
    original_index = SurfaceIndex(original)
    original_samples = sample_surface(original, _DISTANCE_SAMPLE_COUNT).interpolate_positions(original)
    levels = [DetailLevel(mesh, 0.0)]
    for decimated in _iterate_decimated_meshes(state, face_counts, evenness, progress):
        samples = sample_surface(decimated, _DISTANCE_SAMPLE_COUNT).interpolate_positions(decimated)
        forward_distance = original_index.find_closest_points(samples)[1].mean()
        backward_distance = SurfaceIndex(decimated).find_closest_points(original_samples)[1].mean()
        distance = float(forward_distance + backward_distance) / 2 / original.diagonal
        if faces is None and (distance > tolerance or len(decimated.faces) > 0.75 * len(levels[-1].mesh.faces)):
            break
        levels.append(DetailLevel(decimated, distance))
    return tuple(levels)


def select_level_face_counts(face_count: int, faces: Sequence[int] | None) -> list[int]:
    """Return the descending face counts that `detail_levels` tries for a mesh of `face_count` triangles."""
    if faces is not None:
        return sorted(set(faces), reverse=True)
    face_counts = [face_count // 4**level_index for level_index in range(1, 16)]
    return [count for count in face_counts if count >= _MIN_LEVEL_FACE_COUNT]


def _iterate_decimated_meshes(
    state: DecimationState, target_face_counts: Sequence[int], evenness: float, progress: ProgressCallback
) -> Iterator[Mesh]:
    """Yield a mesh for each of the descending `target_face_counts`."""
    initial_face_count = state.faces.shape[1]

    def report_face_count(face_count: int) -> None:
        fraction = (initial_face_count - face_count) / (initial_face_count - target_face_counts[-1])
        progress(Status(fraction, "Simplifying"))

    for target_face_count in target_face_counts:
        if target_face_count < 1:
            raise InputError(f"{state.source.name}: expected at least 1 face to simplify to, got {target_face_count}")
        state = run_passes(state, target_face_count, evenness, report_face_count)
        yield transfer_uvs_and_materials(state.to_mesh(), state.source)
