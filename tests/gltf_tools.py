"""Khronos' glTF validator and three.js, from the `node_modules` directory that `NODE_PATH` names."""

import base64
import io
import json
import os
import queue
import re
import shutil
import subprocess
import tempfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from browser import create_chromium_command
from PIL import Image

_VALIDATION_SCRIPT = """
const content = new Uint8Array(require("fs").readFileSync(process.argv[1]));
require("gltf-validator").validateBytes(content).then((report) => console.log(JSON.stringify(report.issues.messages)));
"""
_ERROR_SEVERITY = 0
_TIMEOUT_SECONDS = 300


def find_node_package(name):
    """Return the directory of an npm package. The test is skipped without it."""
    directory = Path(os.environ.get("NODE_PATH", ""), name)
    if not directory.is_dir() or not shutil.which("node"):
        pytest.skip(f"Node.js is not installed, or NODE_PATH has no package {name}")
    return directory


def list_validation_errors(path):
    """Return the errors that Khronos' validator finds in the `.glb` file `path`."""
    find_node_package("gltf-validator")
    output = subprocess.check_output(["node", "-e", _VALIDATION_SCRIPT, path], timeout=_TIMEOUT_SECONDS)
    return [message for message in json.loads(output) if message["severity"] == _ERROR_SEVERITY]


def play_in_three_js(path, views):
    """Return the (N, 3) posed vertices and the RGBA image of each of `views` of the `.glb` file `path`.

    `gltf_player.html` reads the views, and calls the functions that the manual gives.
    """
    tests_directory = Path(__file__).parent
    manual = (tests_directory.parent / "docs/games.md").read_text(encoding="utf-8")
    results = queue.Queue()

    class Handler(SimpleHTTPRequestHandler):
        def do_POST(self):
            results.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

        def log_message(self, *_):
            pass

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        directory = Path(name)
        (directory / "three").symlink_to(find_node_package("three").absolute())
        (directory / "manual.js").write_text(re.search("```js\n(.*?)```", manual, re.DOTALL)[1])
        (directory / "views.json").write_text(json.dumps(views))
        shutil.copy(path, directory / "model.glb")
        shutil.copy(tests_directory / "gltf_player.html", directory / "index.html")
        with ThreadingHTTPServer(("127.0.0.1", 0), lambda *args: Handler(*args, directory=name)) as server:
            url = f"http://127.0.0.1:{server.server_port}/"
            command = create_chromium_command(directory / "profile", url, "enable-unsafe-swiftshader")
            threading.Thread(target=server.serve_forever).start()
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as browser:
                try:
                    result = results.get(timeout=_TIMEOUT_SECONDS)
                finally:
                    browser.terminate()
                    server.shutdown()
    assert isinstance(result, list), result
    return [(np.array(view["vertices"]), _decode_image(view["image"])) for view in result]


def _decode_image(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
