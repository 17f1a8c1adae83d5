import html
import json
import os
import re
import shutil
import subprocess

import pandas as pd
import pytest

from lowfold.cli import main

NAMES = ["<script>alert(1)</script>", "$x_{$", "=1+1", '"><img src=x>', "&amp; größe", "w" * 90]
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--allow-file-access-from-files",
    "--dump-dom",
]
# The report holds no script, so a page around it, as wide as a phone, says what was rendered.
PROBE = """<!DOCTYPE html><meta charset="utf-8"><pre id="seen"></pre>
<script>
function inspect(page) {
  document.getElementById("seen").textContent = JSON.stringify({
    text: page.body.innerText,
    scales: [...page.querySelectorAll("svg")].map(part => part.getScreenCTM().a),
    active: page.querySelectorAll("script, link, iframe, a, [src]:not([src^='data:'])").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    border: page.defaultView.getComputedStyle(page.querySelector("main")).borderTopStyle,
  });
}
</script>
<iframe src="out/report.html" width="390" scrolling="no"
  onload="inspect(this.contentDocument)"></iframe>"""


def test_a_report_with_hostile_names_renders_as_text(tmp_path, rng):
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    frame = pd.DataFrame(rng.normal(size=(100, len(NAMES))), columns=NAMES)
    frame["<b>y</b>"] = frame.sum(axis=1) + rng.normal(size=100)
    frame.to_csv(tmp_path / "table.csv", index=False)
    arguments = ["--target", "<b>y</b>", "--method", "sir", "--out", str(tmp_path / "out")]
    assert main(["reduce", str(tmp_path / "table.csv"), *arguments]) == 0

    probe = tmp_path / "probe.html"
    probe.write_text(PROBE)
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    flags = [*FLAGS, f"--user-data-dir={tmp_path / 'profile'}", *["--no-sandbox"] * is_root]
    dump = subprocess.run(
        [chromium, *flags, probe.as_uri()], capture_output=True, check=True, timeout=80
    ).stdout.decode()
    seen = json.loads(html.unescape(re.search(r'<pre id="seen">(.*?)</pre>', dump, re.S)[1]))

    for phrase in [*NAMES, "What predicts <b>y</b>", "How the file was read"]:
        assert phrase in seen["text"]
    # The panels are stacked, so that text of 10 points gets at least 9 pixels.
    assert len(seen["scales"]) > 2
    assert min(seen["scales"]) >= 0.9
    assert (seen["active"], seen["overflow"], seen["border"]) == (0, 0, "solid")
