"""Recording of durations, and their ranking by the ratio to a time budget."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

# Seconds allowed on the large input for an interaction that follows the mouse.
INSTANT_BUDGET = 0.1
# Seconds allowed for a blocking operation without a progress bar.
STEP_BUDGET = 1.0
# Seconds allowed for a job with a progress bar.
JOB_BUDGET = 10.0


class TimingRecorder:
    """Records the durations of labelled calls, one per input size. A label is `ENTRY_POINT` or `ENTRY_POINT, CASE`."""

    def __init__(self, use_cpu_time: bool) -> None:
        self._read_clock = _get_cpu_seconds if use_cpu_time else time.perf_counter
        self._durations: dict[str, list[float]] = defaultdict(list)
        self._budgets: dict[str, float] = {}

    def time_call[T](self, label: str, budget: float, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Call `function`, record its duration under `label`, and return its result."""
        start = self._read_clock()
        result = function(*args, **kwargs)
        self._durations[label].append(self._read_clock() - start)
        self._budgets[label] = budget
        return result

    def find_untimed(self, entry_points: Iterable[str]) -> list[str]:
        return sorted(set(entry_points) - set(map(get_entry_point, self._durations)))

    def format_table(self, title: str) -> str:
        """Return a Markdown table, in descending order of duration on the large input over budget."""
        lines = [f"| {title} | Small, s | Large, s | Growth | Aim, s |", "|---|---|---|---|---|"]
        for label in sorted(self._budgets, key=lambda label: -self._durations[label][-1] / self._budgets[label]):
            small, large = self._durations[label]
            lines.append(f"| `{label}` | {small:.3f} | {large:.3f} | {large / small:.1f} | {self._budgets[label]:g} |")
        return "\n".join(lines)


def get_entry_point(label: str) -> str:
    return label.partition(",")[0]


def _get_cpu_seconds() -> float:
    """Return the CPU time of this process and its terminated children."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system
