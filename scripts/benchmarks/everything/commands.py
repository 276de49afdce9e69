"""Timing of each command in a separate process, including interpreter start-up and imports."""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from morphwright.addon.cli import make_parser

from .timing import JOB_BUDGET, STEP_BUDGET, TimingRecorder, get_entry_point

DRAWING_OPTIONS = "--front front.png --side side.png"
# The budget and the arguments of each label.
COMMANDS = {
    "demo": (JOB_BUDGET, "-o out/demo"),
    "build": (JOB_BUDGET, "scans -o out/built.npz"),
    "warp": (JOB_BUDGET, "scans/0.ply scans/1.ply -o out/warped"),
    "wrap": (JOB_BUDGET, "scans/0.ply scans/1.ply -o out/wrapped.blend"),
    "morph, as .blend": (JOB_BUDGET, "scans/0.ply scans/1.ply -o out/shot.blend"),
    "levels": (JOB_BUDGET, "scans/0.ply -o out/levels"),
    "info": (STEP_BUDGET, "model.npz"),
    "sample, 10 as PLY": (STEP_BUDGET, "model.npz -n 10 -o out/samples"),
    "render, 160 pixels": (JOB_BUDGET, "model.npz --sequence still --size 160 -o out/still.png"),
    "match": (JOB_BUDGET, "model.npz scans/0.ply -o out/matched"),
    "posterior": (STEP_BUDGET, "model.npz --pull 100 0 0 0.02 -o out/posterior.npz"),
    "sliders": (STEP_BUDGET, "model.npz --attributes attributes.csv --measure size volume -o out/named.npz"),
    "report": (JOB_BUDGET, "model.npz -o out/report.html"),
    "export, glTF": (JOB_BUDGET, "model.npz -o out/model.glb"),
    "export, polygon budget": (JOB_BUDGET, "model.npz -o out/reduced.glb --max-faces 1000"),
    "landmarks convert": (STEP_BUDGET, "leaves.tps -o out/leaves.csv"),
    "landmarks align": (STEP_BUDGET, "leaves.tps --curve 1-15 -o out/aligned.tps"),
    "landmarks model": (STEP_BUDGET, "leaves.tps -o out/leaves.npz"),
    "landmarks warp, a photo": (JOB_BUDGET, "a.tps b.tps photo.png -o out/warped.png"),
    "landmarks morph, 3 frames": (JOB_BUDGET, "photo.png front.png --landmarks a.tps b.tps --frames 3 -o out/frames"),
    "landmarks classify": (JOB_BUDGET, "leaves.tps --labels labels.csv --leave-one-out"),
    "landmarks carry": (STEP_BUDGET, "model.npz base.csv -o out/transferred.tps"),
    "sketch fit": (JOB_BUDGET, f"model.npz {DRAWING_OPTIONS} -o out/fitted.ply"),
    "sketch photo": (JOB_BUDGET, "model.npz photo.png --points clicks.csv -o out/photo.ply"),
    "sketch dataset": (JOB_BUDGET, "scans -o out/dataset"),
    "sketch train, 10 steps": (JOB_BUDGET, "samples --preset tiny --steps 10 -o out/net.safetensors"),
    "sketch predict": (JOB_BUDGET, f"net.safetensors {DRAWING_OPTIONS} -o out/predicted.ply"),
}


def list_entry_points(parser: argparse.ArgumentParser | None = None) -> Iterator[str]:
    """Yield the full name of every leaf subcommand."""
    for action in (parser or make_parser())._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                yield from [f"{name} {child_name}" for child_name in list_entry_points(subparser)] or [name]


def time_entry_points(recorder: TimingRecorder) -> None:
    executable = Path(sys.executable).with_name("morphwright")
    for label, (budget, arguments) in COMMANDS.items():
        command = [executable, *get_entry_point(label).split(), *arguments.split()]
        recorder.time_call(label, budget, subprocess.run, command, check=True, stdout=subprocess.DEVNULL)
