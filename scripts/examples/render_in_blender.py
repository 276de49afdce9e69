"""Run the panel's Render operator in background mode. The extension must be installed and enabled.

blender --background model.blend --python-exit-code 1 --python render_in_blender.py -- morph.mp4 [WIDTH]
"""

import sys
from pathlib import Path
from typing import Any

import bpy

output_path, *optional_arguments = sys.argv[sys.argv.index("--") + 1 :]
operators: Any = bpy.ops
context: Any = bpy.context

settings = context.scene.morphwright_render
settings.output = str(Path(output_path).absolute())
settings.sequence.sequence = "walk"
settings.sequence.turntable = True
settings.sequence.use_count = True
settings.sequence.count = 4
if optional_arguments:
    settings.picture.use_width = True
    settings.picture.width = int(optional_arguments[0])
# Render the active object. With `as_saved`, a second run reuses the frames that the first one completed.
operators.morphwright.render(as_saved=True)
