"""The frame and the look that the app and the calculator share."""

from pathlib import Path

from htmltools import HTMLDependency, Tag, TagChild, head_content, tags
from shiny import ui

from physiostat import __version__

# For `shiny.App(..., static_assets=STATIC)`.
STATIC = {"/static": Path(__file__).parent / "static"}
# Shiny adds these to every page, with inline scripts. An empty, newer version displaces each.
_UNWANTED = ("shiny-busy-indicators", "bootstrap-datepicker")


def page(title: str, *content: TagChild, scripts: tuple[str, ...] = ()) -> Tag:
    """A whole page. `scripts` name files in `static`: the server allows no inline script."""
    return ui.page_bootstrap(
        *(HTMLDependency(name, "999") for name in _UNWANTED),
        head_content(
            tags.link(rel="stylesheet", href="static/page.css"),
            tags.link(rel="icon", href="static/icon.svg"),
            *(tags.script(src=f"static/{name}", defer=True) for name in scripts),
        ),
        tags.header(
            tags.div(tags.img(src="static/icon.svg", alt=""), "physiostat", class_="brand"),
            class_="masthead",
        ),
        tags.main(*content),
        tags.footer(f"physiostat {__version__}. Research software, not a medical device."),
        title=title,
        lang="en",
    )


def panel(title: str, *content: TagChild, **attributes: str) -> Tag:
    return tags.section({"class": "panel", **attributes}, tags.h2(title), *content)


def caution(*content: TagChild) -> Tag:
    return tags.p(*content, class_="caution")


def problem(message: object) -> Tag:
    """Bad input, in the command line's words."""
    return tags.p(f"Error: {message}", class_="problem", role="alert")


def key_figures(values: dict[str, str]) -> Tag:
    pairs = (tags.div(tags.dt(label), tags.dd(value)) for label, value in values.items())
    return tags.dl(*pairs, class_="figures")
