import json
import subprocess
import sys
from types import SimpleNamespace

from morphwright.addon.scene.sliders import MODEL_PROPERTY, encode_summary, get_model_summary

STORED_SLIDER = {
    "name": "age",
    "probe": [3, 7, 0.25, 1.5],
    "source": "age",
    "share": 0.5,
    "fit": {"distance": 0.01},
    "faults": ["folds"],
    "included": False,
    "centre": 40.0,
    "spread": 12.0,
    "predicted": "summary",
}
STORED_SUMMARY = {"modes": [], "named": [STORED_SLIDER], "examples": [], "base": 1, "vertices": 8}


def test_stored_keys_are_those_of_released_files():
    obj = SimpleNamespace(data={MODEL_PROPERTY: {"summary": json.dumps(STORED_SUMMARY)}})
    summary = get_model_summary(obj)
    assert summary.named[0].fingerprint == (3, 7, 0.25, 1.5)
    assert json.loads(json.dumps(encode_summary(summary))) == STORED_SUMMARY


def test_reading_a_summary_imports_neither_numpy_nor_cattrs():
    script = """
import sys, types
from morphwright.addon.scene.sliders import MODEL_PROPERTY, get_model_summary
get_model_summary(types.SimpleNamespace(data={MODEL_PROPERTY: {"summary": sys.argv[1]}}))
assert not {"numpy", "cattrs"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, json.dumps(STORED_SUMMARY)], check=True)
