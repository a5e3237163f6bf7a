"""`tutti run` outside a launcher: results, hashes and refusals."""

import pytest

QUICK = ("--iters", 1, "--warmup", 1)
OPERATORS = (
    "allreduce,reduce,broadcast,scatter,allgather,allgatherv,reducescatter,reducescatterv,"
    "alltoall,alltoallv,alltoallvc,sendrecv,barrier"
)


def run_as_simulated(tutti, *args):
    """Returns the real results, having checked them against the simulated ones."""
    ran, simulated = tutti.results("run", *args, *QUICK), tutti.results("sim", *args)
    assert [row["wrong"] for row in ran] == [0] * len(simulated)
    assert [row["schedule_hash"] for row in ran] == [row["schedule_hash"] for row in simulated]
    return ran


@pytest.mark.parametrize(("nodes", "devices"), [(1, 1), (1, 5), (3, 1), (2, 4), (3, 3)])
def test_a_plan_runs_as_it_was_simulated(tutti, cluster, nodes, devices):
    calls = ("--op", "allreduce,reduce", "--bytes", f"0,4,8,{4 * 10007}")
    tutti("tune", "--cluster", cluster(nodes, devices), "--algo", "parallel", *calls, "-o", "plan")
    for root in range(nodes * devices):
        for form in [(), ("--in-place",)]:
            loops = ("--loop", "8KiB") if (root + len(form)) % 2 else ()
            ran = run_as_simulated(tutti, "--plan", "plan", *calls, "--root", root, *form, *loops)
            assert ran[-1]["algo"].startswith("parallel")
            assert not loops or ran[-1]["loops"] >= 5


def test_the_hash_follows_the_split(tutti, cluster):
    args = ("--cluster", cluster(), "--algo", "parallel", "--bytes", "1MiB", "--split")
    hashes = {run_as_simulated(tutti, *args, split)[0]["schedule_hash"] for split in (0, 0.3, 1)}
    assert len(hashes) == 3


@pytest.mark.parametrize("group", ["6", "3", "2:3"])
def test_every_operator(tutti, cluster, group):
    args = (
        "--cluster",
        cluster(2, 3),
        "--group",
        group,
        "--op",
        OPERATORS,
        "--bytes",
        "0,100,200K",
    )
    assert {row["op"] for row in run_as_simulated(tutti, *args)} == set(OPERATORS.split(","))


def test_32_ranks_share_the_processors(tutti, cluster):
    args = ("--cluster", cluster(4, 8), "--algo", "parallel", "--bytes", "8,1MiB")
    assert [row["ranks"] for row in run_as_simulated(tutti, *args)] == [32, 32]


@pytest.mark.parametrize(
    ("options", "used"),
    [
        (("--ranks", 1), "none"),
        (("--ranks", 4), "shm"),
        (("--ranks", 4, "--memory", "registered"), "shm"),
        (("--ranks", 4, "--transport", "tcp"), "tcp"),
        (("--ranks", 4, "--nodes", 2), "shm+tcp"),
        (("--ranks", 4, "--nodes", 2, "--transport", "shm"), "shm"),
    ],
)
def test_results_name_the_transports(tutti, options, used):
    row = tutti.result("run", *options, "--bytes", "100KB", "--iters", 3)
    assert (row["transport"], row["wrong"], row["iters"]) == (used, 0, 3)
    assert row["algbw_gbs"] == pytest.approx(100 / row["time_us"], rel=1e-3)


def test_iterations_adapt_to_the_size(tutti):
    small, large = tutti.results("run", "--ranks", 1, "--bytes", "8,32MiB")
    assert small["iters"] > large["iters"] >= 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "--ranks"),
        (("--ranks", 2, "--bytes", "100TiB"), "GiB of memory"),
        (("--ranks", 5000), "more than the 1024"),
        (("--ranks", 2, "--transport", "tpc"), "tcp"),
        (("--ranks", 2, "--iters", 0), "--iters"),
        (("--ranks", 2, "--timeout", "soon"), "--timeout"),
        (("--ranks", 2, "--op", "alltoall", "--algo", "ring"), "alltoall"),
    ],
)
def test_bad_options_are_refused(tutti, options, cause):
    assert cause in tutti.refuses("run", *options)


def test_bad_files_are_refused(tutti, cluster):
    tutti("tune", "--cluster", cluster(), "--bytes", "1KiB", "-o", "plan")
    assert "broadcast" in tutti.refuses("run", "--plan", "plan", "--op", "broadcast")
    assert "nic" in tutti.refuses("run", "--cluster", cluster(nics={}))
    bare = {"kind": "mesh", "bandwidth": 28}
    assert "intra.bandwidth" in tutti.refuses("run", "--cluster", cluster(intra=bare))
