"""Every task's command makes the call that the app makes, and every example runs."""

import inspect
import shlex
import sys
from importlib import import_module
from pathlib import Path

import pytest

from physiostat.app import inputs, jobs
from physiostat.app.catalogue import TASKS
from physiostat.app.tasks import make_call
from physiostat.cli.main import run

each_task = pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
TYPED = {
    "number": ["-2,5"],
    "whole": ["3"],
    "headers": ["a, b", "c's"],
    "texts": ["a $b, c"],
    "on": ["y"],
    "off": ["y"],
}
# These change where the work is done, and not its result.
LOGISTICS = {"jobs", "scheduler", "resume", "report"}


class Called(Exception):
    pass


def function_of(task):
    return getattr(import_module(f"physiostat.{task.area}"), task.function.partition(".")[2])


def plain(value):
    """One spelling for what the functions take as the same."""
    if isinstance(value, list | tuple):
        items = [plain(item) for item in value]
        return items[0] if len(items) == 1 else items or None
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:g}"
    return value.as_posix() if isinstance(value, Path) else None if value == {} else value


def settings(task, arguments, keywords):
    bound = inspect.signature(function_of(task)).bind(*arguments, **keywords)
    bound.apply_defaults()
    given = dict(bound.arguments)
    if "options" in given:  # A cohort's are those of `ppv`.
        single = inspect.signature(function_of(TASKS["ppv"])).parameters.values()
        given |= {p.name: p.default for p in single if p.kind is p.KEYWORD_ONLY}
        given |= given.pop("options")
    return {name: plain(value) for name, value in given.items() if name not in LOGISTICS}


@each_task
@pytest.mark.parametrize("filled", [False, True], ids=["blank", "filled"])
def test_the_command_makes_the_same_call(task, filled, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("folder 1").mkdir()
    paths = {
        slot.keyword: [f"{slot.kind} 1", "files 2"][: 1 + (slot.kind == "files")]
        for slot in task.slots
        if filled or slot.required
    }
    form = {
        option.keyword: list(option.choices)[:2][: 1 + (option.kind == "choices")]
        or TYPED.get(option.kind, ["a $b"])
        for option in task.options
        if filled or option.required
    }
    call = make_call(task, paths, {"x": "P (art):kPa"} if filled and task.columns else {}, form)

    def record(*arguments, **keywords):
        raise Called(arguments, keywords)

    function = function_of(task)
    with monkeypatch.context() as patch, pytest.raises(Called) as called:
        for module in (function.__module__, f"physiostat.{task.area}"):
            patch.setattr(sys.modules[module], function.__name__, record)
        run(shlex.split(call.command)[1:])
    assert settings(task, *called.value.args) == settings(task, call.arguments, call.keywords)


@each_task
def test_a_blank_field_shows_the_true_default(task):
    shown = {o.keyword: plain(o.default) for o in task.options if not isinstance(o.default, str)}
    required = {o.keyword: 1 for o in task.options if o.required}
    defaults = settings(task, [slot for slot in task.slots if slot.required], required)
    assert shown == {name: defaults[name] for name in shown}


@each_task
def test_the_example_runs_and_says_that_it_is_simulated(task, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    taken = inputs.take_example(task, inputs.Inputs())
    assert not taken.problem
    assert all(found.candidates for found in taken.found if found.column.required)
    paths = {slot: held.paths for slot, held in taken.held.items()}
    call = make_call(task, paths, {}, task.example_form)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    result = jobs.api_function(task.function)(*call.arguments, **call.keywords)
    assert result.provenance.simulated or not task.slots
