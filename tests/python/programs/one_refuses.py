"""One rank's call is refused by the package, and its next must not meet the others' first."""

import numpy as np
from hccl import collectives as hccl
from hccl.manage.api import get_rank_id
from refusals import refuses

if get_rank_id() == 0:
    refuses("op must be", hccl.all_reduce, np.ones(4), "summ")
refuses("empty or refused", hccl.all_reduce, np.ones(4))
print("is done")
