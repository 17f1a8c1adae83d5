import errno

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from lowfold.numerics.compiled import compiled


def doubled(x):
    return 2 * x


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def test_compiled_code_is_cached(folder):
    first, second = compiled(doubled), compiled(doubled)
    assert first(3) == second(3) == 6
    assert second.stats.cache_hits
    assert list(folder.rglob("*.nbc"))


@pytest.mark.parametrize("step", ["_save_data", "_save_index"])
def test_a_full_quota_costs_only_the_cache(step, folder, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(IndexDataCacheFile, step, refuse)
    assert compiled(doubled)(3) == 6
    assert not list(folder.rglob("*.nbc"))
