"""Another job on the fabric, and scattered nodes."""

import pytest

RING = ("--op", "sendrecv", "--bytes", "1GB")


def leaves(cluster, nodes, **fabric):
    return cluster(nodes, 1, intra=None, nic={"per_node": 1, "bandwidth": "10 GB/s"}, fabric=fabric)


def test_two_jobs_on_one_uplink_each_take_twice_as_long(tutti, cluster):
    two_nodes = leaves(cluster, 2, nodes_per_leaf=1)
    alone = tutti.result("sim", "--cluster", two_nodes, *RING)
    shared = tutti.result("sim", "--cluster", two_nodes, *RING, "--set", "fabric.jobs=2")
    assert alone["time_us"] == pytest.approx(1e5)
    assert shared["time_us"] == pytest.approx(2e5)


@pytest.mark.parametrize("op", ["sendrecv", "allreduce", "alltoall"])
def test_it_equals_simulating_both_jobs(tutti, cluster, op):
    call = ("--op", op, "--bytes", "64MiB", "--algo", "mesh", "--fold", "off")
    one = leaves(cluster, 4, nodes_per_leaf=2, oversubscription=2, jobs=2)
    both = leaves(cluster, 8, nodes_per_leaf=4, oversubscription=4)
    assert tutti.result("sim", "--cluster", one, *call)["time_us"] == pytest.approx(
        tutti.result("sim", "--cluster", both, "--group", "4:2", *call)["time_us"]
    )


def test_the_bound_sees_the_uplinks_of_scattered_nodes(tutti, cluster):
    """Wherever they lie, the two nodes of a leaf send 1 GB through an uplink of 10 GB/s."""
    path = leaves(cluster, 4, nodes_per_leaf=2, oversubscription=2, scatter=3)
    row = tutti.result("sim", "--cluster", path, "--op", "alltoall", "--bytes", "1GB")
    assert row["bound_us"] == pytest.approx(1e5, rel=1e-3)


def test_scattering_sends_a_ring_through_the_uplinks(tutti, cluster):
    path = leaves(cluster, 16, nodes_per_leaf=8, oversubscription=8)
    assert tutti.result("sim", "--cluster", path, *RING)["time_us"] == pytest.approx(1e5)

    def scattered(seed):
        return tutti.result("sim", "--cluster", path, *RING, "--set", f"fabric.scatter={seed}")

    # A ring that leaves a leaf k times takes k times as long; 64 / 15 times on average.
    rows = [scattered(seed) for seed in range(12)]
    crossings = [row["time_us"] / 1e5 for row in rows]
    assert crossings == pytest.approx([round(k) for k in crossings])
    assert sum(crossings) / 12 == pytest.approx(64 / 15, abs=1)
    assert len(set(crossings)) > 1 and scattered(3) == rows[3]
    assert all(row["bound_us"] <= row["time_us"] for row in rows)


def test_another_job_needs_uplinks_to_share(tutti, cluster):
    assert "nodes_per_leaf" in tutti.refuses(
        "sim", "--cluster", cluster(), "--set", "fabric.jobs=2"
    )
