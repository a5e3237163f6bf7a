"""The days, cost and goodput of a run, against arithmetic and a simulation of failures."""

import json
import math
import random

import pytest
from pytest import approx

# 8 billion parameters on 16 devices, with 2^17 tokens a step.
JOB = ("--model", "llama3-8b", "--global-batch", 32, "--seq-len", 4096)
LAYOUT = ("capacity", "--cluster", "dgx-h100", *JOB, "--tp", 2, "--dp", 8)


@pytest.fixture
def run(tutti):
    return lambda *args: tutti.result(*LAYOUT, *args)


def test_rented_devices(run):
    row = run("--tokens", "0.5T", "--hourly-price", 2.5)
    hours = 5e11 / 2**17 * row["step_time_s"] / 3600
    assert row["days"] == approx(hours / 24)
    assert row["cost"] == approx(hours * 16 * 2.5)
    assert row["cost_per_million_tokens"] == approx(row["cost"] / 5e5)
    for end in ("low", "high"):
        factor = row[f"step_time_{end}_s"] / row["step_time_s"]
        assert row[f"days_{end}"] == approx(factor * row["days"])
        assert row[f"cost_{end}"] == approx(factor * row["cost"])
    assert not {"energy_kwh", "goodput", "purchase"} & set(row)


def test_bought_devices_and_their_energy(run):
    prices = ("--price", 30000, "--lifetime", "1000d", "--power", "1.25 kW", "--energy-price", 0.2)
    row = run("--tokens", "300B", *prices)
    assert row["energy_kwh"] == approx(16 * 1.25 * 24 * row["days"])
    assert row["cost"] == approx(16 * 30 * row["days"] + 0.2 * row["energy_kwh"])
    assert row["purchase"] == 480000


def test_rare_failures_give_youngs_interval(run):
    failures = ("--device-mtbf", "32000h", "--node-mtbf", "4000h", "--storage-rate", "2GB/s")
    row = run("--tokens", 1e12, *failures)
    mtbf, writing = 3.6e6, row["parameters"] * 14 / 2e9
    assert (row["job_mtbf_s"], row["checkpoint_s"]) == approx((mtbf, writing))
    young = math.sqrt(2 * writing * mtbf)
    assert row["checkpoint_interval_s"] == approx(young, rel=0.005)
    assert 1 - row["goodput"] == approx((young + 600 + writing) / mtbf, rel=0.01)
    assert row["days"] == approx(1e12 / row["tokens_per_s"] / row["goodput"] / 86400)
    assert row["failures"] == approx(row["days"] * 86400 / mtbf)


def simulated_goodput(mtbf, interval, checkpoint, restart, n_intervals=50000):
    chance, clock, done, before = random.Random(7), 0, 0, 0
    while done < n_intervals:
        needed, failure = before + interval + checkpoint, chance.expovariate(1 / mtbf)
        clock += min(needed, failure)
        done += failure >= needed
        before = 0 if failure >= needed else restart
    return done * interval / clock


def test_frequent_failures_agree_with_a_simulation_and_daly(run):
    failures = ("--node-mtbf", "2h", "--checkpoint-time", "5min", "--restart", "400s")
    best = run(*failures)
    x = 300 / (2 * 3600)
    daly = math.sqrt(2 * 300 * 3600) * (1 + math.sqrt(x) / 3 + x / 9) - 300
    assert best["checkpoint_interval_s"] == approx(daly, rel=0.002)
    others = [run(*failures, "--checkpoint-interval", time) for time in ("10min", "1h")]
    for row in (best, *others):
        expected = simulated_goodput(3600, row["checkpoint_interval_s"], 300, 700)
        assert row["goodput"] == approx(expected, rel=0.01)
    assert all(row["goodput"] < best["goodput"] for row in others)


def test_checkpoints_alone_and_a_hopeless_job(tutti, run):
    row = run("--checkpoint-time", "100s", "--checkpoint-interval", "900s")
    assert row["goodput"] == approx(0.9, rel=1e-3)
    hopeless = ("--tokens", "1T", "--node-mtbf", "1s", "--checkpoint-time", "1h")
    assert run(*hopeless)["days"] is None
    assert "The run never ends." in tutti(*LAYOUT, *hopeless).stdout


def test_a_sweep_over_prices(tutti):
    done = tutti("sweep", *LAYOUT, "--tokens", "1T", "--hourly-price", "2,3", "--format", "json")
    cheap, dear = json.loads(done.stdout)["results"]
    assert dear["cost"] == approx(1.5 * cheap["cost"])


def test_the_front(tutti):
    job = (*JOB, "--tokens", "1T", "--pp", 1, "--cp", 1, "--tp", 1, "--micro-batch", 1)
    offers = ("--compare", "dgx-a100,dgx-h100", "--devices", "1,8,16", "--hourly-price", "1,4")
    done = tutti("capacity", *job, *offers, "--format", "json")
    assert "dgx-h100 with 1 devices is left out: no layout fits" in done.stderr
    rows = json.loads(done.stdout)["results"]
    assert [row["days"] for row in rows] == sorted(row["days"] for row in rows) and len(rows) == 4
    for i, row in enumerate(rows):
        price = {"dgx-a100": 1, "dgx-h100": 4}[row["cluster"]]
        assert row["cost"] == approx(row["days"] * 24 * row["devices"] * price)
        assert row["on_front"] == all(quicker["cost"] > row["cost"] for quicker in rows[:i])
    alone = tutti.results("capacity", *job, "--cluster", "dgx-h100", "--nodes", 2, "--search")[0]
    assert rows[0]["step_time_s"] == alone["step_time_s"]

    offers = (*offers[:2], "--devices", 8, "--hourly-price", 2)
    assert [row["on_front"] for row in tutti.results("capacity", *job, *offers)] == [True, False]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("--tokens 15X", "such as 15T"),
        ("--tokens 1,000", "such as 15T"),
        ("--hourly-price 2,5", "such as 2.5"),
        ("--hourly-price nan", "not a number above 0"),
        ("--price 1 --hourly-price 1", "give one"),
        ("--lifetime 3y", "needs --price"),
        ("--energy-price 0.1", "needs --power"),
        ("--device-mtbf 50000", "no unit of time"),
        ("--device-mtbf 5y", "one of --storage-rate"),
        ("--storage-rate 1GB/s", "needs --device-mtbf"),
        ("--devices 8", "needs --compare"),
        ("--batch 8", "needs --serve"),
        ("--compare dgx-h100 --devices 8 --tokens 1T", "--compare needs"),
        ("--compare dgx-h100 --devices 12 --tokens 1T --price 1", "whole nodes of 8"),
        ("--compare dgx-h100,mi300x --devices 8 --tokens 1T --price 1,2,3", "3 values, for the 2"),
        ("--compare dgx-h100 --devices 1 --tokens 1T --price 1", "no cluster has a layout"),
    ],
)
def test_refusals(tutti, args, message):
    assert message in tutti.refuses("capacity", *JOB, *args.split())
