"""How a task is described, and how a filled-in form becomes its call and its command."""

import os
import shlex
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from physiostat.app.typed import typed_number
from physiostat.errors import InputError
from physiostat.io.columns import Column
from physiostat.io.outputs import Content

# A field's name, and the values that the page sent for it.
Form = Mapping[str, Sequence[str]]
SOURCE, MODEL = "source", "model"


@dataclass(frozen=True)
class Slot:
    """A place for files. `keyword` is the function's; with no `flag` it is an argument.

    kind: `folder` passes its files as one folder named `folder`, and `model` takes a saved model.
    """

    keyword: str
    label: str
    kind: Literal["file", "files", "folder", "model"] = "file"
    flag: str = ""
    hint: str = ""
    folder: str = ""

    @property
    def required(self) -> bool:
        return not self.flag


@dataclass(frozen=True)
class Option:
    """A field of the form. Left blank, it is left out of both the call and the command.

    default: what the blank field shows.
    kind: `header` and `headers` offer the file's headers, `choice` and `choices` offer `choices`.
        `texts` is a list typed with commas. Ticked, `on` passes True and `off` passes False.
    """

    keyword: str
    flag: str
    label: str
    default: float | str = ""
    kind: Literal[
        "number", "whole", "text", "texts", "choice", "choices", "header", "headers", "on", "off"
    ] = "number"
    choices: Mapping[str, str] = field(default_factory=dict)
    required: bool = False

    def read(self, sent: Sequence[str]) -> tuple[Any, list[str]] | None:
        """The function's value, and the command's words after the flag. None if left blank."""
        if self.kind == "headers":
            # A comma would part the command's list, and headers match without their punctuation.
            sent = [" ".join(header.replace(",", " ").split()) for header in sent]
        if not (text := ",".join(sent).strip()):
            return None
        if self.kind in ("on", "off"):
            return self.kind == "on", []
        if self.kind in ("texts", "choices", "headers"):
            return [item.strip() for item in text.split(",") if item.strip()], [text]
        if self.kind not in ("number", "whole"):
            return text, [text]
        if (number := typed_number(self.label, text)) is None:
            return None
        if self.kind == "number":
            return number, [repr(number).removesuffix(".0")]
        if not number.is_integer():
            raise InputError(f"{self.label} is {text!r}; it must be a whole number.")
        return int(number), [str(int(number))]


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
        if filled := option.read(form.get(option.keyword, ())):
            call.keywords[option.keyword], words = filled
            call.words.extend([option.flag, *words])
        elif option.required:
            raise InputError(f"{option.label} must be filled in.")
    if task.takes_out:
        call.keywords["out"] = task.out
    call.words.extend(["--out", task.out])
    return call
