"""tutti capacity, against arithmetic done by hand."""

import json

import pytest

FLOPS = 1e14
FREE = "1e12 GB/s"
# 8 layers; attention 2 * 1024^2 + 2 * 1024 * 256, MLP 3 * 1024 * 4096, two norms.
TINY = {
    "model_type": "llama",
    "num_hidden_layers": 8,
    "hidden_size": 1024,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "intermediate_size": 4096,
    "vocab_size": 8192,
}
ATTENTION, MLP, NORMS, END = 2621440, 12582912, 2048, 8192 * 1024
LAYER = ATTENTION + MLP + NORMS
PARAMETERS = 8 * LAYER + 2 * END + 1024
SEQ = 2048
TOKEN_FLOPS = 6 * (8 * (ATTENTION + MLP) + END) + 6 * 8 * 1024 * SEQ
ACTIVATIONS = SEQ * 1024 * 2
EXPERTS = {"model_type": "mixtral", "num_local_experts": 8, "num_experts_per_tok": 2}


@pytest.fixture
def ask(tutti, cluster, tmp_path):
    """Gives the command line for the tiny model on a bare cluster."""

    def words(*args, nodes=2, devices=4, rate="25 GB/s", model=None, batch=16, **fields):
        config = tmp_path / "config.json"
        config.write_text(json.dumps(TINY | (model or {})))
        fields = {
            "intra": {"kind": "switch", "bandwidth": FREE if rate == FREE else "100 GB/s"},
            "nic": {"per_node": devices, "bandwidth": rate},
            "device": {"flops": "200 TFLOP/s", "efficiency": 0.5},
        } | fields
        return (
            *("capacity", "--cluster", cluster(nodes, devices, **fields), "--model", config),
            *("--seq-len", SEQ, "--global-batch", batch, *args),
        )

    return words


@pytest.fixture
def step(tutti, ask):
    return lambda *args, **options: tutti.result(*ask(*args, **options))


# The counts of the published checkpoints; GPT-3's is 96 (12 h^2 + 13 h) + (50257 + 2048 + 2) h.
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("Llama-3-8B", 8_030_261_248),
        ("llama3-70b", 70_553_706_496),
        ("meta-llama/Llama-3.1-405B", 405_853_388_800),
        ("gpt3_175b", 96 * (12 * 12288**2 + 13 * 12288) + (50257 + 2048 + 2) * 12288),
        ("Mixtral 8x7B", 46_702_792_704),
        ("deepseek-v3", 671_026_404_352),
    ],
)
def test_counts_the_parameters_of_presets(tutti, name, parameters):
    row = tutti.result(
        "capacity", "--cluster", "dgx-h100", "--model", name, "--dp", 1, "--global-batch", 1
    )
    assert row["parameters"] == parameters
    assert row["fits"] is False
    if name == "deepseek-v3":
        assert row["active_parameters"] == parameters - 58 * 248 * 3 * 7168 * 2048


# GPT-2's smallest checkpoint, and Qwen2.5-0.5B.
@pytest.mark.parametrize(
    ("config", "parameters"),
    [
        (
            {"model_type": "gpt2", "n_layer": 12, "n_embd": 768, "n_head": 12, "n_inner": None}
            | {"n_positions": 1024, "vocab_size": 50257},
            124_439_808,
        ),
        (
            {"model_type": "qwen2", "num_hidden_layers": 24, "hidden_size": 896}
            | {"num_attention_heads": 14, "num_key_value_heads": 2, "intermediate_size": 4864}
            | {"vocab_size": 151936, "tie_word_embeddings": True},
            494_032_768,
        ),
        ({"text_config": TINY, "vision_config": {"hidden_size": 3}}, PARAMETERS),
    ],
)
def test_reads_other_families(tutti, tmp_path, config, parameters):
    (tmp_path / "config.json").write_text(json.dumps(config))
    row = tutti.result(
        "capacity", "--cluster", "dgx-h100", "--model", tmp_path, "--dp", 1, "--global-batch", 1
    )
    assert row["parameters"] == parameters


def test_flops_and_bytes_of_each_group(step):
    row = step("--tp", 2, "--cp", 2, "--pp", 2, "--dp", 2, nodes=4)
    passes = 8 * 4
    assert row["parameters"] == PARAMETERS
    assert row["flops_per_step"] == TOKEN_FLOPS * SEQ * 16
    # Five for each half of a layer, and three for the head.
    calls = passes * 10 + 8 * 3
    assert (row["tp_calls"], row["tp_bytes"]) == (calls, calls * ACTIVATIONS / 2)
    assert row["cp_bytes"] == passes * 3 * (SEQ / 2 * 512 * 2 / 2)
    assert row["pp_bytes"] == 8 * ACTIVATIONS / 4
    assert row["dp_bytes"] == 2 * 2 * (4 * LAYER + END + 1024) / 2
    assert row["ep_bytes"] == row["edp_bytes"] == 0
    assert row["tokens_per_s"] == pytest.approx(16 * SEQ / row["step_time_s"])
    assert row["mfu"] == pytest.approx(row["flops_per_step"] / 16 / 2e14 / row["step_time_s"])
    exposed = sum(row[f"{group}_exposed_s"] for group in ("tp", "cp", "dp", "pp"))
    assert row["exposed_comm_s"] == pytest.approx(exposed)
    assert row["compute_s"] + row["bubble_s"] + exposed == pytest.approx(row["step_time_s"])


@pytest.mark.parametrize(("zero", "times"), [(0, 1), (1, 2), (2, 1 + 2), (3, 3 * 2)])
def test_zero_stages(step, zero, times):
    row = step("--dp", 8, "--zero", zero, "--bucket", 0)
    sharded = (2 * PARAMETERS / 8 + 2 * 2 * LAYER) / 1e9
    # FSDP keeps the head from the forward pass, in each of the two micro-batches.
    assert row["dp_bytes"] == 2 * (times * PARAMETERS - (zero == 3) * 2 * (END + 1024))
    assert row["optimizer_gb"] == pytest.approx(12 * PARAMETERS / (8 if zero else 1) / 1e9)
    assert row["gradients_gb"] == pytest.approx(sharded if zero >= 2 else 2 * PARAMETERS / 1e9)
    assert row["weights_gb"] == pytest.approx(sharded if zero == 3 else 2 * PARAMETERS / 1e9)


def test_recomputing_trades_time_for_memory(step):
    kept, again = (step("--dp", 8, "--recompute", how) for how in ("none", "full"))
    layer, logits = SEQ * 2 * (4 * 1024 + 2 * 1024 + 512 + 3 * 4096), SEQ * 8192 * 4
    widest = SEQ * 8192 * 2  # the gradient of the logits, or of the MLP's first product
    assert kept["activations_gb"] == pytest.approx((8 * layer + logits + widest) / 1e9)
    assert again["activations_gb"] == pytest.approx(
        (8 * ACTIVATIONS + logits + layer + widest) / 1e9
    )
    layers = (TOKEN_FLOPS - 6 * END) / 3 * SEQ * 2 / FLOPS
    assert again["compute_s"] - kept["compute_s"] == pytest.approx(layers)


def test_experts(step):
    even = step("--dp", 8, "--ep", 4, model=EXPERTS)
    assert even["parameters"] == PARAMETERS + 8 * (7 * MLP + 8 * 1024)
    assert even["active_parameters"] == PARAMETERS + 8 * (MLP + 8 * 1024)
    assert even["ep_bytes"] == 2 * 8 * 4 * 2 * ACTIVATIONS
    assert even["edp_bytes"] == 2 * 2 * 8 * 2 * MLP

    skewed = step("--dp", 8, "--ep", 4, "--skew", 1, model=EXPERTS)
    hottest = 4 / (1 + 1 / 2 + 1 / 3 + 1 / 4)
    experts = 6 * 8 * 2 * MLP * SEQ * 2 / FLOPS
    assert skewed["compute_s"] - even["compute_s"] == pytest.approx((hottest - 1) * experts)
    assert skewed["ep_exposed_s"] > even["ep_exposed_s"]


# The last is long enough to be extrapolated.
@pytest.mark.parametrize(("pp", "batch"), [(1, 16), (2, 16), (4, 4), (8, 5), (4, 8002)])
def test_free_communication_leaves_the_textbook_bubble(step, pp, batch):
    layout = ("--pp", pp, "--dp", 1, "--tp", 8 // pp, "--overlap", "none")
    row = step(*layout, rate=FREE, batch=batch)
    stage = (TOKEN_FLOPS - 6 * END) * SEQ / 8 / FLOPS
    head = 6 * END * SEQ / (8 // pp) / FLOPS
    assert row["compute_s"] == pytest.approx(batch * (stage + head))
    assert row["step_time_s"] == pytest.approx(row["compute_s"] + (pp - 1) * stage)
    assert any("extrapolated" in text for text in row["approximations"]) == (batch > 1000)


def test_buckets_hide_gradients_behind_the_backward_pass(step):
    ring = ("--dp", 4, "--zero", 0, "--algo", "ring")
    seconds_a_byte = 2 * 3 / 4 / 100e9
    whole = step(*ring, "--fusion", 100, nodes=4, devices=1, rate="100 GB/s")
    assert whole["dp_exposed_s"] == pytest.approx(2 * PARAMETERS * seconds_a_byte)
    assert whole["limiting_link"] == "nic"
    # Only the first layer and the embedding come too late.
    layered = step(*ring, "--bucket", 0, nodes=4, devices=1, rate="100 GB/s")
    assert layered["dp_exposed_s"] == pytest.approx(2 * (LAYER + END) * seconds_a_byte)


@pytest.mark.parametrize(
    ("layout", "model"),
    [
        (("--tp", 2, "--pp", 2), None),
        (("--tp", 8, "--zero", 3, "--bucket", 0), None),
        (("--tp", 2, "--ep", 4, "--bucket", 0), EXPERTS),
    ],
)
def test_shortcuts_agree_with_every_rank_on_one_fabric(step, layout, model, request):
    if "--zero" in layout:
        request.getfixturevalue("unsanitized")
    brief, full = (
        step(*layout, "--fold", fold, nodes=4, batch=8, model=model) for fold in ("auto", "off")
    )
    assert brief["step_time_s"] == pytest.approx(full["step_time_s"], rel=0.05)
    assert any("pairs" in text for text in brief["approximations"])
    assert not any("simulated" in text for text in full["approximations"])


def test_what_ifs(step):
    layout = ("--tp", 4, "--pp", 2, "--zero", 0)
    fabric = {"nodes_per_leaf": 2, "oversubscription": 8}

    def seconds(*settings):
        words = [word for setting in settings for word in ("--set", setting)]
        return step(*layout, *words, nodes=4, fabric=fabric)["step_time_s"]

    usual = seconds()
    assert seconds("nic.bandwidth=400Gb/s") < usual
    assert seconds("fabric.jobs=2") > usual
    assert seconds('faults=[{"node": 0, "nic": 0, "factor": 0.1}]') > usual
    assert max(seconds(f"fabric.scatter={seed}") for seed in range(4)) > usual

    slow = step("--dp", 8, "--set", 'faults=[{"device": 5, "factor": 0.5}]', rate=FREE)
    assert slow["step_time_s"] == pytest.approx(2 * TOKEN_FLOPS * SEQ * 2 / FLOPS)


def test_search_finds_the_best_layout_that_fits(tutti, ask, step):
    small = ("--set", "device.memory=1.2GB", "--cp", 1, "--micro-batch", 1, "--zero", 1)
    rows = tutti.results(*ask(*small, "--recompute", "none", "--vpp", 1))
    by_hand = [
        step(*small, "--recompute", "none", "--tp", tp, "--pp", pp)
        for tp in (1, 2, 4)
        for pp in (1, 2, 4, 8)
        if tp * pp <= 8
    ]
    fitting = sorted(row["step_time_s"] for row in by_hand if row["fits"])
    assert len(fitting) < len(by_hand)
    assert all(row["fits"] for row in rows)
    assert [row["step_time_s"] for row in rows[:2]] == pytest.approx(fitting[:2])
    assert "the least needs" in tutti.refuses(*ask("--set", "device.memory=1MB"))


def test_finds_the_smallest_cluster(tutti, ask):
    on_one = TOKEN_FLOPS * SEQ * 24 / 4 / FLOPS
    # Five nodes would do, but 20 replicas do not divide the batch.
    fixed = ("--tp", 1, "--pp", 1)
    target = f"{on_one / 4.5} s"
    assert tutti.result(*ask(*fixed, "--target-step", target, rate=FREE, batch=24))["nodes"] == 6
    tokens = 24 * SEQ / on_one * 2.9
    assert tutti.results(*ask("--target-tokens", tokens, rate=FREE, batch=24))[0]["nodes"] == 3
    assert "alone needs 5 nodes" in tutti.refuses(
        *ask("--target-step", target, "--nodes", 4, batch=24)
    )


def test_tunes_the_fusion(step):
    tuned = step("--dp", 8, "--zero", 0, "--fusion", "auto")
    assert sum(tuned["fusion"]) == 100 and 2 < len(tuned["fusion"]) <= 8
    assert tuned["step_time_s"] < tuned["default_fusion_step_s"]
    given = step("--dp", 8, "--zero", 0, "--fusion", ",".join(map(str, tuned["fusion"])))
    assert given["step_time_s"] == tuned["step_time_s"]


def test_writes_one_plan_for_all_groups(tutti, ask, step):
    layout = ("--tp", 2, "--pp", 2, "--ep", 2)
    tuned = step(*layout, "-o", "plan.json", model=EXPERTS)
    entries = json.loads((tutti.folder / "plan.json").read_text())["entries"]
    assert {(entry["group"], entry["op"]) for entry in entries} == {
        *((group, op) for group in ("2:1", "2:2") for op in ("allgather", "reducescatter")),
        ("2:1", "alltoall"),
        ("2:4", "sendrecv"),
    }
    again = step(*layout, "--plan", "plan.json", model=EXPERTS)
    assert again["step_time_s"] == tuned["step_time_s"]


def test_sizes_a_preset_to_the_layout(tutti):
    row = tutti.result(
        *("capacity", "--cluster", "dgx-h100", "--model", "llama-3-70b"),
        *("--tp", 8, "--pp", 4, "--dp", 32, "--global-batch", 512, "--seq-len", 8192),
    )
    assert (row["nodes"], row["devices"], row["fits"]) == (128, 1024, True)
    assert row["tp_bytes"] == 16 * (20 * 10 + 3) * 8192 * 8192 * 2


@pytest.mark.parametrize(
    ("args", "model", "cause"),
    [
        (("--tp", 2, "--dp", 2), None, "is 4 devices, but the cluster has 8"),
        (("--tp", 8), {"num_attention_heads": 4}, "tp 8 does not divide the model's attention"),
        (("--dp", 8, "--global-batch", 12), None, "dp 8 does not divide global_batch"),
        (("--dp", 8, "--micro-batch", 3), None, "micro_batch 3"),
        (("--dp", 8, "--ep", 2), None, "needs a model with experts"),
        (("--dp", 8, "--ep", 3), EXPERTS, "ep 3 does not divide the model's experts"),
        (("--pp", 8), {"num_hidden_layers": 4}, "more than the model's 4 layers"),
        (("--dp", 0), None, "--dp"),
        (("--fusion", "50,40"), None, "add up to 90"),
        (("--model", "llama-4"), None, "llama3-8b"),
        (("--set", "device=null"), None, "device.flops"),
        ((), {"hidden_size": None}, "hidden_size"),
        ((), {"num_hidden_layers": -1}, "num_hidden_layers"),
        ((), EXPERTS | {"num_experts_per_tok": 9}, "num_experts_per_tok"),
    ],
)
def test_refuses(tutti, ask, args, model, cause):
    assert cause in tutti.refuses(*ask(*args, model=model))
