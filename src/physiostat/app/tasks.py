"""How a task is described, and how a filled-in form becomes its call and its command."""

import os
import shlex
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from physiostat.errors import InputError
from physiostat.io.columns import Column
from physiostat.io.outputs import Content

# A field's name, and the values that the page sent for it.
Form = Mapping[str, Sequence[str]]
SOURCE, MODEL = "source", "model"


@dataclass(frozen=True)
class Slot:
    """A place for files. `keyword` is the function's; with no `flag` it is an argument.

    kind: `folder` passes its files as one folder, and `model` takes a saved model.
    """

    keyword: str
    label: str
    kind: Literal["file", "files", "folder", "model"] = "file"
    flag: str = ""
    hint: str = ""

    @property
    def required(self) -> bool:
        return not self.flag


@dataclass(frozen=True)
class Option:
    """A field of the form. Left blank, it is left out of both the call and the command.

    default: what the blank field shows.
    kind: `header` and `headers` offer the file's headers, `choice` and `choices` offer `choices`.
        A ticked `on` passes True, and a ticked `off` passes False.
    """

    keyword: str
    flag: str
    label: str
    default: float | str = ""
    kind: Literal[
        "number", "whole", "text", "choice", "choices", "header", "headers", "on", "off"
    ] = "number"
    choices: Mapping[str, str] = field(default_factory=dict)
    required: bool = False

    def read(self, text: str) -> Any:
        if self.kind in ("on", "off"):
            return self.kind == "on"
        if self.kind in ("choices", "headers"):
            return [item.strip() for item in text.split(",")]
        if self.kind not in ("number", "whole"):
            return text
        try:
            return int(text) if self.kind == "whole" else float(text)
        except ValueError:
            wanted = "a whole number" if self.kind == "whole" else "a number"
            raise InputError(f"{self.flag} is {text!r}; it must be {wanted}.") from None


@dataclass(frozen=True)
class Task:
    """One command, as the app offers it.

    function: `AREA.NAME` in the Python API.
    columns: those of the source; a function is given the model's folder.
    example: makes simulated content, by slot. `example_form` holds the options that suit it.
    view: the name of a live view in `views.py` and `static/views.js`.
    takes_out: the function is told the results folder, as it writes there along the way.
    """

    command: str
    function: str
    title: str
    question: str
    slots: Sequence[Slot] = ()
    columns: Sequence[Column] | Callable[[str], Sequence[Column]] = ()
    options: Sequence[Option] = ()
    example: Callable[[], Mapping[str, Content]] | None = None
    example_form: Form = field(default_factory=dict)
    view: str = ""
    takes_out: bool = False
    name: str = ""

    @property
    def key(self) -> str:
        return self.name or self.command.replace(" ", "-")

    @property
    def area(self) -> str:
        return self.function.partition(".")[0]

    @property
    def out(self) -> str:
        return f"{self.key}-results"

    def slot(self, keyword: str) -> Slot | None:
        return next((slot for slot in self.slots if slot.keyword == keyword), None)


@dataclass(frozen=True)
class Call:
    """One run, for Python and for the shell. Both are built together, so that they agree."""

    arguments: list[Any]
    keywords: dict[str, Any]
    words: list[str]

    @property
    def command(self) -> str:
        return (subprocess.list2cmdline if os.name == "nt" else shlex.join)(self.words)


def make_call(
    task: Task, paths: Mapping[str, Sequence[str]], columns: Mapping[str, str], form: Form
) -> Call:
    """`paths` are by slot, and `columns` are the choices that `--column` takes."""
    call = Call([], {}, ["physiostat", *task.command.split()])
    for slot in task.slots:
        given = [f"./{p}" if p.startswith("-") else p for p in paths.get(slot.keyword, ())]
        value = given if slot.kind == "files" or not given else given[0]
        if slot.required:
            if not given:
                raise InputError(f"This needs {slot.label[0].lower()}{slot.label[1:]}.")
            call.arguments.append(value)
            call.words.extend(given)
        elif given:
            call.keywords[slot.keyword] = value
            call.words.extend(word for path in given for word in (slot.flag, path))
    for name, choice in columns.items():
        call.keywords["columns"] = dict(columns)
        call.words.extend(["--column", f"{name}={choice}"])
    for option in task.options:
        if text := ",".join(form.get(option.keyword, ())).strip():
            call.keywords[option.keyword] = option.read(text)
            call.words.extend([option.flag] + [text] * (option.kind not in ("on", "off")))
        elif option.required:
            raise InputError(f"Missing option '{option.flag}'.")
    if task.takes_out:
        call.keywords["out"] = task.out
    call.words.extend(["--out", task.out])
    return call
