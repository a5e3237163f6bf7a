"""tutti capacity --serve, against arithmetic done by hand."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

ROOT = Path(__file__).resolve().parents[3]
LATENCIES = ROOT.parent / "shared/data/training/inference.csv"
FREE = "1e12 GB/s"
TINY = {
    "model_type": "llama",
    "num_hidden_layers": 8,
    "hidden_size": 1024,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "intermediate_size": 4096,
    "vocab_size": 8192,
}
ATTENTION, MLP, END = 2621440, 12582912, 8192 * 1024
LAYERS = 8 * (ATTENTION + MLP)
TOKEN_BYTES = 8 * 2 * 4 * 64 * 2  # layers, keys and values, heads, their size, bf16
EXPERTS = {"model_type": "mixtral", "num_local_experts": 8, "num_experts_per_tok": 2}
# Devices on which only memory takes time, or only operations.
MEMORY = {"flops": "1e9 TFLOP/s", "memory_bandwidth": "1000 GB/s", "memory": "2 GB"}
COMPUTE = {"flops": "100 TFLOP/s", "efficiency": 1, "memory_bandwidth": FREE, "memory": "2 GB"}


@pytest.fixture
def ask(cluster, tmp_path):
    def words(*args, model=None, device=MEMORY, intra=FREE, nic=FREE, lengths=(1000, 48)):
        (tmp_path / "config.json").write_text(json.dumps(TINY | (model or {})))
        links = {
            "intra": {"kind": "switch", "bandwidth": intra},
            "nic": {"per_node": 8, "bandwidth": nic},
        }
        return (
            *("capacity", "--serve", "--cluster", cluster(2, 8, device=device, **links)),
            *("--model", "config.json", "--input-len", lengths[0], "--output-len", lengths[1]),
            *args,
        )

    return words


@pytest.fixture
def serve(tutti, ask):
    return lambda *args, **options: tutti.results(*ask(*args, **options))[0]


@pytest.mark.parametrize("tp", [1, 4])
def test_a_token_reads_the_weights_and_the_cache(serve, tp):
    row = serve("--tp", tp, "--batch", 4)
    read = 2 * (LAYERS + END) + 4 * 1024 * TOKEN_BYTES
    assert row["token_time_s"] == approx(read / tp / 1e12, rel=0.04)
    assert row["latency_s"] == approx(row["first_token_s"] + 47 * row["token_time_s"])
    assert row["tokens_per_s"] == approx(4 * 48 / row["latency_s"])
    assert row["tokens_per_s_per_device"] == approx(row["tokens_per_s"] / tp)
    interruptions = 3 / 4 * row["first_token_s"] / 47
    assert row["steady_token_time_s"] == approx(row["token_time_s"] + interruptions)


def test_fp8_halves_the_layers_and_the_cache(serve):
    row = serve("--tp", 1, "--batch", 4, "--precision", "fp8", "--kv-precision", "fp8")
    read = LAYERS + 2 * END + 4 * 1024 * TOKEN_BYTES / 2
    assert row["token_time_s"] == approx(read / 1e12, rel=0.03)
    assert row["weights_gb"] == approx((LAYERS + 4 * END) / 1e9, rel=1e-3)


@pytest.mark.parametrize("batch", [1, 19])
def test_prefill_scores_only_the_last_token(serve, batch):
    row = serve("--tp", 1, "--batch", batch, device=COMPUTE)
    prompt = (1000 * (2 * LAYERS + 8 * 4 * 1024 * 500) + 2 * END) / 1e14
    assert row["first_token_s"] == approx(batch * prompt, rel=1e-4)
    assert row["lone_first_token_s"] == approx(prompt, rel=1e-4)


def test_a_tensor_group_sums_twice_a_layer(serve):
    free, slow = (serve("--tp", 4, "--batch", 1, intra=rate) for rate in (FREE, "10 GB/s"))
    sent = (17 * 2 * 1000 * 1024 * 2 + 8192 * 2) * 3 / 4
    assert slow["first_token_s"] - free["first_token_s"] == approx(sent / 1e10, rel=0.01)


def test_stages_take_turns(serve):
    one, two = (serve("--tp", 1, "--pp", pp, "--batch", 2, device=COMPUTE) for pp in (1, 2))
    assert two["first_token_s"] == approx(one["first_token_s"] * 3 / 4, rel=1e-3)
    assert two["lone_first_token_s"] == approx(one["lone_first_token_s"])
    assert two["kv_gb"] == approx(one["kv_gb"] / 2)


@pytest.mark.parametrize(
    ("tp", "model", "sequence"),
    [
        (1, {}, 1048 * TOKEN_BYTES),
        (4, {}, 1048 * TOKEN_BYTES / 4),
        (8, {}, 1048 * TOKEN_BYTES / 4),
        (1, {"model_type": "mistral", "sliding_window": 100}, 100 * TOKEN_BYTES),
        (4, {"model_type": "deepseek_v3", "first_k_dense_replace": 8}, 1048 * 8 * (512 + 64) * 2),
        (2, {"model_type": "mamba", "intermediate_size": 2048, "state_size": 16}, 8 * 2048 * 16),
    ],
)
def test_the_cache_of_each_kind_of_layer(serve, tp, model, sequence):
    assert serve("--tp", tp, "--batch", 3, model=model)["kv_gb"] == approx(3 * sequence / 1e9)


def test_the_default_batch_is_the_largest_that_fits(serve):
    row = serve("--tp", 1)
    assert row["batch"] == row["max_batch"] and row["fits"]
    assert 2e9 - 1048 * TOKEN_BYTES < row["memory_gb"] * 1e9 <= 2e9
    assert not serve("--tp", 1, "--batch", row["batch"] + 1)["fits"]


def test_a_limit_lowers_the_batch(serve):
    row = serve("--tp", 1, "--max-token-time", "1ms")
    larger = serve("--tp", 1, "--batch", row["batch"] + 1)
    assert row["steady_token_time_s"] <= 1e-3 < larger["steady_token_time_s"]


@pytest.mark.parametrize(("batch", "touched"), [(1, 2), (2, 3.5), (32, 8)])
def test_a_small_batch_reads_only_some_experts(serve, batch, touched):
    row = serve("--tp", 1, "--batch", batch, model=EXPERTS, lengths=(1, 2))
    read = 2 * (8 * (ATTENTION + touched * MLP) + END)
    assert row["token_time_s"] == approx(read / 1e12, rel=0.04)


def test_experts_beyond_the_tensor_group_exchange_tokens(serve):
    free, slow = (
        serve("--tp", 1, "--ep", 8, "--batch", 8, model=EXPERTS, intra=rate)
        for rate in (FREE, "10 GB/s")
    )
    assert (free["devices"], free["dp"]) == (8, 8)
    assert free["weights_gb"] == approx(2 * (LAYERS + 2 * END) / 1e9, rel=1e-3)
    sent = 8 * 2 * (1000 * 2 * 1024 * 2) * 7 / 8
    assert slow["first_token_s"] - free["first_token_s"] == approx(sent / 1e10, rel=0.01)


def test_pools_are_balanced(serve):
    layout = ("--disaggregate", "--tp", 2, "--prefill-tp", 1, "--batch", 16)
    row = serve(*layout, device=COMPUTE, nic="10 GB/s")
    prompt = serve("--tp", 1, "--batch", 1, device=COMPUTE)["first_token_s"]
    assert row["kv_transfer_s"] == approx(1000 * TOKEN_BYTES / 1e10, rel=1e-3)
    assert row["first_token_s"] == approx(prompt + row["kv_transfer_s"])
    # Decode is so quick here that it waits for its halves of the caches.
    assert row["requests_per_s"] == approx(2 / row["kv_transfer_s"], rel=1e-3)
    assert row["prefill_instances"] == approx(row["requests_per_s"] * prompt)
    devices = 2 + row["prefill_instances"]
    assert row["tokens_per_s_per_device"] == approx(48 * row["requests_per_s"] / devices)
    quick = serve(*layout, device=COMPUTE)
    assert quick["requests_per_s"] == approx(16 / 47 / quick["token_time_s"])


def test_the_limit_for_the_first_token_counts_the_transfer(serve):
    options = {"device": COMPUTE, "intra": "1000 GB/s", "nic": "10 GB/s"}
    assert serve("--disaggregate", "--tp", 4, **options)["prefill_tp"] == 1
    row = serve("--disaggregate", "--tp", 4, "--max-first-token", "3ms", **options)
    assert row["prefill_tp"] == 2 and row["first_token_s"] <= 3e-3


def test_a_search_ranks_all_that_fit(tutti, ask, serve):
    options = {"model": EXPERTS, "intra": "100 GB/s", "nic": "10 GB/s"}
    rows = tutti.results(*ask("--batch", 64, "--top", 100, **options))
    pairs = {(tp, ep) for tp in (1, 2, 4, 8) for ep in (1, 2, 4, 8)}
    assert {(row["tp"], row["ep"]) for row in rows} == pairs - {(1, 1)}
    rates = [row["tokens_per_s_per_device"] for row in rows]
    assert rates == sorted(rates, reverse=True)
    assert serve("--batch", 64, "--tp", rows[0]["tp"], "--ep", rows[0]["ep"], **options) == rows[0]


def test_prices_and_the_names_of_training(tutti):
    words = ("capacity", "--serve", "--cluster", "dgx-h100", "--model", "llama3-8b", "--tp", 2)
    more = ("--hourly-price", 3.6, "--power", "720W")
    row = tutti.result(*words, "--global-batch", 8, "--seq-len", 100, *more)
    assert (row["batch"], row["input_len"], row["devices"]) == (8, 100, 2)
    assert row["cost_per_million_tokens"] == approx(1e3 / row["tokens_per_s_per_device"])
    assert row["kwh_per_million_tokens"] == approx(200 / row["tokens_per_s_per_device"])
    sweep = tutti("sweep", *words, "--batch", "4,8", "--input-len", 100, "--format", "json")
    swept = json.loads(sweep.stdout)["results"]
    assert swept[1]["token_time_s"] == row["token_time_s"] > swept[0]["token_time_s"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("--zero", 3), "--zero is for training"),
        (("--seq-len", 5), "--seq-len means --input-len"),
        (("--prefill-tp", 2), "needs --disaggregate"),
        (("--ep", 2), "needs a model with experts"),
        (("--tp", 3), "does not divide"),
        (("--tp", 8, "--pp", 4), "32 devices, but the cluster has 16"),
        (("--tp", 1, "--dp", 12), "do not fill whole nodes"),
        (("--batch", 1000000), "no layout fits"),
        (("--max-token-time", "1ns"), "no layout gives a token"),
        (("--max-first-token", "1ns"), "the earliest first token"),
        (("--max-token-time", 50), "no unit of time"),
    ],
)
def test_refusals(tutti, ask, args, message):
    assert message in tutti.refuses(*ask(*args))


def test_a_cluster_must_describe_its_memory(tutti, ask):
    assert "memory_bandwidth" in tutti.refuses(*ask(device={"flops": "1 TFLOP/s"}))
    assert "give --batch" in tutti.refuses(
        *ask(device={"flops": "1 TFLOP/s", "memory_bandwidth": FREE})
    )


@pytest.mark.skipif(not LATENCIES.exists(), reason="the published latencies are not here")
def test_published_latencies(tutti, unsanitized):
    script = ROOT / "scripts/validate/serving.py"
    command = [sys.executable, "-B", script, LATENCIES, "--tutti", tutti.binary]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    _, name, _, error, *_ = done.stdout.splitlines()[-1].split("|")
    assert name == " all " and float(error.strip(" %")) <= 20
