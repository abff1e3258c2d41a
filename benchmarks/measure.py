"""What the benchmarks share: timers, and one shape of table."""

import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float = float("nan")
    output: str = ""


def time_call(function, repeats=3):
    """The quickest of `repeats` calls in this process."""
    costs = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        function()
        costs.append(Cost(time.perf_counter() - wall, time.process_time() - cpu))
    return min(costs, key=lambda cost: cost.wall_s)


def time_process(*command):
    """A whole process: start-up included, with the peak memory of its largest process."""
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder, "cost")
        # GNU time, as a child forked from here would count this process's memory as its own.
        timed = ["time", "-f", "%U %S %M", "-o", record, *command]
        start = time.perf_counter()
        done = subprocess.run(list(map(str, timed)), capture_output=True, text=True)
        wall_s = time.perf_counter() - start
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stderr}")
        user_s, system_s, peak_kb = map(float, record.read_text().split())
    return Cost(wall_s, user_s + system_s, peak_kb / 1024, done.stdout)


def time_command(*arguments):
    """`physiostat ARGUMENTS` as a user runs it."""
    return time_process(sys.executable, "-m", "physiostat", *arguments)


def print_table(header, rows):
    """As Markdown, ready for docs/benchmarks.md."""
    for row in chain([header, ["---"] * len(header)], rows):
        cells = (
            f"{c:,.0f}"
            if isinstance(c, float) and c >= 100
            else f"{c:.3g}"
            if isinstance(c, float)
            else str(c)
            for c in row
        )
        print("| " + " | ".join(cells) + " |", flush=True)
    print()
