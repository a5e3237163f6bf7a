"""The model, the options and the data of the training scripts beside this file.

None of them knows of tutti. They use GPUs and NCCL where there are any, and else CPUs and Gloo."""

import argparse
import os
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


@dataclass
class Config:
    layers: int
    width: int
    heads: int
    key_heads: int
    hidden: int
    vocabulary: int
    length: int


MODELS = {
    "tiny": Config(4, 64, 4, 2, 160, 512, 32),
    "8b": Config(32, 4096, 32, 8, 14336, 128256, 8192),
}


def rotate(x: torch.Tensor, angles: torch.Tensor) -> torch.Tensor:
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * angles[:, None]).flatten(-2).type_as(x)


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self, config: Config) -> None:
        super().__init__()
        width, self.head_size = config.width, config.width // config.heads
        self.attention_norm, self.mlp_norm = nn.RMSNorm(width), nn.RMSNorm(width)
        self.q, self.o = (nn.Linear(width, width, bias=False) for _ in range(2))
        key_width = config.key_heads * self.head_size
        self.k, self.v = (nn.Linear(width, key_width, bias=False) for _ in range(2))
        self.gate, self.up = (nn.Linear(width, config.hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(config.hidden, width, bias=False)

    def forward(self, x: torch.Tensor, angles: torch.Tensor) -> torch.Tensor:
        h = self.attention_norm(x)
        q, k, v = (each(h).unflatten(-1, (-1, self.head_size)) for each in (self.q, self.k, self.v))
        q, k, v = (each.transpose(1, 2) for each in (rotate(q, angles), rotate(k, angles), v))
        h = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        x = x + self.o(h.transpose(1, 2).flatten(-2))
        h = self.mlp_norm(x)
        return x + self.down(functional.silu(self.gate(h)) * self.up(h))


class Llama(nn.Module):  # type: ignore[misc]
    """The whole model, or one of `n_stages` of a pipeline."""

    def __init__(self, config: Config, stage: int = 0, n_stages: int = 1) -> None:
        super().__init__()
        self.config, is_last = config, stage == n_stages - 1
        self.embedding = nn.Embedding(config.vocabulary, config.width) if stage == 0 else None
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.layers // n_stages))
        self.norm = nn.RMSNorm(config.width) if is_last else None
        self.head = nn.Linear(config.width, config.vocabulary, bias=False) if is_last else None

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        size = self.config.width // self.config.heads
        rates = 5e5 ** -(torch.arange(0, size, 2, device=x.device) / size)
        turns = torch.outer(torch.arange(self.config.length, device=x.device), rates)
        angles = torch.polar(torch.ones_like(turns), turns)
        x = x if self.embedding is None else self.embedding(x)
        for layer in self.layers:
            x = layer(x, angles)
        return x if self.head is None or self.norm is None else self.head(self.norm(x))


def cross_entropy(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten())


def start() -> tuple[argparse.Namespace, Config, torch.device]:
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", choices=MODELS, default="tiny")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--batch", type=int, default=1, help="sequences of a replica in a step")
    parser.add_argument("--degree", type=int, default=2, help="of tensor or pipeline parallelism")
    parser.add_argument("--checkpoint", help="where to save the model")
    options, device = parser.parse_args(), torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    torch.manual_seed(0)
    return options, MODELS[options.model], device


def batches(
    options: argparse.Namespace, config: Config, replica: int, n_replicas: int
) -> DataLoader:
    n_sequences = options.steps * options.batch * n_replicas
    tokens = torch.randint(config.vocabulary, (n_sequences, config.length + 1))
    data = TensorDataset(tokens[:, :-1], tokens[:, 1:])
    sampler = DistributedSampler(data, n_replicas, replica)
    return DataLoader(data, options.batch, sampler=sampler, pin_memory=torch.cuda.is_available())
