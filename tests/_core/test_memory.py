import numpy as np
import pytest

from sksoftmargin import MultiLabelSoftmaxMarginClassifier
from sksoftmargin._chain.states import make_chain
from sksoftmargin._core.memory import _memory_limit

V1, V2 = "memory/{}memory.limit_in_bytes", "{}memory.max"


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {V2.format(""): 5000}),
        ("0::/jobs/17", {V2.format("jobs/"): 5000, V2.format("jobs/17/"): "max"}),
        ("0::/jobs/17", {V2.format(""): 9000, V2.format("jobs/17/"): 5000, V2.format("x/"): 1}),
        ("4:memory:/jobs/17\n3:cpu:/x", {V1.format(""): 2**63, V1.format("jobs/17/"): 5000}),
        ("4:memory:/outside/the/container", {V1.format(""): 5000}),
    ],
)
def test_the_least_limit_on_the_way_to_the_control_group_counts(tmp_path, groups, files):
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in files.items()}
    for name, content in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert _memory_limit(tmp_path) == 5000


def test_without_control_groups_the_machine_is_the_limit(tmp_path):
    assert _memory_limit(tmp_path) > 1e8


def test_large_scratch_space_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr("sksoftmargin._core.memory._memory_limit", lambda: 32e9)
    with pytest.raises(ValueError, match=r"1,000,000 tokens with 5,000 labels would take 2\d\d"):
        make_chain(np.broadcast_to(0.0, (5002, 5000)), np.array([0, 10**6]))
    with pytest.raises(ValueError, match="Chow-Liu tree of 40,000 labels would take"):
        MultiLabelSoftmaxMarginClassifier().fit(np.eye(2), np.eye(2, 40_000, dtype=int))
