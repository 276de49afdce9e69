"""GUI scenario: run jobs that import files and bake a texture while the user's scene is displayed. Needs examples/."""

import sys
from pathlib import Path

import bpy

sys.path.append(str(Path(__file__).parent))
from input_driver import override_context, run_scenario, wait_for_job, wait_ticks


def run_job(operator):
    with override_context("WINDOW"):
        assert operator("INVOKE_DEFAULT") == {"RUNNING_MODAL"}
    yield from wait_for_job(operator.idname_py())
    yield from wait_ticks()


def iterate_steps():
    operators = bpy.ops.morphwright
    state = bpy.context.scene.morphwright
    operators.add_files(directory="examples")
    state.examples["base"].is_base = True
    state.build.rounds = 0
    state.texture_size = 64
    state.jobs = 2
    yield from run_job(operators.build)
    operators.bring_in(example="other")
    bpy.data.objects["other"].select_set(True)
    yield from run_job(operators.wrap)
    result = {name: sorted(getattr(bpy.data, name).keys()) for name in ("objects", "scenes", "libraries")}
    result["images"] = [image.name for image in bpy.data.images if image.source != "VIEWER"]
    result["mode"] = bpy.context.mode
    return result


run_scenario(iterate_steps())
