"""The whole of docs/benchmarks.md: every interface's timings, then each area against its peer."""

import subprocess
import sys
from pathlib import Path

for name in ("timings", "ppv", "cvp", "fluids", "rehab", "perfusion", "risk", "calculator"):
    print(f"## {name}\n", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
