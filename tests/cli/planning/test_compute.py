"""What tutti capacity's layers cost and hold, and its fit to a step, against arithmetic."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from test_capacity import (  # noqa: F401
    ATTENTION,
    EXPERTS,
    FLOPS,
    FREE,
    MLP,
    PARAMETERS,
    SEQ,
    TOKEN_FLOPS,
    ask,
    step,
)

# ruff: noqa: F811
ROOT = Path(__file__).parents[3]
GPT = {"model_type": "gpt_neox", "num_key_value_heads": None, "vocab_size": 1}
ALONE = {"nodes": 1, "devices": 1, "batch": 1}
H, HEADS, LAYERS = 1024, 16, 8
SCORES = 5 * HEADS * SEQ / H


def settings(**fields):
    pairs = (f"device.{key.replace('__', '.')}={value}" for key, value in fields.items())
    return [word for pair in pairs for word in ("--set", pair)]


# Table 2 of Korthikanti et al., arXiv 2205.05198, in units of s b h, for 4 tensor slices.
@pytest.mark.parametrize(
    ("sequence_parallel", "recompute", "expected"),
    [
        ("off", "none", 10 + 24 / 4 + SCORES / 4),
        ("on", "none", 34 / 4 + SCORES / 4),
        ("off", "selective", 10 + 24 / 4),
        ("on", "selective", 34 / 4),
        ("off", "full", 2),
    ],
)
def test_a_layer_keeps_what_the_paper_says(step, sequence_parallel, recompute, expected):
    how = ("--tp", 4, "--attention", "unfused", "--recompute", recompute)
    how += ("--sequence-parallel", sequence_parallel)
    few, more = (
        step(*how, nodes=1, batch=1, model=GPT | {"num_hidden_layers": n})["activations_gb"]
        for n in (2, 3)
    )
    assert (more - few) * 1e9 == pytest.approx(expected * SEQ * H)


def test_fp8_speeds_up_only_the_layers_products(step):
    fast = settings(fp8_flops="400TFLOP/s")
    wide, narrow = (step("--dp", 1, "--precision", p, *fast, **ALONE) for p in ("fp16", "fp8"))
    products = 6 * LAYERS * (ATTENTION + MLP) * SEQ / FLOPS
    assert wide["step_time_s"] - narrow["step_time_s"] == pytest.approx(products / 2)
    # The inputs of three products take one byte: two norms' outputs, and the activation's.
    saved = LAYERS * SEQ * (2 * H + 4096)
    assert (wide["activations_gb"] - narrow["activations_gb"]) * 1e9 == pytest.approx(saved)


def test_unfused_attention_computes_the_masked_scores_too(step):
    flash, unfused = (step("--dp", 1, "--attention", a, **ALONE) for a in ("flash", "unfused"))
    assert unfused["step_time_s"] - flash["step_time_s"] == pytest.approx(
        6 * LAYERS * H * SEQ * SEQ / FLOPS
    )


@pytest.mark.parametrize(
    ("how", "again"),
    [
        ((), 2 * H * SEQ),
        (("--zero", 3), ATTENTION + MLP),
        (("--kernels", "native"), ATTENTION + MLP),
    ],
)
def test_selective_recomputation_follows_the_kernels(step, how, again):
    none, some = (step("--dp", 1, "--recompute", r, *how, **ALONE) for r in ("none", "selective"))
    assert some["step_time_s"] - none["step_time_s"] == pytest.approx(LAYERS * again * SEQ / FLOPS)
    assert some["activations_gb"] < none["activations_gb"]


def test_the_optimizer_moves_forty_bytes_a_parameter(step):
    slow = settings(memory_bandwidth="100GB/s")
    one, two = (step("--dp", 1, *slow, **ALONE | {"batch": n})["step_time_s"] for n in (1, 2))
    assert 2 * one - two == pytest.approx(40 * PARAMETERS / 100e9)


def test_a_slow_host_bounds_the_step_whatever_the_length(step):
    slow = ("--dp", 1, *settings(kernels__issue="1ms"))
    short, long = (step(*slow, "--seq-len", length, **ALONE) for length in (128, 256))
    assert short["step_time_s"] == pytest.approx(long["step_time_s"])
    assert short["step_time_s"] > LAYERS * 3 * 4 * 1e-3


def test_the_device_waits_while_each_expert_is_issued(step):
    slow = ("--dp", 1, *settings(kernels__issue="1us"))
    few, more = (
        step(*slow, model=EXPERTS | {"num_local_experts": n}, **ALONE)["step_time_s"]
        for n in (4, 8)
    )
    router = 6 * 4 * H * SEQ / FLOPS
    assert more - few == pytest.approx(LAYERS * (4 * 6 * 1e-6 + router))


def test_the_allocator_caches_only_while_there_is_room(step):
    native = ("--dp", 1, "--kernels", "native", "--recompute", "none")
    native += (*settings(reserved_memory="1GB"),)
    roomy = step(*native, **ALONE)
    assert roomy["reserved_gb"] == pytest.approx(1 + 10 * SEQ * 8192 / 1e9)
    room = roomy["memory_gb"] - 0.1
    tight = step(*native, *settings(memory=f"{room}GB"), **ALONE)
    assert tight["fits"] and tight["memory_gb"] == pytest.approx(room)
    assert not step(*native, *settings(memory=f"{room - 0.1}GB"), **ALONE)["fits"]


def test_a_layout_recomputes_only_as_much_as_it_must(step):
    for how in ("none", "selective", "full"):
        room = step("--dp", 1, "--recompute", how, **ALONE)["memory_gb"] + 0.001
        row = step("--dp", 1, *settings(memory=f"{room}GB"), **ALONE)
        assert (row["recompute"], row["fits"]) == (how, True)


def test_a_fit_finds_the_efficiency_and_serves_other_sizes(tutti, ask, step):
    timed = 2 * TOKEN_FLOPS * SEQ / (0.4 * 200e12)
    before = step("--dp", 8, rate=FREE)
    fitted = step("--dp", 8, "--measured-step", f"{timed}s", "--fit", "mine.json", rate=FREE)
    assert fitted["step_time_s"] == pytest.approx(timed, rel=1e-3)
    device = json.loads((tutti.folder / "mine.json").read_text())["device"]
    attention = device["kernels"]["attention"]["efficiency"]
    assert device["efficiency"] * attention < 0.4 < device["efficiency"] < 0.5

    other = tutti.result(*ask("--dp", 16), "--cluster", "mine.json")
    assert other["step_time_s"] == pytest.approx(timed / 2, rel=1e-3)
    wide, narrow = (
        [row[f"step_time_{end}_s"] / row["step_time_s"] for end in ("low", "high")]
        for row in (before, other)
    )
    assert wide[0] < narrow[0] < 1 < narrow[1] < wide[1]


@pytest.mark.parametrize(("length", "moved"), [(128, "issue"), (131072, "attention")])
def test_a_fit_moves_most_what_bounds_the_step(tutti, ask, length, moved):
    known = settings(memory_bandwidth="2TB/s", kernels__issue="20us")
    words = ask("--dp", 1, "--seq-len", length, *known, **ALONE)
    timed = 1.5 * tutti.result(*words)["step_time_s"]
    tutti(*words, "--measured-step", f"{timed}s", "--fit", "mine.json")
    device = json.loads((tutti.folder / "mine.json").read_text())["device"]
    issue = float(device["kernels"]["issue"].removesuffix(" us"))
    factors = {"efficiency": 0.5 / device["efficiency"], "issue": issue / 20}
    attention = device["kernels"].get("attention", {"efficiency": 1})
    factors["attention"] = factors["efficiency"] / attention["efficiency"]
    assert max(factors, key=factors.get) == moved
    assert factors[moved] == pytest.approx(1.5, rel=0.1)


@pytest.mark.parametrize("factor", [2.5, 6])
def test_a_slow_native_stack_is_not_blamed_on_the_device(tutti, factor):
    job = ("capacity", "--model", "llama3-8b", "--dp", 8, "--global-batch", 8, "--cluster")

    def seconds(cluster, zero):
        return tutti.result(*job, cluster, "--zero", zero)["step_time_s"]

    timed = factor * seconds("dgx-h100", 3)
    done = tutti(*job, "dgx-h100", "--zero", 3, "--measured-step", f"{timed}s", "--fit", "my.json")
    assert "suggests another cause" in done.stderr
    assert seconds("my.json", 3) == pytest.approx(timed, rel=1e-3)
    assert seconds("my.json", 1) == pytest.approx(seconds("dgx-h100", 1), rel=0.05)


@pytest.mark.parametrize("factor", [0.8, 1.3, 3])
@pytest.mark.parametrize("options", [(), ("--zero", 3), ("--precision", "fp8")])
def test_a_fitted_file_gives_the_timed_step(tutti, options, factor):
    job = ("capacity", "--model", "llama3-8b", "--tp", 2, "--dp", 1, "--global-batch", 4, *options)
    before = tutti.result(*job, "--cluster", "dgx-h100")["step_time_s"]
    timed = factor * before
    done = tutti(*job, "--cluster", "dgx-h100", "--measured-step", f"{timed}s", "--fit", "my.json")
    assert f"in place of {before:.3f} s" in done.stderr
    assert ("warning: so large" in done.stderr) == (factor > 2)
    assert tutti.result(*job, "--cluster", "my.json")["step_time_s"] == pytest.approx(timed, 1e-3)


def test_a_fit_that_no_device_reaches_says_so(tutti, ask):
    timed = 2 * TOKEN_FLOPS * SEQ / FLOPS
    words = ask("--dp", 8, "--measured-step", f"{timed}s", "--fit", "mine.json", rate="10 MB/s")
    assert "the nearest" in tutti(*words).stderr


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (("--dp", 8, "--fit", "mine.json"), "go together"),
        (("--dp", 8, "--measured-step", "1s"), "go together"),
        (("--measured-step", "1s", "--fit", "mine.json"), "the layout that was timed"),
        (("--dp", 8, "--measured-step", "1us", "--fit", "mine.json"), "at their peak"),
        (("--dp", 8, "--measured-step", "0s", "--fit", "mine.json"), "more than 0"),
        (("--dp", 8, "--measured-step", "soon", "--fit", "mine.json"), "--measured-step"),
        (("--dp", 8, *settings(kernels__issue="30")), "device.kernels.issue"),
        (("--dp", 8, *settings(step_interval__low="1.2")), "device.step_interval.low"),
    ],
)
def test_refuses(tutti, ask, args, cause):
    assert cause in tutti.refuses(*ask(*args))
    assert not (tutti.folder / "mine.json").exists()


def test_the_validation_reports_by_source(tutti, tmp_path):
    columns = """source run accelerator gpus gpus_per_node nic_gbps_per_gpu model layers hidden
        ffn_hidden gated_mlp heads kv_heads vocab experts experts_per_token expert_ffn_hidden
        seq_len global_batch micro_batch tp pp vpp cp ep dp zero sequence_parallel recompute
        precision flash_attention step_time_s peak_memory_gib""".split()
    layout = ("--tp", 2, "--dp", 1, "--global-batch", 4, "--seq-len", 8192)
    known = tutti.result("capacity", "--cluster", "dgx-h100", "--model", "llama3-8b", *layout)
    row = "ours,x,h100,2,8,,m,32,4096,14336,1,32,8,128256,,,,8192,4,,2,1,,1,1,1,,,,,,"
    (tmp_path / "runs.csv").write_text(f"{','.join(columns)}\n{row}{2 * known['step_time_s']},\n")
    script = [sys.executable, "-B", ROOT / "scripts/validate/training.py", tmp_path / "runs.csv"]
    shown = subprocess.check_output([*script, "--tutti", tutti.binary], text=True, timeout=120)
    assert "| ours | 1 | 50.0 % | 0.50 |" in shown
