import pytest

from lowfold import memory


@pytest.mark.parametrize(("text", "is_limited"), [("1000\n", True), ("max\n", False)])
def test_a_containers_limit_counts_as_the_memory(tmp_path, monkeypatch, text, is_limited):
    (tmp_path / "limit").write_text(text)
    monkeypatch.setattr(memory, "LIMIT_FILES", [tmp_path / "limit", tmp_path / "absent"])
    available = memory.available_memory.__wrapped__()
    assert available == 1000 if is_limited else available > 1e8


@pytest.mark.parametrize("membership", ["0::/slurm/job/step\n", "4:memory:/slurm/job/step\n0::/\n"])
def test_a_limit_on_an_enclosing_group_counts(tmp_path, monkeypatch, membership):
    files = [tmp_path / "second" / "limit", tmp_path / "first" / "limit"]
    root = files["memory" in membership].parent
    for group, text in {"slurm/job/step": "max", "slurm/job": "2000", "slurm/other": "10"}.items():
        (root / group).mkdir(parents=True, exist_ok=True)
        (root / group / "limit").write_text(text)
    (tmp_path / "groups").write_text(membership)
    monkeypatch.setattr(memory, "LIMIT_FILES", files)
    monkeypatch.setattr(memory, "GROUPS_FILE", tmp_path / "groups")
    assert memory.available_memory.__wrapped__() == 2000


def test_memory_is_known_without_the_calls_and_files_of_unix(tmp_path, monkeypatch):
    monkeypatch.delattr("os.sysconf", raising=False)
    monkeypatch.setattr(memory, "LIMIT_FILES", [tmp_path / "absent"] * 2)
    monkeypatch.setattr(memory, "GROUPS_FILE", tmp_path / "absent")
    assert 1e8 < memory.available_memory.__wrapped__() < 1e15
