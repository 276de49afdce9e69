"""Timing of the documented library calls, excluding imports."""

import ast
import inspect
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from morphwright import core
from morphwright.addon.files import aligned_scans, images, meshes, models, morph_targets, registered
from morphwright.addon.session import reset_session, start_blender
from morphwright.core import MorphableModel
from morphwright.core.formats.landmarks import read_landmarks, write_landmarks
from morphwright.core.formats.tables.clicks import read_clicks
from morphwright.core.geometry.mesh import Part
from morphwright.core.geometry.parts import assign_parts
from morphwright.core.geometry.primitives import sphere
from morphwright.core.geometry.simplify import detail_levels
from morphwright.core.landmarks import carry, classify, distribution, grids, missing, outlines, spline, superimpose
from morphwright.core.landmarks.images import morph_images, warp_image
from morphwright.core.landmarks.sliding import Sliding
from morphwright.core.landmarks.specimens import Landmarks
from morphwright.core.models import update
from morphwright.core.models.posterior import Drag
from morphwright.core.models.sampling import draw_samples
from morphwright.core.rendering.settings import PictureSettings, SequenceSettings
from morphwright.core.report.anova import compute_procrustes_anova
from morphwright.core.report.page import write_report
from morphwright.core.sketch import fit, ink, photo
from morphwright.core.sketch.reconstruction import predict
from morphwright.core.sliders import attributes, measures, regions

from .timing import INSTANT_BUDGET, JOB_BUDGET, STEP_BUDGET, TimingRecorder

DOCS_DIRECTORY = Path(__file__).resolve().parents[3] / "docs"

type TimeCall = Callable[..., Any]


def list_entry_points() -> Iterator[str]:
    """Yield the names of the functions in `morphwright.core`, and of those that the manual's code blocks import."""
    imports = [("morphwright.core", name) for name in core.__all__]
    for path in DOCS_DIRECTORY.glob("*.md"):
        for code_block in re.findall(r"```python\n(.*?)```", path.read_text(encoding="utf-8"), re.DOTALL):
            statements = [node for node in ast.parse(code_block).body if isinstance(node, ast.ImportFrom)]
            imports += [(str(statement.module), alias.name) for statement in statements for alias in statement.names]
    for module_name, name in imports:
        if module_name.startswith("morphwright") and inspect.isfunction(getattr(import_module(module_name), name)):
            yield name


def time_entry_points(recorder: TimingRecorder) -> None:
    def time_call(budget: float, function: Callable[..., Any], *args: Any, case: str = "", **kwargs: Any) -> Any:
        label = f"{function.__name__}, {case}" if case else function.__name__
        return recorder.time_call(label, budget, function, *args, **kwargs)

    time_call(STEP_BUDGET, start_blender)
    model = time_call(STEP_BUDGET, MorphableModel.load, "model.npz")
    for time_group in (_time_registration, _time_model, _time_files, _time_scene, _time_landmarks, _time_images):
        time_group(time_call, model)


def _time_registration(time_call: TimeCall, model: MorphableModel) -> None:
    scans = [meshes.read_mesh(path) for path in sorted(Path("scans").iterdir())]
    time_call(JOB_BUDGET, core.warp, *scans[:2])
    time_call(JOB_BUDGET, core.build_model, scans)
    time_call(INSTANT_BUDGET, core.local_runner, 2).close()
    time_call(STEP_BUDGET, core.simplify, scans[0], len(scans[0].faces) // 50)
    time_call(JOB_BUDGET, detail_levels, scans[0])
    time_call(STEP_BUDGET, sphere, len(scans[0].vertices))
    time_call(JOB_BUDGET, update.put_example, model, scans[0])
    time_call(STEP_BUDGET, update.include_example, model, 1, False)
    time_call(STEP_BUDGET, update.remove_example, model, 1)
    time_call(JOB_BUDGET, model.match, scans[0], case="first call")
    time_call(JOB_BUDGET, model.match, meshes.read_mesh("part.ply"), case="a partial scan")


def _time_model(time_call: TimeCall, model: MorphableModel) -> None:
    coefficients = time_call(INSTANT_BUDGET, model.sample, 1000, seed=0)
    time_call(INSTANT_BUDGET, model.log_likelihood, coefficients)
    instance = time_call(INSTANT_BUDGET, model.instance, coefficients[0])
    time_call(STEP_BUDGET, model.coefficients, instance, align=True)
    time_call(INSTANT_BUDGET, model.example, 1)
    time_call(INSTANT_BUDGET, model.apply_coat, instance, 1)
    is_cap = model.mean.vertices[:, 2] > 0.9 * model.mean.vertices[:, 2].max()
    capped_model = replace(model, mean=assign_parts(model.mean, is_cap, (Part("cap", is_optional=True),)))
    time_call(STEP_BUDGET, capped_model.scale_part, instance, "cap", 0.5)
    time_call(INSTANT_BUDGET, model.truncate, 3)
    time_call(STEP_BUDGET, model.posterior, [100], model.mean.vertices[[100]] + 0.02)
    drag = time_call(INSTANT_BUDGET, Drag, model, [2000, 100])
    time_call(INSTANT_BUDGET, drag.to, drag.grabbed + 0.02, case="of a drag")
    time_call(INSTANT_BUDGET, measures.volume, model.mean)
    time_call(
        STEP_BUDGET, attributes.attribute_sliders, model, {"age": list(model.scores[:, 1])}, {"size": measures.volume}
    )
    weights = time_call(STEP_BUDGET, regions.region_weights, model.mean, [0, 1], radius=0.3)
    time_call(
        INSTANT_BUDGET, model.with_sliders, time_call(STEP_BUDGET, regions.region_sliders, model, "crown", weights)
    )
    time_call(JOB_BUDGET, compute_procrustes_anova, model, {"age": list(model.scores[:, 1])}, "log(size) + age")
    time_call(JOB_BUDGET, write_report, Path("output/report.html"), model)


def _time_files(time_call: TimeCall, model: MorphableModel) -> None:
    for suffix in ("ply", "obj", "glb", "fbx", "usdc"):
        time_call(STEP_BUDGET, meshes.write_mesh, f"output/mesh.{suffix}", model.mean, case=suffix)
        time_call(STEP_BUDGET, meshes.read_mesh, f"output/mesh.{suffix}", case=suffix)
    time_call(JOB_BUDGET, meshes.write_crowd, "output/crowd.glb", dict.fromkeys("abcd", model.mean), case="4 as glb")
    time_call(STEP_BUDGET, draw_samples, model, 9)
    time_call(INSTANT_BUDGET, meshes.up_axis, "output/mesh.fbx")
    time_call(STEP_BUDGET, model.save, "output/model.npz")
    for suffix in ("blend", "h5.json"):
        time_call(STEP_BUDGET, models.save_model, f"output/model.{suffix}", model, case=suffix)
        time_call(STEP_BUDGET, models.load_model, f"output/model.{suffix}", case=suffix)
    time_call(JOB_BUDGET, morph_targets.export_model, "output/model.fbx", model, case="fbx")
    time_call(STEP_BUDGET, registered.export_registered, Path("output/aligned"), model, aligned=True)
    scan_paths = [Path("output/registered") / "shape0.ply"]
    registered.export_registered(scan_paths[0].parent, model)
    time_call(JOB_BUDGET, aligned_scans.export_aligned_scans, "output/scans", model, scan_paths)
    time_call(STEP_BUDGET, registered.export_particles, Path("output/particles"), model, 1024)


def _time_scene(time_call: TimeCall, model: MorphableModel) -> None:
    from morphwright.addon.render.files import render_file
    from morphwright.addon.render.shot_files import morph_files
    from morphwright.addon.scene.models import model_to_object, object_to_model
    from morphwright.addon.scene.read import object_to_mesh
    from morphwright.addon.scene.sliders import set_sliders
    from morphwright.addon.scene.write import mesh_to_object

    time_call(STEP_BUDGET, object_to_mesh, time_call(STEP_BUDGET, mesh_to_object, model.mean))
    obj = time_call(STEP_BUDGET, model_to_object, model)
    time_call(INSTANT_BUDGET, set_sliders, obj, [1, -1])
    time_call(STEP_BUDGET, object_to_model, obj)
    reset_session()
    time_call(JOB_BUDGET, morph_files, ["scans/0.ply", "scans/1.ply"], "output/shot.blend", case="as .blend")
    sequence_settings = SequenceSettings("still")
    image_settings = PictureSettings(width=160)
    time_call(
        JOB_BUDGET,
        render_file,
        Path("model.npz"),
        Path("output/still.png"),
        sequence_settings,
        image_settings,
        case="160 pixels",
    )


def _time_landmarks(time_call: TimeCall, model: MorphableModel) -> None:
    landmarks = time_call(STEP_BUDGET, read_landmarks, "leaves.tps")
    time_call(STEP_BUDGET, write_landmarks, "output/leaves.csv", landmarks)
    points = landmarks.points
    superimposition = time_call(STEP_BUDGET, superimpose.superimpose, landmarks)
    time_call(
        STEP_BUDGET, superimpose.superimpose, landmarks, sliding=Sliding(curves=(tuple(range(15)),)), case="sliding"
    )
    time_call(INSTANT_BUDGET, superimpose.procrustes_distance, *points[:2])
    time_call(INSTANT_BUDGET, superimpose.ordinary_procrustes, *points[:2])
    time_call(INSTANT_BUDGET, superimpose.centroid_size, points)
    time_call(STEP_BUDGET, superimpose.distance_matrix, superimposition)
    time_call(STEP_BUDGET, distribution.point_model, superimposition)
    missing_mask = np.random.default_rng(0).random((*points.shape[:2], 1)) < 0.03
    time_call(STEP_BUDGET, missing.estimate_missing, Landmarks.of(np.where(missing_mask, np.nan, points)))
    outlined_specimens = tuple(
        replace(specimen, points=specimen.points[::7], curves=(specimen.points,)) for specimen in landmarks.specimens
    )
    time_call(STEP_BUDGET, outlines.add_outline_points, Landmarks(outlined_specimens), 5)
    time_call(INSTANT_BUDGET, outlines.points_between, points[0], points[0, ::7], 5)
    time_call(STEP_BUDGET, spline.warp_mesh, time_call(INSTANT_BUDGET, spline.fit_spline, *points[:2]), model.mean)
    time_call(INSTANT_BUDGET, spline.bending_matrix, points[0])
    time_call(INSTANT_BUDGET, grids.deformation_grid, *points[:2])
    time_call(INSTANT_BUDGET, grids.grid_picture, {"first": points[0]}, points[1], np.array([[0, 1]]))
    for method in ("lda", "bending"):
        classifier = time_call(
            STEP_BUDGET, classify.train, landmarks, ["oval", "egg"] * (len(points) // 2), method, case=method
        )
        time_call(STEP_BUDGET, classifier.rank, landmarks, case=method)
    time_call(STEP_BUDGET, classify.train_on_model, model, ["odd", "even"] * (len(model.examples) // 2))
    time_call(STEP_BUDGET, carry.carry_landmarks, model, read_landmarks("base.csv").specimens[0])


def _time_images(time_call: TimeCall, model: MorphableModel) -> None:
    pixels = time_call(STEP_BUDGET, images.read_image, "photo.png")
    time_call(STEP_BUDGET, images.write_image, "output/photo.png", pixels)
    source, target = read_landmarks("leaves.tps").points[:2]
    time_call(STEP_BUDGET, warp_image, pixels, source, target)
    time_call(
        JOB_BUDGET, wraps(morph_images)(lambda: list(morph_images(pixels, pixels, source, target, 3))), case="3 frames"
    )
    drawing_images = {view: images.read_image(f"{view}.png") for view in ("front", "side")}
    drawings = {
        view: time_call(STEP_BUDGET, ink.find_drawing, image, case=view) for view, image in drawing_images.items()
    }
    time_call(JOB_BUDGET, fit.fit_drawings, model, drawings)
    time_call(JOB_BUDGET, photo.fit_photo, model, pixels, *read_clicks(Path("clicks.csv"), model.mean))
    time_call(JOB_BUDGET, predict.predict_mesh, Path("net.safetensors"), drawings)
