"""Run the panel's Build operator in background mode. The extension must be installed and enabled.

blender --background --python-exit-code 1 --python build_in_blender.py -- MESH_DIRECTORY model.blend
"""

import sys
from pathlib import Path
from typing import Any

import bpy

arguments = sys.argv[sys.argv.index("--") + 1 :]
mesh_directory, output_path = (Path(argument).absolute() for argument in arguments)
operators: Any = bpy.ops
context: Any = bpy.context

bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
operators.morphwright.add_files(directory=str(mesh_directory))
context.scene.morphwright.build.rounds = 1
operators.morphwright.build()

shape_keys = context.active_object.data.shape_keys.key_blocks
shape_keys["Mode 1"].value = 1.5
print("Sliders:", ", ".join(key.name for key in shape_keys[1:]))
bpy.ops.wm.save_as_mainfile(filepath=str(output_path))
