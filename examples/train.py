"""Data-parallel gradient descent: each rank has its own samples of y = x . (1, 2, 3) + 4.

tutti launch -n 4 -- python3 examples/train.py
"""

import numpy as np
from hccl.collectives import all_reduce_gradients, broadcast
from hccl.manage.api import get_rank_id
from hccl.split.api import set_split_strategy_by_idx

generator = np.random.default_rng(get_rank_id())
x = generator.normal(size=(64, 3))
y = x @ [1, 2, 3] + 4

weights, bias = generator.normal(size=3), np.zeros(1)
broadcast(weights, root=0)
set_split_strategy_by_idx([1])  # gradients 0 and 1 travel in one call

for _ in range(100):
    error = x @ weights + bias - y
    gradients = [x.T @ error / len(x), error.mean(keepdims=True)]
    all_reduce_gradients(gradients, average=True)
    weights -= 0.2 * gradients[0]
    bias -= 0.2 * gradients[1]

if get_rank_id() == 0:
    print(f"weights {weights.round(3)}, bias {bias.round(3)}")
