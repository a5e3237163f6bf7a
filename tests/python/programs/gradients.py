"""One of two ranks: fused AllReduce of ten gradients, under each kind of strategy."""

import numpy as np
from hccl.collectives import all_reduce_gradients, gradient_segments
from hccl.manage.api import get_rank_id
from hccl.split.api import set_split_strategy_by_idx, set_split_strategy_by_size
from refusals import refuses

SIZES = (100, 200, 100, 50, 50, 300, 100, 70, 20, 10)


def gradients(factor):
    """They are not contiguous."""
    return [
        (factor * np.arange(i, i + size, dtype="float32")).reshape(5, -1).T
        for i, size in enumerate(SIZES)
    ]


def check(average, factor):
    own = gradients(get_rank_id() + 1)
    all_reduce_gradients(own, average=average)
    for gradient, expected in zip(own, gradients(factor)):
        np.testing.assert_array_equal(gradient, expected)


check(False, 3)
set_split_strategy_by_idx([1, 10])
refuses("10 gradients", all_reduce_gradients, gradients(1))
set_split_strategy_by_idx([1, 5])
assert gradient_segments(gradients(1)) == [range(2), range(2, 6), range(6, 10)]
check(True, 1.5)
set_split_strategy_by_size([40, 0, 7.5, 52.5])
set_split_strategy_by_idx([0])
check(False, 3)

set_split_strategy_by_size([100])
mixed = [np.ones(3, "float16"), np.ones(4, "int32"), np.ones(5, "float16")]
refuses("floating-point", all_reduce_gradients, mixed, average=True)
all_reduce_gradients(mixed)
assert [each.tolist() for each in mixed] == [[2] * 3, [2] * 4, [2] * 5]
