"""The calculator's time to a risk with its waterfall, for each algorithm and for a crowd.

Visitors speak to a real `physiostat risk serve` over its WebSocket, as a page does.
"""

import asyncio
import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
from measure import print_table
from websockets.asyncio.client import connect

from physiostat import risk
from physiostat.app.calculator import SHOWN_FIGURES
from physiostat.risk.columns import feature_matrix
from physiostat.risk.dataset import read_dataset
from physiostat.risk.learners.spaces import LEARNERS
from physiostat.risk.learners.training import Training
from physiostat.risk.model import Member, Pipeline, RiskModel
from physiostat.risk.plan import ALGORITHMS
from physiostat.risk.preparation import fit_coding, fit_preparation
from physiostat.risk.privacy.background import Privacy, private_background
from physiostat.risk.study import READY_MADE, Study, read_config
from physiostat.stats.estimate import Estimate

VISITORS = 20
SIZES = ("trees", "rounds", "depth", "layers", "width")


def largest(name, inputs, y):
    """The algorithm at the biggest size that its search can choose."""
    learner = LEARNERS[name]
    settings = {key: s.high if key in SIZES else s.first for key, s in learner.spans.items()}
    settings |= {"variant": learner.variants[0], "inputs": "mice"}
    return Member(name, settings, learner.fit(Training(inputs["mice"], y), settings, 0))


def models(cohort):
    """Each algorithm alone and then all six, on all 18 features of the propofol study."""
    data = read_dataset(cohort, read_config("propofol", Study, READY_MADE)[0], None, ())
    x, kept = data.sample.x, np.arange(len(data.features))
    coding = fit_coding(x, data.sample.level_counts, kept, robust=False, tamed=True)
    preparation = fit_preparation(x, coding)
    members = {
        label: [largest(name, preparation(x), data.sample.y)] for name, label in ALGORITHMS.items()
    }
    members["All six, averaged"] = [replace(one, weight=1 / 6) for (one,) in members.values()]
    model = RiskModel(
        title="Benchmark",
        outcome="simulated",
        features=data.features,
        pipeline=Pipeline(preparation, ()),
        rows=len(x),
        events=int(data.sample.y.sum()),
        sites=len(data.site_names),
        validation=dict.fromkeys([*SHOWN_FIGURES, "auroc_new_site"], Estimate(*[np.nan] * 3)),
        validated_by="nothing",
        background=private_background(data, kept, Privacy()),
    )
    for label, chosen in members.items():
        yield label, replace(model, pipeline=Pipeline(preparation, tuple(chosen)))


async def ask(socket, model, row, serial):
    """The risk that comes back for `row`, and the seconds that it took."""
    fields = {f"value{j}": "" if np.isnan(v) else f"{v:.12g}" for j, v in enumerate(row)}
    start = time.perf_counter()
    await socket.send(
        json.dumps({"method": "update", "data": {"patient": fields | {"serial": serial}}})
    )
    async for message in socket:
        html = (json.loads(message).get("values", {}).get("reply") or {}).get("html", "")
        if f'data-serial="{serial}"' in html:
            assert 'class="waterfall"' in html, html
            found = float(re.search(r'value="([^"]+)" id="risk"', html)[1])
            return np.isclose(found, model.risk(row)[0], rtol=1e-9), time.perf_counter() - start
    raise ConnectionError("the server closed the connection")


async def visit(address, server, model, rows):
    async with AsyncExitStack() as stack:
        sockets = [
            await stack.enter_async_context(connect(f"ws://{address}/websocket/", proxy=None))
            for _ in rows
        ]
        for socket in sockets:
            shown = {".clientdata_output_reply_hidden": False}
            await socket.send(json.dumps({"method": "init", "data": shown}))
            while "values" not in json.loads(await socket.recv()):
                pass
        cpu_s = sum(server.cpu_times()[:2])
        alone = [await ask(sockets[0], model, row, i) for i, row in enumerate(rows[:5])]
        cpu_s = (sum(server.cpu_times()[:2]) - cpu_s) / len(alone)
        crowd = await asyncio.gather(
            *(ask(socket, model, row, 99) for socket, row in zip(sockets, rows, strict=True))
        )
    right, waits = zip(*crowd, strict=True)
    later = max(seconds for _, seconds in alone[1:])
    return [alone[0][1], later, cpu_s, f"{sum(right)} of {len(rows)}", max(waits)]


def measure(model, patients):
    rows = feature_matrix(patients, model.features)[0]
    with tempfile.TemporaryDirectory() as folder:
        for name, content in model.saved().files().items():
            Path(folder, name).write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        command = [sys.executable, "-m", "physiostat", "risk", "serve", folder, "--no-browser"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                address = re.search(r"127\.0\.0\.1:\d+", server.stdout.readline())[0]
                return asyncio.run(visit(address, psutil.Process(server.pid), model, rows))
            finally:
                server.terminate()


if __name__ == "__main__":
    patients = risk.simulate(200, 1, seed=1).data.head(VISITORS)
    print_table(
        [
            "model",
            "first answer (s)",
            "slowest of the next 4 (s)",
            "server CPU an answer (s)",
            f"right, of {VISITORS} at once",
            "their longest wait (s)",
        ],
        ([label, *measure(model, patients)] for label, model in models(risk.simulate().data)),
    )
