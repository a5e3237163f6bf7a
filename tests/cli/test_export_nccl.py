"""Plans as the table of NCCL's example tuner plug-in."""

import csv
import itertools
import json

import pytest

COLLECTIVES = ("broadcast", "reduce", "allgather", "reducescatter", "allreduce")
SIZES = [0, 2**50] + [2**k + d for k in range(0, 40, 3) for d in (-1, 0)]


def table(tutti, *options):
    text = tutti("export", "--plan", "plan.json", "--to", "nccl-tuner", *options).stdout
    return list(csv.reader(line for line in text.splitlines() if line[0] != "#"))


def search(rows, op, size, nodes, ranks, unusable=()):
    """The plug-in: the first row that matches and that NCCL can use, or else one channel."""
    for name, least, most, algo, protocol, channels, n_nodes, n_ranks in rows:
        matches = name == op and int(least) <= size <= int(most)
        matches = matches and int(n_nodes) in (-1, nodes) and int(n_ranks) in (-1, ranks)
        exists = algo == "ring" or (op == "allreduce") == (algo != "pat")
        if matches and exists and algo not in unusable and protocol not in unusable:
            return algo, protocol, int(channels)
    return None, None, 1


@pytest.mark.parametrize(
    "options",
    [
        ("--cluster", "dgx-h100", "--nodes", 4),
        ("--cluster", "dgx-h100", "--nodes", 1),
        ("--cluster", "dgx-a100", "--nodes", 2, "--group", "2:8"),
        ("--cluster", "mi300x", "--nodes", 2),
    ],
    ids=lambda options: " ".join(map(str, options[1::2])),
)
def test_every_call_of_every_communicator_has_a_usable_row(tutti, options):
    tutti("tune", *options, "--bytes", "64MiB", "--for", "nccl", "-o", "plan.json")
    rows = table(tutti)
    communicators = [(1, 2), (1, 3), (1, 8), (2, 2), (2, 16), (3, 7), (4, 4), (4, 32), (99, 792)]
    special = ("nvls", "nvls_tree", "pat")  # not for 8-bit types, prod or a floating avg
    lacks = [(), special, (*special, "ll128"), (*special, "tree", "ll", "ll128")]
    for op in COLLECTIVES:
        own = [row for row in rows if row[0] == op]
        for size, group, unusable in itertools.product(SIZES, communicators, lacks):
            algo, _, channels = search(own, op, size, *group, unusable)
            assert algo is not None, (op, size, group, unusable)
            assert (2 if size >= 2**24 else 1) <= channels <= 64, (op, size, group, unusable)


def test_a_group_that_the_plan_does_not_name_keeps_nccls_choice(tutti):
    cluster = ("--cluster", "dgx-h100", "--nodes", 4)
    tutti("tune", *cluster, "--bytes", "1MiB", "--for", "nccl", "-o", "plan.json")
    rows = table(tutti)
    for group, nodes, ranks in [("8", 1, 8), ("4:8", 4, 4), ("16", 2, 16)]:
        options = ("--group", group, "--algo", "vendor", "--bytes", "1KiB,1MiB,1GiB")
        for own in tutti.results("sim", *cluster, *options, "--set", "vendor.monotonic=false"):
            algo, protocol, _ = search(rows, "allreduce", own["bytes"], nodes, ranks)
            assert own["vendor_choice"].lower() == f"{algo}/{protocol}".replace("_", "")


def test_an_older_nccl_gets_no_pat(tutti):
    call = ("--cluster", "dgx-h100", "--nodes", 16, "--group", "16:8", "--op", "allgather")
    tutti("tune", *call, "--bytes", "16KiB", "--for", "nccl", "-o", "plan.json")
    assert "pat" in {row[3] for row in table(tutti, "--target-version", "2.27.5-1")}
    assert "pat" not in {row[3] for row in table(tutti, "--target-version", "2.22.3")}


def test_the_nccl_table_covers_every_size_and_follows_the_plan(tutti):
    call = ("--cluster", "dgx-a100", "--nodes", 2, "--bytes", "4KiB,16MiB")
    tuned = tutti.results("tune", *call, "--algo", "vendor", "--for", "nccl", "-o", "plan.json")
    rows = [row for row in table(tutti) if row[6:] == ["2", "16"]]

    for op in COLLECTIVES:
        ranges = [(int(row[1]), int(row[2])) for row in rows if row[0] == op]
        assert [first for first, _ in ranges] == [0] + [last + 1 for _, last in ranges[:-1]]
        assert ranges[-1][1] == 2**63 - 1
    assert all(int(row[5]) >= 1 for row in rows)
    for result, default in zip(tuned, tutti.results("sim", *call, "--algo", "vendor"), strict=True):
        size = result["bytes"]
        (row,) = (r for r in rows if r[0] == "allreduce" and int(r[1]) <= size <= int(r[2]))
        assert f"{row[3]}/{row[4]}" == result["vendor_choice"].lower()
        assert result["time_us"] <= 1.02 * default["time_us"]


def test_the_nccl_table_names_what_it_drops(tutti):
    options = ("--cluster", "dgx-a100", "--nodes", 2, "--op", "allreduce,alltoall")
    tutti(
        "tune", *options, "--bytes", "1MiB", "--algo", "mesh", "--for", "tutti", "-o", "plan.json"
    )
    notes = tutti("export", "--plan", "plan.json", "--to", "nccl-tuner").stderr
    assert "NCCL has no mesh" in notes
    assert "no say in this operator" in notes
    assert "runs hccl" in tutti.refuses("tune", "--cluster", "ascend-910b", "--for", "nccl")


def test_the_librarys_own_entries_and_lowered_ones_keep_nccls_choice(tutti, tmp_path):
    cluster = ("--cluster", "dgx-h100", "--nodes", 4)
    tutti("tune", *cluster, "--bytes", "1KiB", "-o", "plan.json")
    plan = json.loads((tmp_path / "plan.json").read_text())
    lowered = [{"op": "allreduce", "algo": algo, "engine": "rounds"} for algo in ("ring", "rhd")]
    plan["entries"] = [
        {"group": "32", "min_bytes": 1000 * i + 1, "max_bytes": 1000 * i + 1000} | fields
        for i, fields in enumerate([*lowered, {"op": "alltoall", "algo": "vendor"}])
    ]
    (tmp_path / "plan.json").write_text(json.dumps(plan))

    own = tutti.result("sim", *cluster, "--bytes", 512)["vendor_choice"]
    assert own == "Tree/LL"
    assert search(table(tutti), "allreduce", 512, 4, 32)[:2] == ("tree", "ll")
    (note,) = tutti("export", "--plan", "plan.json", "--to", "nccl-tuner").stderr.splitlines()
    assert "allreduce from 1 B to 2 KB on 32 ranks: " in note
    assert "LD_PRELOAD=libtutti-nccl.so" in note
    assert "use --to nccl-tuner" in tutti.refuses("export", "--plan", "plan.json", "--to", "nccl")
