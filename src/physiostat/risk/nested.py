"""The nested loops as independent tasks, each kept on disk as it ends so that a run can resume.

A task sees only its training rows and runs on one thread from the plan's seed. So the result
does not depend on the held-out rows, the number of workers or where they are.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from physiostat import __version__
from physiostat.errors import InputError
from physiostat.io.models import load_model
from physiostat.io.outputs import replace_file
from physiostat.risk.assembly import Fitted, assemble
from physiostat.risk.folds import Sample, Split
from physiostat.risk.model import PREDICTOR_TYPES, Member
from physiostat.risk.plan import Plan
from physiostat.risk.search import Tuned, tune
from physiostat.risk.selection import Selection, select_features
from physiostat.risk.storage import pack, unpack
from physiostat.work import run_tasks

_STEP = "risk-step"


@dataclass(frozen=True, eq=False)
class Task:
    """Select features or, given a selection, tune one algorithm."""

    sample: Sample
    training: np.ndarray
    plan: Plan
    keep_giveaways: bool
    selection: Selection | None = None
    algorithm: str = ""

    def run(self) -> Selection | Tuned:
        sample = self.sample.rows(self.training)
        with threadpool_limits(1):
            if self.selection is None:
                return select_features(sample, self.plan, self.keep_giveaways)
            return tune(sample, self.selection, self.algorithm, self.plan)

    def name(self) -> str:
        """Changes with anything that could change the result."""
        choices = (__version__, self.plan, self.keep_giveaways, self.algorithm)
        digest = hashlib.sha256(repr(choices).encode())
        for array in vars(self.sample.rows(self.training)).values():
            digest.update(array.tobytes())
        return digest.hexdigest()[:24]


def _finished(path: Path) -> Any:
    try:
        return unpack(load_model(path, _STEP, 1), (Selection, Tuned, Member, *PREDICTOR_TYPES))
    except InputError:
        return None  # Not run yet, or damaged: either way it runs now.


def _run_all(tasks: Sequence[Task], label: str, resume: Path | None, **workers: Any) -> list[Any]:
    paths = [resume / task.name() for task in tasks] if resume else []
    results = [_finished(path) for path in paths] or [None] * len(tasks)
    pending = [number for number, result in enumerate(results) if result is None]
    outputs = run_tasks(Task.run, [tasks[number] for number in pending], label=label, **workers)
    for number, output in zip(pending, outputs, strict=True):
        results[number] = output
        if paths:
            for name, content in pack(output, _STEP, 1).files().items():
                replace_file(paths[number] / name, content)
    return results


def fit_splits(
    sample: Sample,
    splits: Sequence[Split],
    plan: Plan,
    *,
    keep_giveaways: bool = False,
    resume: Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> list[Fitted]:
    """A model for each split's training rows."""
    workers = {"jobs": jobs, "scheduler": scheduler}
    tasks = [Task(sample, split.training, plan, keep_giveaways) for split in splits]
    selections = _run_all(tasks, "Selecting features", resume, **workers)
    tasks = [
        Task(sample, split.training, plan, keep_giveaways, selection, algorithm)
        for split, selection in zip(splits, selections, strict=True)
        for algorithm in plan.algorithms
    ]
    tuned = iter(_run_all(tasks, "Tuning algorithms", resume, **workers))
    with threadpool_limits(1):
        return [
            assemble(
                sample.rows(split.training), selection, [next(tuned) for _ in plan.algorithms], plan
            )
            for split, selection in zip(splits, selections, strict=True)
        ]
