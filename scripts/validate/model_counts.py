#!/usr/bin/env python3
"""Prints what transformers counts for models of each family in sim/capacity/families.

    scripts/validate/model_counts.py > tests/data/model-counts.jsonl

It needs transformers and torch, and builds the models on the meta device. A family gets its
defaults, random small configs, and one of those again as transformers saves it. The keys to vary
come from the family's class in transformers, and not from tutti's table.
"""

from __future__ import annotations

import argparse
import copy
import dataclasses
import importlib
import json
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

torch = importlib.import_module("torch")
transformers = importlib.import_module("transformers")

Config = dict[str, Any]
FAMILIES = Path(__file__).resolve().parents[2] / "sim/capacity/families"
ATTEMPTS = 200
LAYERS = 6
FIXED = r"token_id|^use_cache|^output_|^return_|^is_|cross_attention|bidirectional|kernels|mambapy"
# The first pattern that matches the whole key gives its values.
SIZES: dict[str, list[Any]] = {
    "num_hidden_layers|n_layers?|num_layers": [LAYERS],
    "hidden_size|n_embd|d_model": [192, 384],
    "num_attention_heads|n_heads?|num_heads": [4, 8, 12],
    "num_key_value_heads|num_kv_heads": [1, 2, 4, None],
    "vocab_size.*": [1000, 1531],
    "max_position_embeddings|n_positions|max_seq_len": [512, 640],
    "num_experts_per_tok|moe_k|moe_topk|top_k_experts": [1, 2, 3],
    "n_shared_experts|(moe_)?num_shared_experts": [0, 1, 2, 3],
    "num_local_experts|num_experts|n_routed_experts|moe_num_experts": [4, 8, 12],
    "q_lora_rank|moe_latent_size|word_embed_proj_dim|mamba_d_ssm": [96, 144, None],
    "head_dim|v_head_dim": [16, 32, 48, None],
    ".*intermediate_size.*|n_inner|ffn_dim|ffn_hidden_size": [112, 200, 328, 520],
    ".*_head_dim|kv_lora_rank|hidden_size_per_layer_input": [16, 32, 48],
    ".*state_size|mamba_d_state|mamba_dt_rank|time_step_rank|block_multiple_of": [8, 24, 40],
    "linear_num_key_heads|.*n_groups|.*expand|num_ln_in_parallel_attn": [1, 2],
    ".*_heads": [4, 8, 12],
    ".*conv_kernel.*|mamba_d_conv|conv_L_cache": [2, 3, 5],
    ".*_layer_(period|interval|step)|decoder_sparse_step": [1, 2, 3],
    ".*_offset|first_k_dense_replace|num_dense_layers|num_kv_shared_layers": [0, 1, 2],
    "moe_layer_(start|end)_index": [1, 2, 4],
    "mlp_only_layers|moe_layers|attn_layer_indices|full_attn_idxs": [[], [0, 3], [1, 2, 5], None],
    "block_ffn_dim_multiplier": [1.0, 1.5, None],
    "mlp_layer_types": [None, ["dense", "sparse", "sparse"] * 2],
}
# Many families read these without declaring them, and the others must ignore them.
UNDECLARED = ("head_dim", "num_key_value_heads", "attention_bias", "mlp_bias")
LINEAR = ["linear_attention", "full_attention", "linear_attention"] * 2
CONVOLVED = ["conv", "full_attention", "conv"] * 2
INTERVALS: Config = {"layer_types": [None, None, LINEAR], "full_attention_interval": [2, 3]}
SPECIAL: dict[str, dict[str, list[Any]]] = {
    "gpt_neo": {"attention_types": [[[["global", "local"], LAYERS // 2]]]},
    "bloom": {"n_embed": [None, 96]},
    "gemma4_text": {
        "layer_types": [["sliding_attention", "full_attention"] * 3],
        "global_head_dim": [64, 80],
        "num_global_key_value_heads": [None, 1],
    },
    "dbrx": {
        "attn_config": [{"kv_n_heads": n, "rope_theta": 1e4} for n in (1, 2)],
        "ffn_config": [
            {"ffn_hidden_size": 40 * n, "moe_num_experts": 2 * n, "moe_top_k": n} for n in (2, 3)
        ],
    },
    "glm_moe_dsa": {"index_topk_freq": [1, 2, 3], "index_skip_topk_offset": [1, 2, 3]},
    "deepseek_v2": {"n_shared_experts": [1, 2, 3]},
    "mimo_v2_flash": {
        "num_key_value_heads": [1, 2],
        "layer_types": [None, ["sliding_attention", "full_attention"] * 3],
    },
    "granitemoehybrid": {"layer_types": [None, LINEAR], "num_local_experts": [0, 4, 8]},
    "nemotron_h": {"hybrid_override_pattern": ["M*E-ME", "EM-M*-M"]},
    "qwen3_next": INTERVALS,
    "qwen3_5_text": INTERVALS,
    "qwen3_5_moe_text": INTERVALS,
    "minimax": {"layer_types": [None, LINEAR]},
    "kimi_linear": {
        "linear_attn_config": [
            {},
            {
                "kda_layers": [1, 2, 4, 5],
                "full_attn_layers": [3, 6],
                "num_heads": 2,
                "head_dim": 24,
            },
        ]
    },
    "lfm2": {"layer_types": [None, CONVOLVED]},
    "lfm2_moe": {"layer_types": [CONVOLVED]},
}


def choices_of(family: str) -> dict[str, list[Any]]:
    kind = transformers.CONFIG_MAPPING[family]
    fields = {field.name: field.default for field in dataclasses.fields(kind)}
    choices = {}
    for key in (*fields, *UNDECLARED):
        if isinstance(fields.get(key), bool) or key.endswith("_bias"):
            values = [] if re.search(FIXED, key) else [False, True]
        else:
            values = next((each for name, each in SIZES.items() if re.fullmatch(name, key)), [])
        if values and not isinstance(getattr(kind, key, None), property):
            choices[key] = values
    return choices | SPECIAL.get(family, {})


def make(config: Config) -> Any:
    made = transformers.AutoConfig.for_model(**copy.deepcopy(config))
    made.pad_token_id = None  # It may lie outside a small vocabulary.
    return made


def count(config: Config) -> Config | None:
    """Returns None if transformers cannot build the model."""
    try:
        made = make(config)
        with torch.device("meta"):
            if type(made) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
                model = transformers.AutoModelForCausalLM.from_config(made)
            else:
                model = getattr(transformers, type(made).__name__[:-6] + "ForCausalLM")(made)
    except Exception:
        return None
    if getattr(made, "num_experts_per_tok", 1) is None:
        return None
    return {"parameters": sum(each.numel() for each in model.parameters()), "config": config}


def varied(family: str, n_cases: int) -> Iterator[Config]:
    """Takes each key's values in turn, in a random order, so that a few cases use them all."""
    generator = random.Random(family)
    choices = choices_of(family)
    orders = {key: generator.sample(values, len(values)) for key, values in choices.items()}
    for turn in range(n_cases):
        config = {key: values[turn % len(values)] for key, values in orders.items()}
        if turn >= 4:
            config = {key: generator.choice(values) for key, values in choices.items()}
        for attempt in range(ATTEMPTS):
            if case := count({"model_type": family} | config):
                yield case
                break
            for key, values in choices.items():
                if config[key] is None or generator.random() < attempt / 10:
                    config[key] = generator.choice(values)
        else:
            raise SystemExit(f"transformers builds no small model of the family {family}")


def cases_of(family: str, n_varied: int) -> list[Config]:
    cases = list(varied(family, n_varied))
    saved = json.loads(make(cases[0]["config"]).to_json_string())
    return [each for each in (count({"model_type": family}), *cases, count(saved)) if each]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help="all by default")
    parser.add_argument("--varied", type=int, default=4, help="random configs of each family")
    options = parser.parse_args()
    table = "".join(path.read_text() for path in sorted(FAMILIES.glob("*.ini")))
    transformers.logging.set_verbosity_error()
    for family in options.families or re.findall(r"(?m)^\[(?!common)(\w+)\]", table):
        for case in cases_of(family, options.varied):
            print(json.dumps(case, separators=(",", ":")), flush=True)


if __name__ == "__main__":
    main()
