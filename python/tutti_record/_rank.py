"""Runs the script as one rank, in a process of its own."""

from __future__ import annotations

import ctypes
import inspect
import os
import runpy
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, NoReturn

import torch
import torch._dynamo  # It looks at torch's own functions, so it comes before they are replaced.
import torch.distributed as dist
import torch.distributed.distributed_c10d as c10d
import torch.multiprocessing
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.data import dataloader

from tutti_record import _buffers, _cuda, _files, _graph, _kernels, _tensors
from tutti_record._graph import Gpu, trace
from tutti_record._group import RecordingGroup
from tutti_record._mailbox import Mailbox, PeerEnded
from tutti_record._operators import Recorder
from tutti_record._trace import RecordError

if TYPE_CHECKING:
    from tutti_record._driver import Job

# Without --steps, a script is stopped after this many steps, or after a few if they are long.
_MAX_STEPS, _MIN_STEPS, _ENOUGH_NODES = 20, 3, 50_000
_BACKEND = "tutti_record"
_PR_SET_PDEATHSIG = 1


def _leave(status: int) -> NoReturn:
    """At once, so that the script's own handlers save nothing."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def _set_up_process(job: Job, rank: int, mailbox: Mailbox) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    if rank > 0:
        log = os.open(mailbox.folder / f"log.{rank}", os.O_WRONLY | os.O_CREAT)
        os.dup2(log, 1)
        os.dup2(log, 2)
    node, local_rank = divmod(rank, job.per_node)
    numbers = {
        "RANK": rank,
        "WORLD_SIZE": job.n_ranks,
        "LOCAL_RANK": local_rank,
        "LOCAL_WORLD_SIZE": job.per_node,
        "GROUP_RANK": node,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": 29500,
    }
    os.environ.update({name: str(value) for name, value in numbers.items()})
    Gpu.device = torch.device("cuda", local_rank)
    torch.set_num_threads(1)


def _take_over_groups(job: Job, rank: int, mailbox: Mailbox) -> None:
    """Whatever back-end the script names, it is told that it has got that one."""
    initialise, make_group = c10d.init_process_group, c10d._new_process_group_helper

    def create(options: Any, _: object) -> RecordingGroup:
        ranks = list(options.global_ranks_in_group or range(job.n_ranks))
        return RecordingGroup(mailbox, options.group_id, ranks, options.group_rank, options.store)

    def new_group(*args: Any, **kwargs: Any) -> Any:
        bound = inspect.signature(make_group).bind(*args, **kwargs).arguments
        group, store = make_group(**bound | {"backend": _BACKEND, "device_id": None})
        if isinstance(group, RecordingGroup):
            c10d._world.pg_map[group] = (bound["backend"], store)
        return group, store

    @wraps(initialise)
    def init_process_group(*args: Any, **kwargs: Any) -> None:
        asked = inspect.signature(initialise).bind(*args, **kwargs).arguments
        if asked.get("world_size", -1) not in (-1, job.n_ranks):
            raise RecordError(f"the script has {asked['world_size']} ranks; give that number to -n")
        if asked.get("rank", -1) not in (-1, rank):
            raise RecordError(f"rank {rank} calls itself {asked['rank']}; take that from RANK")
        backend = "gloo" if str(asked.get("backend")).lower() == "gloo" else "nccl"
        initialise(backend, store=dist.HashStore(), rank=rank, world_size=job.n_ranks)

    def spawn(
        fn: Callable[..., object], args: Any = (), nprocs: int = 1, *_: Any, **__: Any
    ) -> None:
        fn(rank % nprocs, *args)

    dist.Backend.register_backend(_BACKEND, create, extended_api=True, devices=["cpu", "cuda"])
    c10d._new_process_group_helper = new_group
    c10d.default_pg_nccl_timeout = c10d.default_pg_timeout
    for module in (dist, c10d, dist.device_mesh):
        module.init_process_group = init_process_group
    dist.is_nccl_available = lambda: True
    torch.multiprocessing.spawn = torch.multiprocessing.start_processes = spawn


def _leave_eager(model: Any = None, **_: object) -> Any:
    """In place of torch.compile."""
    if model is None:
        return _leave_eager
    if isinstance(model, torch.nn.Module):
        model.__dict__["_orig_mod"] = model
        trace.was_compiled = True
        return model

    @wraps(model)
    def eager(*args: Any, **kwargs: Any) -> Any:
        trace.was_compiled = True
        return model(*args, **kwargs)

    return eager


def _keep_all_in_sight() -> None:
    """Operators must run here, one by one, and not in workers or in compiled code."""
    start = threading.Thread.start

    def start_recorded(thread: threading.Thread) -> None:
        run = thread.run

        def run_recorded() -> None:
            torch._C._set_only_lift_cpu_tensors(True)
            with Recorder(), _cuda.named_devices():
                run()

        thread.run = run_recorded  # type: ignore[method-assign]
        start(thread)

    def iterate(loader: Any) -> Any:
        loader.num_workers = loader.timeout = 0
        return dataloader._SingleProcessDataLoaderIter(loader)

    threading.Thread.start = start_recorded  # type: ignore[method-assign, assignment]
    dataloader.DataLoader.__iter__ = iterate
    torch.compile = _leave_eager


def _count_steps(job: Job, stop: Callable[[], NoReturn]) -> None:
    """Of several optimizers, the first to step marks the steps."""
    marking: list[int] = []

    def after_step(optimizer: object, *_: object) -> None:
        if not Gpu.has_begun_steps:  # Loading a state dict steps too.
            return
        marking.append(id(optimizer))
        if marking[0] != id(optimizer):
            return
        _graph.mark_step()
        n_steps = len(trace.step_ends)
        has_enough = not job.n_steps and n_steps >= _MIN_STEPS and len(trace.nodes) > _ENOUGH_NODES
        if has_enough or n_steps == (job.n_steps or _MAX_STEPS):
            stop()

    register_optimizer_step_post_hook(after_step)


def _run_script(command: list[str]) -> None:
    is_module = command[0] == "-m"
    sys.argv = command[is_module:]
    sys.path.insert(0, os.getcwd() if is_module else os.path.dirname(os.path.realpath(command[0])))
    try:
        with Recorder(), _cuda.named_devices():
            if is_module:
                runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
            else:
                runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as leaving:
        if leaving.code not in (None, 0):
            raise


def run(job: Job, rank: int, mailbox: Mailbox) -> NoReturn:
    def finish(was_stopped: bool) -> NoReturn:
        trace.was_stopped = was_stopped
        mailbox.put(f"trace.{rank}", trace)
        _leave(0)

    _set_up_process(job, rank, mailbox)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of kernels that are replaced
        for module in (_files, _buffers, _kernels, _tensors):
            module.install()
    _cuda.install(job.per_node)
    _take_over_groups(job, rank, mailbox)
    _keep_all_in_sight()
    _count_steps(job, lambda: finish(True))
    try:
        _run_script(job.command)
        finish(False)
    except PeerEnded as ended:
        if mailbox.get(f"trace.{ended.args[0]}").was_stopped:
            finish(True)
        print(
            f"tutti: rank {rank} waits for rank {ended.args[0]}, which has ended", file=sys.stderr
        )
    except RecordError as error:
        print(f"tutti: {error}", file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    _leave(1)
