"""How `tutti capacity` reads a config.json, against transformers and arithmetic done by hand."""

import json
import re

import pytest
from conftest import ROOT

# scripts/validate/model_counts.py writes this file.
COUNTED = [json.loads(line) for line in (ROOT / "tests/data/model-counts.jsonl").open()]
TABLE = "".join(path.read_text() for path in (ROOT / "sim/capacity/families").glob("*.ini"))
FAMILIES = sorted(re.findall(r"(?m)^\[(?!common)(\w+)\]", TABLE))
H, SEQ = 256, 1024
SMALL = {"hidden_size": H, "num_hidden_layers": 4, "intermediate_size": 512, "vocab_size": 1000}
SMALL |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64}
LLAMA = SMALL | {"model_type": "llama"}
LLAMA_PARAMETERS = 4 * (3 * H * H + 3 * H * 512 + 2 * H) + 2 * 1000 * H + H
KEY_FLOPS = 2 * 4 * (64 + 64)


@pytest.fixture
def read(tutti, tmp_path):
    def words(config, *args):
        text = config if isinstance(config, str) else json.dumps(config)
        (tmp_path / "config.json").write_text(text)
        layout = args or ("--dp", 1, "--global-batch", 1)
        return ("capacity", "--cluster", "dgx-h100", "--model", tmp_path, "--seq-len", SEQ, *layout)

    def run(*args):
        return tutti.result(*words(*args))

    run.refuses = lambda *args: tutti.refuses(*words(*args))
    return run


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.usefixtures("unsanitized")
def test_counts_as_transformers_does(read, family):
    cases = [case for case in COUNTED if case["config"]["model_type"] == family]
    assert len(cases) >= 4
    for case in cases:
        assert read(case["config"])["parameters"] == case["parameters"], case["config"]


def test_the_manual_lists_every_family():
    others = " ".join(re.findall(r"(?m)^Names = (.*)", TABLE)).split()
    listed = re.findall(r"`(\w+)`", (ROOT / "docs/reference/models.md").read_text())
    assert set(FAMILIES + others) <= set(listed)


def test_llama4_maverick(read):
    text = {"num_local_experts": 128, "interleave_moe_layer_step": 2}
    row = read({"model_type": "llama4", "text_config": text, "vision_config": {"hidden_size": 9}})
    assert round(row["parameters"] / 1e9) == 401
    assert row["parameters"] - row["active_parameters"] == 24 * 127 * 3 * 5120 * 8192


@pytest.mark.parametrize(
    "config",
    [
        LLAMA | {"limit": [0, float("inf"), -float("inf")], "x": float("nan"), "y": 'a " NaN'},
        LLAMA | {"num_experts": 1, "n_shared_experts": None, "mlp_only_layers": [], "n_ctx": 9},
        LLAMA | {"num_nextn_predict_layers": 1, "hidden_size": str(H)},
        {key.upper(): value for key, value in LLAMA.items()},
        {"model_type": "llava", "text_config": LLAMA},
        {"model_type": "internvl_chat", "llm_config": LLAMA | {"model_type": "internlm2"}},
        LLAMA | {"model_type": "baichuan"},
    ],
)
def test_reads_configs_as_people_have_them(read, config):
    assert read(config)["parameters"] == LLAMA_PARAMETERS


def test_mambas_inner_size_wins_over_its_factor(read):
    """Falcon-Mamba-7B's config has two that disagree. The count is that of transformers."""
    config = {"model_type": "falcon_mamba", "hidden_size": 4096, "num_hidden_layers": 64}
    config |= {"expand": 16, "intermediate_size": 8192, "vocab_size": 65024}
    assert read(config | {"tie_word_embeddings": False})["parameters"] == 7_272_665_088


def test_deepseeks_first_experts(read):
    config = SMALL | {"model_type": "deepseek", "first_k_dense_replace": 1, "n_shared_experts": 2}
    config |= {"n_routed_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 96}
    experts = (8 + 2) * 3 * H * 96 + 8 * H
    assert read(config)["parameters"] == LLAMA_PARAMETERS + 3 * (experts - 3 * H * 512)


def test_minimax_lists_its_kinds_as_numbers(read):
    numbered = read(SMALL | {"model_type": "minimax_m1", "attn_type_list": [0, 0, 0, 1]})
    kinds = ["linear_attention"] * 3 + ["full_attention"]
    assert numbered == read(SMALL | {"model_type": "minimax", "layer_types": kinds})


def test_passes_over_keys_that_restate_a_size(read):
    config = {"model_type": "nemotron_h", "hybrid_override_pattern": "M*"}
    assert read(config | {"time_step_rank": 256, "mamba_state_dim": 128}) == read(config)


def test_a_list_gives_each_layer_its_value(read):
    config = SMALL | {"model_type": "deepseek_v3", "first_k_dense_replace": 0}
    leading = read(config | {"first_k_dense_replace": 2})["parameters"]
    assert read(config | {"moe_layer_freq": [0, 1, 1, 0]})["parameters"] == leading
    assert read(config | {"moe_layer_freq": 2})["parameters"] == leading


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (SMALL, "model_type: missing"),
        (SMALL | {"model_type": "rwkv7"}, '"rwkv7"'),
        (SMALL | {"model_type": "common"}, '"common"'),
        ({"model_type": "llama", "text_config": {"model_type": "t5"}}, '"t5"'),
        (LLAMA | {"moe_num_experts": 8}, "moe_num_experts"),
        (LLAMA | {"kv_lora_rank": 64}, "kv_lora_rank"),
        (LLAMA | {"cross_attention_layers": [1]}, "cross_attention_layers"),
        (LLAMA | {"hybrid_override_pattern": "M*M*"}, "hybrid_override_pattern"),
        (LLAMA | {"layer_types": ["mamba"] * 4}, 'layer_types: layer 0 is of the kind "mamba"'),
        (LLAMA | {"layer_types": ["full_attention"]}, "layer_types: its 1 items are fewer"),
        (LLAMA | {"hidden_size": float("inf")}, "hidden_size"),
        (LLAMA | {"hidden_size": "wide"}, "hidden_size: expected a number"),
        (LLAMA | {"Hidden-Size": 8}, "given twice"),
        (LLAMA | {"num_hidden_layers": 1025}, "to 1024"),
        ({"model_type": "nemotron_h", "hybrid_override_pattern": "M?"}, "hybrid_override_pattern"),
        ({"model_type": "qwen3_moe", "decoder_sparse_step": 0}, "decoder_sparse_step"),
        ({"model_type": "gpt2", "add_cross_attention": True}, "add_cross_attention"),
    ],
)
def test_refuses_by_name(read, config, cause):
    assert cause in read.refuses(config)


@pytest.mark.parametrize(
    ("config", "n_layers", "key", "seen"),
    [
        ({"model_type": "mistral"}, 4, "sliding_window", lambda token: min(token, 384)),
        ({"model_type": "gemma2"}, 2, "sliding_window", lambda token: min(token, 384)),
        ({"model_type": "llama4_text"}, 3, "attention_chunk_size", lambda token: token % 384),
    ],
)
def test_a_window_saves_operations(read, config, n_layers, key, seen):
    whole, narrow = (read(SMALL | config | {key: size})["flops_per_step"] for size in (SEQ, 384))
    unseen = sum(token + 0.5 - seen(token + 0.5) for token in range(SEQ))
    assert whole - narrow == pytest.approx(3 * n_layers * KEY_FLOPS * unseen)


def test_each_kind_of_layer_makes_its_own_calls(read):
    config = SMALL | {"model_type": "nemotron_h", "hybrid_override_pattern": "M*-EM"}
    config |= {"mamba_num_heads": 8, "mamba_head_dim": 32, "ssm_state_size": 16, "n_groups": 2}
    config |= {"moe_latent_size": 64, "n_routed_experts": 4, "num_experts_per_tok": 3}
    row = read(config, "--tp", 2, "--cp", 2, "--dp", 2, "--ep", 4, "--global-batch", 2)
    keys, states = SEQ * 2 * 64 * 2, 2 * (8 * 32 * 16 // 2) * 2
    # Five for each half without experts, and five for the two ends.
    assert row["tp_calls"] == 5 * 4 + 5
    assert row["cp_bytes"] == 3 * (keys + 2 * states) / 2
    assert row["ep_bytes"] == 4 * SEQ // 4 * 3 * 64 * 2


def test_a_state_space_costs_the_same_for_every_token(read):
    config = SMALL | {"model_type": "mamba2", "num_heads": 8, "state_size": 16, "n_groups": 1}
    matrices = H * (3 * 512 + 2 * 16 + 8) + 4 * (512 + 2 * 16)
    forwards = 4 * (2 * matrices + 4 * 512 * 16) + 2 * 1000 * H
    assert read(config)["flops_per_step"] == 3 * forwards * SEQ
