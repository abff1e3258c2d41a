import polars as pl

from physiostat.report.page import Caution, KeyFigures, Links, Plot, Rows, Section, render_page
from physiostat.report.theme import new_figure, theme

HOSTILE = '<script>alert("$x^$")</script>'


def test_users_text_stays_text_everywhere():
    with theme():
        figure, axes = new_figure()
        axes.set_title(HOSTILE)
    blocks = [
        HOSTILE,
        Caution(HOSTILE),
        KeyFigures({HOSTILE: HOSTILE}),
        Plot(figure, HOSTILE),
        Rows(pl.DataFrame({HOSTILE: [HOSTILE]}), HOSTILE),
        Links({HOSTILE: "javascript:x"}),
    ]
    page = render_page(HOSTILE, [Section(HOSTILE, blocks)])
    assert "<script" not in page and 'href="javascript' not in page
    assert page.count("&lt;script&gt;") == 13


def test_a_dense_plot_stays_small():
    with theme():
        figure, axes = new_figure()
        axes.plot(range(100_000), [i % 97 for i in range(100_000)], ".")
    assert len(render_page("", [Section("", [Plot(figure, "")])])) < 200_000
