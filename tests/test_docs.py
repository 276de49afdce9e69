"""The manual's `sh` and `python` blocks run, its other commands parse, and its links resolve."""

import argparse
import os
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path

import pytest
from cluster import start_dask_cluster

from morphwright.addon import cli
from morphwright.addon.files.meshes import read_mesh, write_mesh
from morphwright.addon.files.models import load_model
from morphwright.core import MorphableModel, simplify
from morphwright.core.datasets import birds, creatures
from morphwright.core.registration.result import RegistrationMethod

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK_PATTERN = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND_PATTERN = re.compile(r"(?:scripts/run |blender --command )?morphwright (.*)")
DOCUMENTED_SCHEDULER_ADDRESS = "tcp://127.0.0.1:8786"
BIRD_FACE_COUNT = 5000
# The number of examples in each recipe's build: the fewest that give a bootstrap round.
RECIPE_EXAMPLE_COUNT = 3
# Pattern -> replacement. These reduce the run time of the manual's examples.
SUBSTITUTIONS = {
    "morphwright demo -o demo\n": "",  # The fixture `input_directory` has run it.
    r"-n (30|100)\b": "-n 3",
    r"morphwright render \S+\.(?:blend|npz|obj) .*": r"\g<0> --size 32x24 --samples 1 --fps 1",
    "-o shot.mp4": "-o shot.mp4 --size 32x24 --samples 1 --fps 1",
    "--frames 1:72": "--frames 1:2",
    "--frames 73:": "--frames 3:",
    "--count 2000": "--count 4",
    "morphwright sketch train .*": r"\g<0> --preset tiny --steps 30",
    r"PictureSettings\(width=320\)": "PictureSettings(width=32, height=24, samples=1)",
}


def read_code_blocks(page, *languages):
    """Return (language, code) for each fenced block of `page` in one of `languages`."""
    blocks = CODE_BLOCK_PATTERN.findall(page.read_text(encoding="utf-8"))
    return [(language, code) for language, code in blocks if language in languages]


def read_prose(page):
    return CODE_BLOCK_PATTERN.sub("", page.read_text(encoding="utf-8"))


def assert_examples_were_registered(model):
    """Assert that every example except the base was registered, and did not take the identity shortcut."""
    methods = {example.fit.method for index, example in enumerate(model.examples) if index != model.base}
    assert methods in ({RegistrationMethod.SURFACE}, {RegistrationMethod.IMAGE})


def run_morphwright_command(line):
    """Run `line` in this process, with its globs expanded. Check the registrations of a model that it builds."""
    arguments = []
    for token in shlex.split(COMMAND_PATTERN.match(line)[1], comments=True):
        arguments += sorted(map(str, Path().glob(token))) if "*" in token else [token]
    assert cli.run_cli(arguments) == 0, line
    if arguments[0] == "build" and "--help" not in arguments:
        assert_examples_were_registered(load_model(cli.make_parser().parse_args(arguments).output))


def run_shell_block(code):
    """Run Morphwright's commands in this process, where Blender has started, and the other lines in a shell."""
    for is_command, lines in groupby(code.splitlines(), lambda line: bool(COMMAND_PATTERN.match(line))):
        if is_command:
            for line in lines:
                run_morphwright_command(line)
        else:
            subprocess.run("\n".join(lines), shell=True, check=True)


def run_python_block(code, page, namespace):
    """Run `code` in `namespace`. Check the registrations of each model that it builds."""
    exec(compile(code, page.name, "exec"), namespace)
    for name in re.findall(r"(\w+) = (?:\w+\.)?build_model\(", code):
        assert_examples_were_registered(namespace[name])


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """A directory with the files that the manual refers to, made from decimated birds of unrelated topology."""
    directory = tmp_path_factory.mktemp("inputs")
    meshes = [simplify(bird, BIRD_FACE_COUNT) for bird in birds.create_bird_meshes()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(birds, "create_bird_meshes", lambda: meshes)
        # No page reads the creatures, so the demo only needs enough for a model.
        patch.setattr(creatures, "CREATURES", creatures.CREATURES[:1] + creatures.CREATURES[-1:])
        assert cli.run_cli(["demo", "-o", str(directory / "demo")]) == 0
    assert_examples_were_registered(MorphableModel.load(directory / "demo/birds.npz"))
    for index, mesh in enumerate(meshes[:RECIPE_EXAMPLE_COUNT]):
        write_mesh(directory / f"animals/{mesh.name}.ply", mesh)
        write_mesh(directory / f"teeth/{index:02}.ply", mesh)
    landmarks = read_mesh(directory / "teeth/00.ply").vertices[::400]
    (directory / "00.csv").write_text("x,y,z\n" + "".join(f"{x},{y},{z}\n" for x, y, z in landmarks))
    write_mesh(directory / "head.obj", meshes[0])
    write_mesh(directory / "scans/00.ply", meshes[1])
    return directory


@pytest.mark.parametrize(
    "page", [page for page in PAGES if read_code_blocks(page, "sh", "python")], ids=lambda page: page.stem
)
def test_code_blocks_run(page, input_directory, blender, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(input_directory, tmp_path / "page"))
    namespace = {}
    with ExitStack() as stack:
        for language, code in read_code_blocks(page, "sh", "python"):
            if "sketch train" in code:
                pytest.importorskip("torch")
            if DOCUMENTED_SCHEDULER_ADDRESS in code:
                scheduler_address = stack.enter_context(start_dask_cluster(tmp_path, 1))[0]
                code = code.replace(DOCUMENTED_SCHEDULER_ADDRESS, scheduler_address)
            for pattern, replacement in SUBSTITUTIONS.items():
                code = re.sub(pattern, replacement, code)
            if language == "sh":
                run_shell_block(code)
            else:
                run_python_block(code, page, namespace)


def test_commands_in_unexecuted_blocks_parse():
    lines = [line for page in PAGES for _, code in read_code_blocks(page, "shell") for line in code.splitlines()]
    commands = [match[1] for match in map(COMMAND_PATTERN.match, lines) if match]
    assert commands
    for command in commands:
        cli.make_parser().parse_args(shlex.split(command, comments=True))


def list_leaf_parsers(parser):
    """Return the parser of each command under `parser` that has no subcommands."""
    actions = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    children = [child for action in actions for child in action.choices.values()]
    return [leaf for child in children for leaf in list_leaf_parsers(child)] or [parser]


def test_every_option_is_documented_on_the_page_of_its_command():
    reference = read_prose(ROOT / "docs/commands.md")
    undocumented_options = []
    for parser in list_leaf_parsers(cli.make_parser()):
        link = re.search(rf"\[`{parser.prog.removeprefix('morphwright ')}`\]\((.*?\.md)", reference)
        assert link, parser.prog
        page_text = (ROOT / "docs" / link[1]).read_text(encoding="utf-8")
        documented_options = set(re.findall(r"--[\w-]+", reference + page_text))
        for action in parser._actions:
            if action.option_strings and documented_options.isdisjoint(action.option_strings):
                undocumented_options.append(f"{parser.prog} {action.option_strings[-1]}")
    assert not undocumented_options


def read_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def read_local_links(page):
    """Return (path, anchor) for each link of `page` to a local file. The anchor is "" if there is none."""
    matches = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_prose(page))
    return [(Path(os.path.normpath(page.parent / name)) if name else page, anchor) for name, anchor in matches]


def test_links_resolve_to_files_and_headings():
    broken_links = [
        f"{page.name}: {path.name}#{anchor}"
        for page in PAGES
        for path, anchor in read_local_links(page)
        if not path.exists() or (anchor and anchor not in read_anchors(path))
    ]
    assert not broken_links


def test_index_lists_every_page():
    index_page = ROOT / "docs/README.md"
    assert {index_page, *(path for path, _ in read_local_links(index_page))} == set(index_page.parent.glob("*.md"))
