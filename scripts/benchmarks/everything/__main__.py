"""Time every command, operator and documented library call, on a small input and on one ten times as large.

Run `python -m scripts.benchmarks.everything` from the repository root. It needs the extra `network`, and fails if an
entry point has no timing.
"""

import argparse
import sys
import tempfile
from contextlib import chdir
from importlib import import_module

from .inputs import describe_inputs, write_inputs
from .timing import TimingRecorder

MODULE_NAMES = ("commands", "library", "operators")
SCALE_FACTORS = (1, 10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=MODULE_NAMES, default=MODULE_NAMES)
    parser.add_argument("--cpu", action="store_true", help="measure CPU time, which is less sensitive to system load")
    options = parser.parse_args()
    modules = {name: import_module(f".{name}", __package__) for name in options.parts}
    recorders = {name: TimingRecorder(options.cpu) for name in modules}
    for scale_factor in SCALE_FACTORS:
        print(f"- {describe_inputs(scale_factor)}", flush=True)
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            write_inputs(scale_factor)
            for name, module in modules.items():
                module.time_entry_points(recorders[name])
    untimed_entry_points = []
    for name, recorder in recorders.items():
        print("", recorder.format_table(name.title()), sep="\n")
        untimed_entry_points += recorder.find_untimed(modules[name].list_entry_points())
    if untimed_entry_points:
        sys.exit(f"Entry points without a timing: {', '.join(untimed_entry_points)}")


if __name__ == "__main__":
    main()
