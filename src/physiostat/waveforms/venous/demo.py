"""The decomposition of a simulated venous pressure."""

from collections.abc import Iterator

from physiostat.result import Result
from physiostat.waveforms.simulation import simulate
from physiostat.waveforms.venous.analysis import cvp


def run(seed: int) -> Iterator[tuple[str, Result]]:
    yield "cvp", cvp(simulate(duration_s=45, seed=seed).data, seed=seed)
