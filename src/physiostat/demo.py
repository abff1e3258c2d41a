"""Every area's analyses on simulated data, with an index page."""

import os
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from physiostat import __version__
from physiostat.errors import MissingExtraError, check_choice
from physiostat.io.outputs import check_destination, write_results
from physiostat.report.page import Block, Caution, Links, Section, render_page
from physiostat.result import Result

AREAS = ("waveforms", "fluids", "rehab", "perfusion", "risk")
INDEX = "index.html"


def run_demo(
    out: str | os.PathLike[str], area: str | None = None, *, seed: int = 0, report: bool = True
) -> Iterator[Result | str]:
    """Save each demo under `out`, yielding its result, or the reason that it was skipped.

    An area's `demo.run(seed)` yields pairs of a folder name and a result.
    """
    if area is not None:
        check_choice("area", area, AREAS)
    check_destination(Path(out), [INDEX])
    sections, folders = [], []
    for name in [area] if area else AREAS:
        blocks: list[Block] = []
        try:
            for folder, result in import_module(f"physiostat.{name}.demo").run(seed):
                result.save(Path(out, name, folder), report=report)
                folders.append(f"{name}/{folder}")
                page = "report.html" if report else "summary.json"
                blocks.append(Links({result.title: f"{name}/{folder}/{page}"}))
                yield result
        except MissingExtraError as error:
            blocks.append(Caution(str(error)))
            yield f"Part of the {name} demo was skipped. {error}"
        sections.append(Section(name.capitalize(), blocks))
    summary = {"analysis": "Demo", "physiostat": __version__, "simulated": True, "results": folders}
    write_results(Path(out), summary, {INDEX: render_page("physiostat demo", sections, True)})
