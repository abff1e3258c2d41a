"""The ventilator model beside plain NumPyro, both as whole processes."""

import json
import sys
import tempfile
from pathlib import Path

from measure import SHARED_DATA, print_table, time_command, time_process

PROTOCOL = SHARED_DATA / "ventilator_study" / "vent_setting_study-vent_protocol.csv"


def ventilator(out):
    peer = time_process(
        sys.executable, Path(__file__).with_name("fluids_plain_numpyro.py"), PROTOCOL
    )
    cost = time_command("fluids", "ventilator", PROTOCOL, "--preset", "published", "--out", out)
    runs = {
        "plain NumPyro, 4 parallel chains": (peer, json.loads(peer.output)),
        "physiostat": (cost, json.loads((out / "summary.json").read_bytes())),
    }
    peer_rate = json.loads(peer.output)["min_ess"] / peer.wall_s
    rows = []
    for name, (cost, found) in runs.items():
        rate = found["min_ess"] / cost.wall_s
        mixing = [found["min_ess"], f"{found['max_rhat']:.3f}", rate, rate / peer_rate]
        rows.append([name, cost.wall_s, cost.cpu_s, cost.peak_mb, *mixing])
    costs = ["wall s", "CPU s", "peak MB"]
    print_table(["ventilator model", *costs, "smallest ESS", "R-hat", "ESS/s", "× peer"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        ventilator(Path(folder))
