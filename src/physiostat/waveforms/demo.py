"""The waveform analyses on a simulated recording."""

from collections.abc import Iterator

from physiostat.result import Result
from physiostat.waveforms.analysis import ppv
from physiostat.waveforms.simulation import simulate
from physiostat.waveforms.venous import demo as venous_demo


def run(seed: int) -> Iterator[tuple[str, Result]]:
    yield "ppv", ppv(simulate(duration_s=600, artefacts=True, seed=seed).data, seed=seed)
    yield from venous_demo.run(seed)
