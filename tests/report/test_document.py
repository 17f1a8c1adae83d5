import numpy as np
import pandas as pd

from lowfold.report import Drawing, Excerpt, Picture, Section, number, page

HOSTILE = "\"><script>alert('&amp;')</script>"


def html(*blocks):
    return page("title", "headline", "source", [Section("heading", blocks)]).decode()


def test_text_is_escaped_wherever_it_lands():
    blocks = [
        HOSTILE,
        f"  {HOSTILE}",
        Excerpt(pd.DataFrame({HOSTILE: [HOSTILE]}), HOSTILE),
        Picture(b"", HOSTILE),
    ]
    text = page(HOSTILE, HOSTILE, HOSTILE, [Section(HOSTILE, blocks)]).decode()
    assert "<script" not in text
    assert text.count("&lt;script&gt;") == text.count("&amp;amp;") == 12
    assert 'alt="&quot;&gt;' in text


def test_the_finding_comes_first_and_a_drawing_is_embedded_once():
    drawing = Drawing(b"<svg/>", (20, 10), [(0, 0, 10, 10), (10, 0, 10, 10)], HOSTILE, HOSTILE)
    body, last = [Section("body", [drawing, drawing])], [Section("last", ["method"])]
    text = page("title", "headline", "", body, lead=[f"finding {HOSTILE}"], appendix=last).decode()
    places = [text.index(word) for word in (">finding", "Figure 1.", "Figure 2.", ">method")]
    assert places == sorted(places)
    assert (text.count("base64,"), text.count("<svg"), text.count("<script")) == (2, 4, 0)
    assert text.count('<use href="#figure-2"') == 1


def test_numbers_keep_their_thousands_and_lose_a_negative_zero():
    assert [number(x) for x in (999.7, -0.0, -1e-7, 2e15)] == ["1,000", "0", "−1e-07", "2e+15"]


def test_indented_lines_form_one_list_and_empty_sections_vanish():
    assert "<p>a</p><ul><li>b</li><li>c</li></ul><p>d</p>" in html("a", "  b", "  c", "d").replace(
        "\n", ""
    )
    assert "<h2>" not in html()


def test_a_large_table_is_cut_and_says_so():
    text = html(Excerpt(pd.DataFrame(np.zeros((1000, 20))), "Zeros."))
    assert text.count("<td") == 30 * 12
    assert "The first 30 of 1,000 rows are shown. The first 12 of 20 columns" in text


def test_numbers_are_rounded_and_gaps_are_blank():
    text = html(Excerpt(pd.DataFrame({"x": [1 / 3, 123456.7, np.nan], "n": [2024] * 3}), ""))
    for cell in ["0.3333", "123,457", "", "2024"]:
        assert f'<td class="number">{cell}</td>' in text
