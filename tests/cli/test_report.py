"""The sentences that open each command's report, and the figures saved beside it."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lowfold.cli.phrases import change


@pytest.fixture
def frame(run, rng):
    noise = pd.DataFrame(rng.normal(size=(80, 5)), columns=list("abcde"))
    noise = noise.assign(g=[f"g{i % 10}" for i in range(80)], arm=["u"] * 40 + ["v"] * 40)
    frame = noise.assign(y=1000 - 20 * noise.a + 30 * (noise.arm == "v") + noise.e)
    frame.to_csv("t.csv", index=False)
    return frame


def opening():
    text = Path("out/report.html").read_text("utf-8")
    text = re.sub("<.*?>", "", text[text.index("</h1>") : text.index("</header>")])
    return html.unescape(text).replace("−", "-").replace(",0", "0")


def numbers(pattern):
    found = re.search(pattern.replace("#", r"([-+]?[\d,]+(?:\.\d+)?)"), opening())
    return [float(text.replace(",", "")) for text in found.groups()]


def test_stale_figures_go_but_the_users_own_stay(run, frame):
    assert "figure-scree.svg" in {Path(path).name for path in run("pca", "t.csv")["outputs"]}
    assert "Saved as figure-scree.svg" in Path("out/report.html").read_text("utf-8")
    scree, edited = Path("out/figure-scree.svg"), Path("out/figure-loadings.svg")
    Path("out/figure-copy.svg").write_bytes(scree.read_bytes())
    Path("out/figure-mine.svg").write_text("<svg/>")
    edited.write_bytes(edited.read_bytes().replace(b"component", b"factor"))
    run("curve", "absent.csv", status=1)
    assert scree.exists()
    run("mixed", "t.csv", "--formula", "y ~ 1 + (1 | g)")
    left = {path.stem.removeprefix("figure-") for path in Path("out").glob("*.svg")}
    assert left == {"copy", "mine", "loadings", "groups-1", "residuals"}


def test_a_figure_overwrites_no_input_and_no_folder(run, frame):
    Path("out/figure-scree.svg").mkdir(parents=True)
    assert "is a folder" in run("pca", "t.csv", status=1)
    Path("out/figure-scree.svg").rmdir()
    Path("out/figure-scree.svg").hardlink_to("t.csv")
    assert "overwrite the input" in run("pca", "t.csv", status=1)


def test_pca_gives_the_leading_columns_in_their_units(run, frame, no_pictures):
    run("pca", "t.csv")
    ordered = frame.y[np.argsort(pd.read_csv("out/scores.csv").component_1)]
    expected = [ordered[:20].mean(), ordered[-20:].mean()]
    assert numbers(r"y \w+ from # to #") == pytest.approx(expected, abs=0.51)
    run("pca", "t.csv", "--ignore", "y", "--components", "2")
    assert "No component stands above chance" in opening()
    assert "Component 1" not in opening()


def test_curve_tells_a_rise_from_a_zigzag(run, no_pictures):
    x = np.linspace(0, 3 * np.pi, 150)
    pd.DataFrame({"x": x + 0.01 * np.sin(99 * x), "z": -np.cos(x)}).to_csv("t.csv", index=False)
    run("curve", "t.csv", "--start-low", "x", "--no-scale")
    assert "x rises from" in opening()
    assert "z rises and falls" in opening()


def test_regress_gives_the_change_of_the_entry_that_moves(run, frame, no_pictures):
    words = ["regress", "t.csv", "--space", "euclidean", "--predictors", "a", "arm", "--response"]
    run(*words, "y", "b")
    low, high, first, last = numbers("As a goes from # to #, y falls from # to # ")
    assert (last - first) / (high - low) == pytest.approx(-20, rel=0.05)
    assert np.ptp(numbers("As arm goes from u to v, y rises from # to # ")) == pytest.approx(
        30, abs=2
    )
    run(*words, "b", "c")
    assert "No clear relationship" in opening()
    assert "goes from" not in opening()


def test_mixed_gives_each_terms_direction_and_size(run, frame, no_pictures):
    run("mixed", "t.csv", "--formula", "y ~ a + arm + (1 | g)")
    assert "y is higher with arm = v, and lower with higher a" in opening()
    assert numbers("unit of a changes y by #") == pytest.approx([-20], abs=0.5)
    assert numbers("arm = v rather than u changes y by #") == pytest.approx([30], abs=1)
    run("mixed", "t.csv", "--formula", "y ~ a * arm + (1 | g)")
    assert "Where arm is u, one more unit of a" in opening()
    assert "higher with" not in opening()
    run("mixed", "t.csv", "--formula", "y ~ a + I(a^2) + (1 | g)")
    assert "lower with" not in opening()
    run("mixed", "t.csv", "--formula", "b ~ c + (1 | g)")
    assert "No term has a clear effect on b" in opening()


def test_a_small_change_of_a_large_number_is_not_rounded_away():
    assert change(101.32, 101.47, verb=True) == "rises from 101.32 to 101.47"
    assert change(2, 2, verb=True) == "stays at 2"
