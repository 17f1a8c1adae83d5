from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import rcParams

from lowfold import plot
from lowfold.plot.canvas import panel_grid

SVG = "{http://www.w3.org/2000/svg}"


def test_each_panel_lies_whole_in_a_part_of_its_own():
    figure, panels = panel_grid(5, "title")
    figure.colorbar(panels[1].scatter([0, 1], [0, 1], c=[0, 1]), ax=panels[1])
    panels[0].plot([0, 1], label="line")
    figure.legend(loc="outside lower center")
    drawn = plot.vector_figure(figure)
    owners = []
    for artist in [*figure.axes, *figure.legends]:
        x0, y0, x1, y1 = artist.get_tightbbox().extents * 72 / figure.dpi
        y0, y1 = drawn.size[1] - y1, drawn.size[1] - y0
        owners += [
            k
            for k, (x, y, width, height) in enumerate(drawn.parts)
            if x <= x0 and y <= y0 and x1 <= x + width and y1 <= y + height
        ]
    assert owners == [0, 1, 2, 3, 4, 1, 5]


@pytest.mark.parametrize(("n_points", "n_images"), [(100, 0), (200_000, 1)])
def test_only_a_dense_cloud_becomes_an_image(rng, n_points, n_images):
    svg = plot.vector_figure(plot.score_strip(rng.normal(size=n_points), "score")).svg
    assert len(ElementTree.fromstring(svg).findall(f".//{SVG}image")) == n_images
    assert len(svg) < 600_000


def test_names_stay_text_and_a_figure_repeats_exactly():
    settings, names = dict(rcParams), ["</text><script>", "$x_{$", "a\x01b & --"]
    with pytest.warns(UserWarning, match="Glyph"):
        first, second = (plot.vector_figure(plot.loadings(np.eye(3), names)) for _ in range(2))
    texts = [text.text for text in ElementTree.fromstring(first.svg).iter(f"{SVG}text")]
    assert {*names[:2], "a\ufffdb & --"} <= set(texts)
    assert first == second
    assert dict(rcParams) == settings
