"""The frame that all commands share: options, formats and exit status."""

import csv
import io
import subprocess

import pytest

KIB, MIB = 1 << 10, 1 << 20


def test_help_and_version(tutti):
    assert tutti("--version").stdout.startswith("tutti 0.")
    assert "verify" in tutti("--help").stdout
    assert "--trace" in tutti("sim", "--help").stdout
    assert tutti("help", "sim").stdout == tutti("sim", "--help").stdout
    assert "Usage" in tutti.refuses()
    assert 'did you mean "verify"' in tutti.refuses("verfy")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("--split 1.01", "--split"),
        ("--split -0.1", "--split"),
        ("--split nan", "--split"),
        ("--split 0,5", "--split"),
        ("--split=", "--split"),
        ("--split", "--split"),
        ("--spilt 0.5", "did you mean --split?"),
        ("--bytes=", "--bytes"),
        ("--bytes 1,,2", "--bytes"),
        ("--bytes -4", "--bytes"),
        ("--bytes lots", "--bytes"),
        ("--bytes 1,000,000", "thousands"),
        ("--bytes 2PiB", "--bytes"),
        ("--bytes 0..8", "--bytes"),
        ("--bytes 8..4", "backwards"),
        ("--bytes 8..", "--bytes"),
        ("--bytes 8 16", '"16"'),
        ("--bytes " + ",".join(["1..1GiB"] * 133), "4096 sizes"),
        ("--op allreduec", 'did you mean "allreduce"'),
        ("--op=", "--op"),
        ("--dtype fp8", "--dtype"),
        ("--redop xor", "--redop"),
        ("--op reduce --root 8", "--root"),
        ("--root -1", "--root"),
        ("--nodes 0", "--nodes"),
        ("--nodes 2x", "--nodes"),
        ("--group 3", "--group"),
        ("--group 2:x", "--group"),
        ("--loop 0", "--loop"),
        ("--buffer 0", "--buffer"),
        ("--skew inf", "--skew"),
        ("--seed -1", "--seed"),
        ("--param rings", "--param"),
        ("--param rings=nan", "--param"),
        ("--matcher best", "--matcher"),
        ("--engine gpu", "--engine"),
        ("--fold on", "--fold"),
        ("--format xml", "--format"),
        ("--in-place=no", "--in-place"),
        ("--op sendrecv --in-place", "in-place"),
        ("--counts c.csv --bytes 8", "c.csv"),
        ("--trace missing/t.json", "--trace"),
        ("--trace t.json --bytes 8,16", "--trace"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_input_names_its_cause(tutti, cluster, args, cause):
    assert cause in tutti.refuses("sim", "--cluster", cluster(), *args.split())


def test_a_cluster_is_needed(tutti, cluster):
    assert "--cluster" in tutti.refuses("sim")
    assert "--ranks" in tutti.refuses("verify")
    assert "has 8 ranks" in tutti.refuses("verify", "--cluster", cluster(), "--ranks", 4)
    row = tutti.result("verify", "--ranks", 6, "--nodes", 3, "--bytes", 64)
    assert (row["nodes"], row["devices_per_node"]) == (3, 2)


def test_cases_are_groups_by_operators_by_sizes(tutti, cluster):
    rows = tutti.results(
        *("sim", "--cluster", cluster(), "--group", "8,2:4"),
        *("--op", "AllGather,barrier", "--bytes", "7,1KB", "--bytes", "1K..3KiB"),
    )
    assert [(row["group"], row["ranks"], row["op"], row["bytes"]) for row in rows] == [
        *((None, 8, "allgather", size) for size in (0, 992, KIB, 2 * KIB)),
        (None, 8, "barrier", 0),
        *(("2:4", 2, "allgather", size) for size in (0, 1000, KIB, 2 * KIB)),
        ("2:4", 2, "barrier", 0),
    ]


def test_formats_agree(tutti, cluster):
    args = ("sim", "--cluster", cluster(), "--algo", "parallel{nhr,nhr}", "--bytes", "1MiB")
    row = tutti.result(*args)
    (record,) = csv.DictReader(io.StringIO(tutti(*args, "--format", "csv").stdout))
    heading, line = tutti(*args, "--wide").stdout.splitlines()
    assert list(record) == list(row)
    assert record["algo"] == row["algo"] == "parallel{nhr,nhr}"
    assert row["templates"] == ["nhr", "nhr"]
    assert float(record["time_us"]) == row["time_us"]
    assert "time (us)" in heading
    assert all(text in line for text in ("1 MiB", f"{row['time_us']:.2f}", row["schedule_hash"]))


def test_numbers_are_exact(tutti, cluster):
    size = (1 << 50) - 1
    args = ("sim", "--cluster", cluster(2, 1), "--op", "sendrecv", "--dtype", "int8")
    assert tutti.result(*args, "--bytes", size, "--buffer", "1PiB")["bytes"] == size
    args = ("sim", "--cluster", cluster(), "--algo", "parallel", "--bytes", MIB)
    assert tutti.result(*args, "--split", 0.1 + 0.2)["split"] == 0.1 + 0.2


def test_a_lost_result_is_a_failure(tutti):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            tutti.command("algos"), stdout=full, stderr=subprocess.PIPE, text=True, check=False
        )
    assert done.returncode == 1
    assert "standard output" in done.stderr


def test_counts_come_from_a_file(tutti, cluster, tmp_path):
    (tmp_path / "counts.csv").write_text("\ufeffa;b\r\n0;1000000\r\n5;7\r\n")
    args = ("sim", "--cluster", cluster(2, 1), "--counts", "counts.csv")
    row = tutti.result(*args, "--op", "sendrecv")
    assert row["bytes"] == 4e6
    assert row["time_us"] == pytest.approx(2 + 4e6 / 25e3, rel=0.02)
    assert "takes no counts" in tutti.refuses(*args)
    assert "one row or column" in tutti.refuses(*args, "--op", "allgatherv")
    assert "leave out --bytes" in tutti.refuses(*args, "--op", "sendrecv", "--bytes", 8)


def test_skew_is_uneven_and_seeded(tutti, cluster):
    args = ("sim", "--cluster", cluster(), "--op", "alltoallv", "--bytes", "8MiB")
    usual = tutti.result(*args)
    assert usual == tutti.result(*args)
    assert usual["schedule_hash"] != tutti.result(*args, "--seed", 1)["schedule_hash"]
    assert usual["bound_us"] > tutti.result(*args, "--skew", 0)["bound_us"]
