"""The pipelines of tutti capacity and the overlap of its calls, against arithmetic done by hand."""

import pytest
from test_capacity import (  # noqa: F401
    ACTIVATIONS,
    ATTENTION,
    END,
    EXPERTS,
    FLOPS,
    FREE,
    MLP,
    PARAMETERS,
    SEQ,
    ask,
    step,
)

# ruff: noqa: F811
# A vocabulary whose head takes next to no time, so that stages are equal.
HEADLESS = {"vocab_size": 1}
# One layer and one micro-batch, forwards.
PRODUCTS, SCORES = 2 * (ATTENTION + MLP) * SEQ / FLOPS, 2 * 1024 * SEQ * SEQ / FLOPS
F, B, W = PRODUCTS + SCORES, PRODUCTS + 2 * SCORES, PRODUCTS
RING = ("--algo", "ring")


def switch(rate):
    return {"nodes": 1, "intra": {"kind": "switch", "bandwidth": f"{rate} B/s"}}


@pytest.mark.parametrize(
    ("options", "batch", "bubble", "in_flight"),
    [
        ((), 16, 3 * (F + B + W), 4),
        (("--schedule", "gpipe"), 16, 3 * (F + B + W), 16),
        (("--vpp", 2), 16, 3 * (F + B + W) / 2, 4 + 3 / 2),
        (("--vpp", 2), 4002, 3 * (F + B + W) / 2, 5 + 1),
        (("--schedule", "zero-bubble"), 16, 3 * (F + B - W), 4),
        (("--schedule", "dualpipe"), 16, 2 * F + B - W, 5),
    ],
)
def test_schedules_have_the_bubble_and_memory_of_their_papers(
    step, options, batch, bubble, in_flight
):
    how = {"nodes": 1, "rate": FREE, "model": HEADLESS}
    one, two = (step("--pp", 4, "--schedule", "gpipe", batch=n, **how) for n in (1, 2))
    row = step("--pp", 4, *options, batch=batch, **how)
    assert row["bubble_s"] == pytest.approx(2 * bubble, rel=0.01)
    kept = two["activations_gb"] - one["activations_gb"]
    assert (row["activations_gb"] - one["activations_gb"]) / kept == pytest.approx(
        in_flight - 1, rel=0.01
    )
    copies = 2 if "dualpipe" in options else 1
    assert row["weights_gb"] == pytest.approx(copies * one["weights_gb"], rel=0.01)


@pytest.mark.parametrize(
    ("layers", "vocabulary", "options", "expected"),
    [
        (8, 8192, (), [2, 2, 2, 2]),
        (6, 8192, (), [1, 2, 2, 1]),
        (9, 40000, (), [3, 3, 3, 0]),
        (14, 8192, ("--vpp", 4), [0, *[1] * 14, 0]),
        (8, 8192, ("--stage-layers", "1,3,4,0"), [1, 3, 4, 0]),
        (8, 8192, ("--stage-layers", "2,2,4,0", "--vpp", 2), [1, 1, 2, 0, 1, 1, 2, 0]),
        (8, 8192, ("--stage-layers", "0,1,1,1,1,1,1,2", "--vpp", 2), [0, 1, 1, 1, 1, 1, 1, 2]),
    ],
)
def test_uneven_stages(step, layers, vocabulary, options, expected):
    model = {"num_hidden_layers": layers, "vocab_size": vocabulary}
    row = step("--pp", 4, *options, nodes=1, rate=FREE, model=model, batch=7)
    assert row["stage_layers"] == expected
    stages = [sum(expected[stage::4]) * (F + B + W) for stage in range(4)]
    stages[3] += 6 * vocabulary * 1024 * SEQ / FLOPS
    assert row["compute_s"] == pytest.approx(7 * max(stages))


def test_tensor_calls_without_sequence_parallelism(step):
    slow, quick = (
        step("--tp", 4, "--sequence-parallel", "off", *RING, batch=1, **switch(rate))
        for rate in (1e8, 1e13)
    )
    assert (slow["tp_calls"], slow["tp_bytes"]) == (8 * 4 + 2, (8 * 4 + 2) * ACTIVATIONS)
    assert slow["limiting_link"] == "port"
    # Backwards a call hides, or hides behind, a product for the weights.
    all_reduce = 2 * 3 / 4 * ACTIVATIONS
    hidden = (8 * 0.6 * W + 2 * END * SEQ / FLOPS) / 4
    assert slow["tp_exposed_s"] == pytest.approx(34 * all_reduce / 1e8 - hidden)
    assert quick["tp_exposed_s"] == pytest.approx(17 * all_reduce / 1e13)


def test_user_buffers_hide_tensor_calls(step):
    plain, fused = (
        step("--tp", 4, *RING, "--overlap", which, batch=1, **switch(1e13))
        for which in ("none", "tp")
    )
    gather = 3 / 4 * ACTIVATIONS / 1e13
    assert plain["tp_exposed_s"] == pytest.approx((8 * 6 + 3) * gather)
    assert fused["tp_exposed_s"] == pytest.approx(3 * gather)


@pytest.mark.parametrize("fold", ["auto", "off"])
def test_nccl_slows_the_computation_beside_it(step, fold):
    def exposed(library, overlap):
        layout = ("--cp", 4, *RING, "--zero", 0, "--overlap", overlap, "--fold", fold)
        return step(*layout, batch=1, library=library, **switch(1e11))["cp_exposed_s"]

    assert exposed("nccl", "cp") == pytest.approx(0.2 * exposed("nccl", "none"), rel=0.05)
    assert exposed("hccl", "cp") == pytest.approx(0, abs=1e-9)


def test_a_token_crosses_to_a_node_once(step):
    model = EXPERTS | {"num_experts_per_tok": 4}
    inside, across, cast = (
        step("--dp", 8, *options, model=model, batch=8)["ep_bytes"]
        for options in (("--ep", 4), ("--ep", 8), ("--ep", 8, "--precision", "fp8"))
    )
    assert inside == 8 * 4 * 4 * ACTIVATIONS
    assert across == 8 * 4 * 2 * (1 - 1 / 2**4) * ACTIVATIONS
    assert cast == across * 3 / 4


def test_deepseek_sends_a_token_to_four_nodes_at_most(tutti):
    job = ("capacity", "--cluster", "hgx-h800", "--model", "deepseek-v3", "--dp", 64, "--ep", 64)
    row = tutti.result(*job, "--global-batch", 64, "--seq-len", 4096)
    copies = 4 * (1 - (3 / 4) ** 8)
    assert row["ep_bytes"] == pytest.approx(58 * 4 * copies * 4096 * 7168 * 2)


def test_groups_stay_within_part_filled_racks(tutti):
    job = ("capacity", "--cluster", "gb200-nvl72", "--model", "deepseek-v3", "--pp", 2)
    job += ("--dp", 64, "--ep", 64, "--global-batch", 128)
    placed, packed = tutti.result(*job), tutti.result(*job, "--set", "intra.nodes=18")
    assert (placed["limiting_link"], packed["limiting_link"]) == ("port", "nic")


def test_a_large_ring_takes_its_closed_form(step):
    row = step("--dp", 1024, "--zero", 0, "--fusion", 100, *RING, nodes=1024, devices=1, batch=1024)
    assert row["dp_exposed_s"] == pytest.approx(2 * PARAMETERS * 2 * 1023 / 1024 / 25e9, rel=0.01)


def test_the_context_ring_runs_beside_attention(step):
    ring, blocking = (
        step("--cp", 4, "--overlap", which, batch=1, **switch(1e9)) for which in ("cp", "none")
    )
    keys = SEQ / 4 * 512 * 2
    assert blocking["cp_exposed_s"] == pytest.approx(8 * 3 * 3 * keys / 1e9)
    hidden = 8 * 3 * SCORES / 4 * 3 / 4
    assert blocking["step_time_s"] - ring["step_time_s"] == pytest.approx(hidden)


def test_dualpipe_hides_the_experts_calls(step):
    layout = ("--pp", 2, "--ep", 4, "--schedule", "dualpipe")
    how = {"model": EXPERTS | HEADLESS, "batch": 256, "rate": "1000 GB/s"}
    joined, apart = (step(*layout, "--overlap", which, **how) for which in ("all", "dp,pp"))
    exchange = 3 / 4 * 2 * ACTIVATIONS / 100e9
    assert apart["ep_exposed_s"] == pytest.approx(64 * 4 * 4 * exchange, rel=0.05)
    assert joined["ep_exposed_s"] < apart["ep_exposed_s"] / 10


@pytest.mark.parametrize(("options", "etp"), [((), 2), (("--etp", 1), 1), (("--etp", 4), 4)])
def test_expert_slices(step, options, etp):
    row = step("--tp", 4, "--ep", 2, *options, model=EXPERTS)
    others = (PARAMETERS + 8 * (8 * 1024 - MLP)) / 4
    assert row["etp"] == etp
    assert row["weights_gb"] == pytest.approx(2 * (others + 8 * 4 * MLP / etp) / 1e9, rel=0.01)


def test_fsdp_fetches_one_bucket_ahead(step):
    layout = ("--dp", 4, "--zero", 3, "--bucket", 0, *RING)
    ahead, late = (
        step(*layout, "--overlap", which, batch=4, **switch(1e12)) for which in ("dp", "none")
    )
    a_parameter = 2 * 3 / 4 / 1e12
    assert late["dp_exposed_s"] == pytest.approx((3 * PARAMETERS - END - 1024) * a_parameter)
    assert ahead["dp_exposed_s"] < late["dp_exposed_s"] / 3


def test_hybrid_sharding_crosses_nodes_once(step):
    full, hybrid = (
        step("--dp", 8, "--zero", 3, *more, batch=64, rate="2 GB/s")
        for more in ((), ("--shards", 4))
    )
    assert hybrid["dp_bytes"] - full["dp_bytes"] == 2 * PARAMETERS / 4
    assert hybrid["optimizer_gb"] == pytest.approx(2 * full["optimizer_gb"])
    assert hybrid["step_time_s"] < full["step_time_s"]


def test_a_pipeline_moves_sharded_weights_once_a_step(step):
    one, three = (step("--pp", 2, "--zero", zero) for zero in (1, 3))
    assert three["dp_bytes"] == one["dp_bytes"]


def test_only_interleaved_sends_are_hidden(step):
    send = ACTIVATIONS / 25e9

    def exposed_a_micro_batch(*options):
        how = {"nodes": 4, "devices": 1, "model": HEADLESS}
        few, many = (step("--pp", 4, *options, batch=n, **how)["pp_exposed_s"] for n in (16, 32))
        return (many - few) / 16

    assert exposed_a_micro_batch() == pytest.approx(2 * send, rel=0.01)
    assert exposed_a_micro_batch("--vpp", 2) < send / 10
    assert exposed_a_micro_batch("--vpp", 2, "--overlap", "none") == pytest.approx(
        4 * send, rel=0.01
    )


def test_a_search_interleaves_where_the_bubble_is_large(tutti, ask):
    best = tutti.results(*ask("--search", "--pp", 4, "--tp", 1, "--cp", 1, rate=FREE, batch=8))[0]
    assert best["vpp"] == 2


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (("--pp", 4, "--vpp", 4), "the most is 3"),
        (("--pp", 4, "--stage-layers", "4,4"), "2 numbers, for 4 stages"),
        (("--pp", 2, "--stage-layers", "4,5"), "add up to 9"),
        (("--pp", 2, "--stage-layers", "4,x"), "--stage-layers"),
        (("--pp", 1, "--schedule", "dualpipe"), "even pp"),
        (("--pp", 4, "--schedule", "dualpipe", "--global-batch", 8), "from 8 on, not 4"),
        (("--dp", 8, "--shards", 3), "shards 3 does not divide"),
        (("--dp", 8, "--shards", 4, "--zero", 0), "zero stage above 0"),
        (("--dp", 8, "--etp", 2), "etp 2 needs a model with experts"),
        (("--dp", 8, "--overlap", "tp,xp"), "--overlap"),
    ],
)
def test_refuses(tutti, ask, args, cause):
    assert cause in tutti.refuses(*ask(*args))
