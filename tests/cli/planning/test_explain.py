"""tutti sim --explain."""

import pytest

OPERATORS = "allreduce,reduce,broadcast,allgather,reducescatter,alltoall,alltoallv,sendrecv,barrier"


def causes(result):
    return {key[5:-3]: us for key, us in result.items() if key.startswith("path_") and us}


def test_a_ring_is_latency_and_wire(tutti, cluster):
    options = ["--cluster", cluster(4, 1), "--op", "allreduce", "--algo", "ring", "--bytes", "4MB"]
    result = tutti.result("sim", *options, "--explain")

    # Six steps of 2 us and 1 MB at 25 GB/s.
    assert causes(result) == pytest.approx({"latency": 12, "wire": 240})
    assert sum(step["operations"] for step in result["critical_path"]) == 6
    (nics,) = result["link_classes"]
    assert (nics["class"], nics["links"], nics["bytes"]) == ("nic", 8, 48e6)
    assert nics["max_busy_percent"] == pytest.approx(100 * 240 / 252)
    assert "where the time goes" in tutti("sim", *options, "--explain").stdout
    assert "path_wire_us" in tutti("sim", *options, "--explain", "--format", "csv").stdout
    assert "path_wire_us" not in tutti.result("sim", *options)


@pytest.mark.parametrize("preset", ["ascend-910b", "dgx-h100", "pcie-box"])
def test_the_parts_sum_to_the_prediction(tutti, preset):
    options = ["--cluster", preset, "--nodes", 2, "--op", OPERATORS, "--bytes", "4KiB,24MB"]
    plain = tutti.results("sim", *options, "--fold", "off")

    for result, unexplained in zip(tutti.results("sim", *options, "--explain"), plain, strict=True):
        time = pytest.approx(unexplained["time_us"], rel=1e-9)
        assert result["time_us"] == time
        assert sum(causes(result).values()) == time
        assert sum(step["time_us"] for step in result["critical_path"]) == time
        assert all(link["busy_percent"] <= 100 for link in result["busiest_links"])


def test_a_long_path_is_summed_by_label(tutti):
    options = ["--cluster", "ascend-910b", "--op", "allreduce", "--algo", "pipeline", "--explain"]
    options += ["--bytes", "64MiB", "--loop", "2MiB"]
    path = tutti.result("sim", *options)["critical_path"]
    table = tutti("sim", *options).stdout.split("critical path, by label")[1].split("\n\n")[0]
    rows = table.splitlines()[1:]

    assert [row.split("  ")[0] for row in rows] == list(dict.fromkeys(s["label"] for s in path))
    total = sum(step["time_us"] for step in path)
    assert sum(float(row.split()[-2]) for row in rows) == pytest.approx(total, abs=0.05)


def test_a_slow_link_comes_first(tutti, cluster):
    slow = cluster(faults=[{"node": 1, "nic": 2, "factor": 0.1}])
    result = tutti.result("sim", "--cluster", slow, "--op", "alltoall", "--explain")
    assert result["busiest_links"][0]["name"].startswith("nic 2 of node 1")


def test_a_huge_job_is_refused_with_advice(tutti, cluster):
    options = ["--op", "allreduce", "--algo", "ring", "--bytes", "64GB", "--loop", "64KB"]
    assert "(see --explain)" in tutti.refuses("sim", "--cluster", cluster(), *options, "--explain")
