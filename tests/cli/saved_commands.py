"""Models written by the commands, each with the tables that ``lowfold apply`` makes of new rows.

Run this file to add the fixtures that are missing. It never changes one that exists.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from lowfold.cli import main
from lowfold.storage.versions import VERSION

FIXTURES = Path(__file__).parent / "fixtures"
CASES = {
    "pca": "pca --ignore patchy --label site",
    "pca-gaps": "pca --components 2",
    "pca-sparse": "pca --nonzero 2",
    "curve": "curve --ignore patchy --start-low x",
    "reduce": "reduce --target y --method gradient --ignore patchy group",
    "reduce-additive": "reduce --target y",
    "regress": "regress --response x y --space euclidean --ignore patchy group",
    "mixed": "mixed --formula y~x+site+(1|group)",
}


def table(n: int = 60) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    x, z, noise = rng.normal(size=(3, n))
    group = np.arange(n) % 12
    columns = {
        "x": x,
        "größe": 170 + 5 * z,
        "y": x + z + rng.normal(size=12)[group] / 2 + noise / 5,
        "patchy": np.where(np.arange(n) % 7 == 3, np.nan, x + noise / 2),
        "site": rng.choice(["north", "south"], n),
        "group": [f"g{number}" for number in group],
    }
    return pd.DataFrame(columns).round(3)


def add_fixture(name: str, scratch: Path) -> None:
    command, *options = CASES[name].split()
    data, new, fit, out = (scratch / part for part in ("data.csv", "new.csv", "fit", "out"))
    table().to_csv(data, index=False)
    table()[:5].to_csv(new, index=False)
    assert main([command, str(data), *options, "--out", str(fit)]) == 0
    assert main(["apply", str(fit), str(new), "--out", str(out)]) == 0
    folder = FIXTURES / f"v{VERSION}" / name
    (folder / "expected").mkdir(parents=True)
    for path in out.glob("*.csv"):
        shutil.copy(path, folder / "expected")
    shutil.copy(fit / "model.lowfold", folder)
    shutil.copy(new, folder)


def add_missing_fixtures(changed: list[str]) -> None:
    """Add the cases that no version has, and the `changed` ones that this version lacks."""
    for name in CASES:
        if not any(FIXTURES.glob(f"v{VERSION if name in changed else '*'}/{name}")):
            with TemporaryDirectory() as scratch:
                add_fixture(name, Path(scratch))


if __name__ == "__main__":
    add_missing_fixtures(sys.argv[1:])
