import pytest

from fastcross.runtime import memory


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/\n", {"memory.max": 2 * 10**8}),
        ("0::/pod/app\n", {"pod/app/memory.max": "max", "pod/memory.max": 2 * 10**8}),
        ("5:cpu:/\n4:memory:/hidden/by/docker\n", {"memory/memory.limit_in_bytes": 2 * 10**8}),
    ],
)
def test_a_containers_quota_counts(monkeypatch, tmp_path, groups, files):
    for name, content in {"cgroup": groups.strip(), **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_MOUNT", tmp_path)
    monkeypatch.setattr(memory, "_memory_bytes", memory._memory_bytes.__wrapped__)
    memory.check_memory(2 * 10**7, "this", "ask for less")
    with pytest.raises(ValueError, match=r"would take 0\.4 GB, and this machine has 0\.2 GB"):
        memory.check_memory(5 * 10**7, "this", "ask for less")


def test_a_system_without_control_groups(monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "_GROUPS", tmp_path / "absent")
    assert memory._quotas() == []
