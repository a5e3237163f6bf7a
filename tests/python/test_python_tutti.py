"""The Python package tutti, its algorithms and its notebook."""

import copy
import importlib
import itertools
import json
import os
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import ROOT

PAIR = {"nodes": 2, "devices_per_node": 1, "nic": {"bandwidth": "1 GB/s", "latency": "5 us"}}


@pytest.fixture
def package(tutti, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "python")
    monkeypatch.setenv("TUTTI_BINARY", str(tutti.binary))
    monkeypatch.chdir(tutti.folder)
    return importlib.import_module("tutti")


def test_simulate(package):
    rows = package.simulate(
        PAIR, op="sendrecv", bytes=[1e6, "2MB"], set={"nic.latency": "7 us", "faults": []}, root=0
    )
    assert [row["time_us"] for row in rows] == pytest.approx([1007, 2007])
    assert all(row["time_low_us"] <= row["time_us"] < row["time_high_us"] for row in rows)
    assert package.simulate(PAIR, bytes=8, in_place=True)[0]["in_place"] is True
    with pytest.raises(ValueError, match="did you mean --nodes"):
        package.simulate(PAIR, node=2)


def test_tune_writes_a_plan_that_simulate_reads(package, tmp_path):
    (tuned,) = package.tune(PAIR, bytes="1MiB", output=tmp_path / "a, b.json")
    (planned,) = package.simulate(plan=tmp_path / "a, b.json")
    assert planned["schedule_hash"] == tuned["schedule_hash"]


def test_capacity(package):
    with pytest.warns(UserWarning, match="GB a device"):
        (row,) = package.capacity("dgx-h100", model="llama3-8b", dp=8, zero=0, global_batch=8)
    assert (row["parameters"], row["zero"]) == (8_030_261_248, 0)


def test_a_sweep_loads_into_pandas(package, tmp_path):
    pandas = pytest.importorskip("pandas")
    with pytest.warns(UserWarning, match="4 of 12 points failed"):
        rows = package.sweep(
            cluster=PAIR,
            op="sendrecv",
            algo=["mesh", "pairwise", "parallel{nhr,nhr}"],
            bytes=pandas.Series([1000, 2000]),
            set={"nic.bandwidth": "1GB/s..2GB/s", "faults": [[]]},
            output="rows.json",
        )
    frame = rows.to_pandas()
    assert frame.equals(
        pandas.DataFrame(json.loads((tmp_path / "rows.json").read_text())["results"])
    )
    assert list(frame[frame.algo == "mesh"].time_us) == pytest.approx([6, 5.5, 7, 6])
    assert set(frame[frame.error.notna()].algo) == {"parallel{nhr,nhr}"}


def test_an_installed_package_finds_its_library(tutti, tmp_path):
    packages = tmp_path / "lib/python3/dist-packages"
    shutil.copytree(ROOT / "python/tutti", packages / "tutti")
    (tmp_path / "lib/libtutti.so").symlink_to(tutti.binary.parent / "lib/libtutti.so")
    code = "import tutti; assert tutti.simulate('pcie-box', bytes=8)[0]['ranks'] == 8"
    env = tutti.env | {"PYTHONPATH": str(packages)}
    subprocess.run([sys.executable, "-c", code], env=env, check=True, timeout=60)


def children_faults():
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt


def test_a_small_simulation_needs_no_fork_and_equals_the_commands(package, tutti):
    options = {"nodes": 2, "bytes": 4096, "engine": "ccu", "redop": "prod", "algo": "ring"}
    words = [word for key, value in options.items() for word in (f"--{key}", value)]
    expected = tutti.results("sim", "--cluster", "ascend-950", *words)
    is_direct = "solver directly" in tutti("doctor").stdout
    before = children_faults()
    for _ in range(2):
        with pytest.warns(UserWarning, match="has no product"):
            assert package.simulate("ascend-950", **options) == expected
    assert (children_faults() == before) == is_direct
    package.simulate("ascend-950", nodes=16, bytes=8)
    assert children_faults() > before


def test_threads_mix_small_simulations_and_forks(package, unsanitized):
    def time_of(k):
        forced = {"jobs": 1} if k % 8 == 0 else {}
        return package.simulate(PAIR, op="sendrecv", bytes=1000 * k, **forced)[0]["time_us"]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(time_of, range(1, 41))) == pytest.approx(range(6, 46))


def test_clusters(package, tmp_path):
    cluster = package.Cluster("dgx-h100", nodes=2, set={"nic.bandwidth": "1GB/s"})
    cluster.save("saved.json")
    named = package.simulate("dgx-h100", nodes=2, set={"nic.bandwidth": "1GB/s"}, bytes=4096)
    assert package.simulate(cluster, bytes=4096) == named
    assert package.Cluster(tmp_path / "saved.json") == cluster == copy.deepcopy(cluster)
    assert "dgx-h100" in [row["name"] for row in package.presets()]
    assert package.Cluster.generate("torus", "3x3", bandwidth="1GB/s")["graph"]["devices"] == 9
    with pytest.raises(ValueError, match="nic.bandwidth"):
        package.Cluster(PAIR, set={"nic.bandwidth": 5})


def ring_all_gather(loop, lag=0):
    blocks = loop.data.split(loop.n_ranks)
    for step in range(loop.n_ranks - 1):
        loop.send(loop.rank + 1, blocks[loop.rank - step])
        loop.recv(loop.rank - 1, blocks[loop.rank - step - 1 - lag])


def test_an_algorithm_is_proved_and_takes_the_textbook_time(package):
    ring = package.algorithm("allgather", parameters={"lag": [0, 1]})(ring_all_gather)
    rows = package.sweep(cluster=PAIR, nodes=[2, 5], algo=ring, bytes=10000)
    # (p - 1) (alpha + n beta / p)
    assert [row["time_us"] for row in rows] == pytest.approx([5 + 5, 4 * (5 + 2)])
    assert {row["algo"] for row in rows} == {"ring_all_gather"}
    with pytest.raises(RuntimeError, match=r"ring_all_gather is wrong: .*rank \d"):
        package.verify(ranks=4, algo=ring, param={"lag": 1})
    assert os.listdir() == []


def chain(loop, pieces):
    place = (loop.rank - loop.root) % loop.n_ranks
    parts = loop.data.split(2 * pieces)
    for span in (parts[2 * i : 2 * i + 2] for i in range(pieces)):
        if place > 0:
            loop.recv(loop.rank - 1, span)
        if place < loop.n_ranks - 1:
            loop.send(loop.rank + 1, span)


def test_a_tuned_algorithm_runs_from_its_plan_with_any_root(package, tutti):
    algo = package.algorithm("broadcast", levels=2, parameters={"pieces": [1, 3]})(chain)
    cluster = package.Cluster(PAIR, nodes=3, set={"nic.latency": "0 us"})
    (whole,) = package.simulate(cluster, algo=algo, bytes=12000)
    assert whole["time_us"] == pytest.approx(24, rel=0.01)
    (tuned,) = package.tune(cluster, algo=algo, bytes=12000, loop=12000, output="plan.json")
    assert tuned["parameters"] == {"pieces": 3}
    assert package.run(plan="plan.json", iters=1)[0]["schedule_hash"] == tuned["schedule_hash"]
    real = tutti.result("run", "--plan", "plan.json", "--root", 2, "--iters", 1)
    assert (real["algo"], real["wrong"]) == ("chain", 0)


def test_a_saved_algorithm_serves_only_what_it_was_traced_for(package, tutti):
    package.algorithm("allgather")(ring_all_gather).save("ring.json", ranks=[3, 4])
    assert tutti.result("verify", "--ranks", 4, "--algo", "ring.json", "--bytes", 1000)["correct"]
    said = tutti.refuses("verify", "--ranks", 5, "--algo", "ring.json")
    assert "not traced for allgather on 5 ranks" in said


def test_levels_follow_the_groups(package):
    @package.algorithm("reduce", levels=2)
    def upwards(loop):
        seen.add((loop.size, loop.root_index))
        loop.reduce("tree", 0, loop.data)
        if loop.index[0] == loop.root_index[0]:
            loop.reduce("tree", 1, loop.data)

    seen = set()
    package.verify("dgx-h100", nodes=3, group=["12:2", 8], root=6, algo=upwards, bytes=1000)
    assert seen == {((4, 3), (2, 1)), ((8, 1), (6, 0))}


@pytest.mark.parametrize(
    "body, error, message",
    [
        (lambda loop: loop.send(1, 3), TypeError, "expected a span"),
        (lambda loop: loop.all_reduce("ring", 1, loop.data), ValueError, "no level 1"),
        (lambda loop: loop.all_reduce("rign", 0, loop.data), ValueError, 'did you mean "ring"'),
        (lambda loop: [loop.fence() for _ in itertools.count()], ValueError, "500,000 steps"),
        (lambda loop: loop.recv(loop.rank + 1, loop.data), RuntimeError, "is wrong"),
    ],
)
def test_faulty_functions(package, body, error, message):
    with pytest.raises(error, match=message):
        package.verify(ranks=2, algo=package.algorithm("allreduce")(body))


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("", "", None),
        ('["recv", 1, 2]', '["recv", 2, 2]', "rank 0, step 1: recv needs a rank from 0 to 1"),
        ('["recv", 1, 2]', '["recv", 1, 3]', "recv needs a span from 0 to 2"),
        ("[0, 2, 1, 2]", "[2, 2, 1, 2]", "span 2 must be"),
        ('"sizes": [2]', '"sizes": [3]', "sizes"),
    ],
)
def test_the_manuals_file_and_its_faults(tutti, old, new, message):
    page = (ROOT / "docs/reference/python-algorithms.md").read_text()
    (tutti.folder / "swap.json").write_text(
        page.split("```json")[1].split("```")[0].replace(old, new)
    )
    done = tutti("verify", "--ranks", 2, "--algo", "swap.json", status=2 if message else 0)
    assert (message or "") in done.stderr


def test_the_notebook_runs_and_the_manual_shows_the_example(package, unsanitized):
    pytest.importorskip("pandas")
    names = {}
    for cell in json.loads((ROOT / "examples/study.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert (names["frame"].over_bound >= 1).all() and names["steps"].error.isna().all()
    page = (ROOT / "docs/how-to/add-an-algorithm.md").read_text()
    assert (ROOT / "examples/two_level.py").read_text() in page
