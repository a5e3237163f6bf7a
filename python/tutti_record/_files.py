"""A recorded script has no weights worth saving, and must not spoil the files of a real run.

So checkpoints are kept in memory, and a file that existed before is neither changed nor removed."""

from __future__ import annotations

import builtins
import io
import os
import shutil
import stat
import sys
import time
import zipfile
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import torch
import torch.distributed.checkpoint as dcp
from torch.utils._pytree import tree_map_only

from tutti_record import _graph

_began = time.time()  # when the driver imported this, before any rank ran
_saved: dict[str, object] = {}
_open, _save, _load = io.open, torch.save, torch.load


def _name(path: Any) -> str | None:
    path = path.name if isinstance(path, io.IOBase) and hasattr(path, "name") else path
    return (
        os.path.abspath(os.fsdecode(path)) if isinstance(path, (str, bytes, os.PathLike)) else None
    )


def _is_old(path: Any, folder: int | None = None) -> bool:
    """Whether it is a file from before, or a folder that holds one."""
    with suppress(OSError, TypeError, ValueError):
        status = os.stat(os.fspath(path), dir_fd=folder)
        if stat.S_ISDIR(status.st_mode) and folder is None:
            return any(_is_old(os.path.join(path, name)) for name in os.listdir(path))
        return stat.S_ISREG(status.st_mode) and status.st_ctime < _began
    return False


def _is_protected(path: Any, folder: int | None = None) -> bool:
    if is_old := _is_old(path, folder):
        _graph.warn(f"{os.fsdecode(path)} is from before the recording, and was left as it is")
    return is_old


def _guarded_open(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
    is_spared = ("w" in mode or "a" in mode) and _is_protected(file)
    return _open(os.devnull if is_spared else file, mode, *args, **kwargs)


def _guarded_sync(sync: Callable[..., None]) -> Callable[..., None]:
    def guarded(file: Any) -> None:
        if not stat.S_ISCHR(os.fstat(file if isinstance(file, int) else file.fileno()).st_mode):
            sync(file)

    return guarded


def _guarded_removal(remove: Callable[..., None]) -> Callable[..., None]:
    def guarded(path: Any, *args: Any, **kwargs: Any) -> None:
        was_saved = _saved.pop(_name(path) or "", None) is not None
        if not was_saved and not _is_protected(path, kwargs.get("dir_fd")):
            remove(path, *args, **kwargs)

    return guarded


def _guarded_move(move: Callable[..., Any], keeps_source: bool = False) -> Callable[..., Any]:
    def guarded(src: Any, dst: Any, *args: Any, **kwargs: Any) -> Any:
        if (name := _name(src)) in _saved:
            _saved[str(_name(dst))] = _saved[name] if keeps_source else _saved.pop(name)
        elif not _is_protected(dst) and (keeps_source or not _is_protected(src)):
            return move(src, dst, *args, **kwargs)
        return dst

    return guarded


def _guarded_status(status: Callable[..., Any]) -> Callable[..., Any]:
    """A checkpoint in memory exists, with a size of 0."""

    def guarded(path: Any, *args: Any, **kwargs: Any) -> Any:
        if _saved and _name(path) in _saved:
            return os.stat_result((stat.S_IFREG | 0o644, 0, 0, 1, 0, 0, 0, *[int(time.time())] * 3))
        return status(path, *args, **kwargs)

    return guarded


def _keep(obj: object, f: Any, *args: Any, **kwargs: Any) -> None:
    """Pickling a tensor comes here too, with a file in memory."""
    if (name := _name(f)) is not None:
        _saved[name] = tree_map_only(torch.Tensor, torch.Tensor.cpu, obj)
        return
    with torch._C._DisableTorchDispatch():
        _save(obj, f, *args, **kwargs)


def _restore(f: Any, map_location: Any = None, **options: Any) -> Any:
    name = _name(f)
    if name in _saved:
        loaded = _saved[name]
    else:
        if not isinstance(f, io.IOBase) and zipfile.is_zipfile(f):
            options["mmap"] = True
        loaded = _load(f, "meta" if str(map_location) == "meta" else "cpu", **options)
    is_for_gpu = str(map_location).startswith("cuda")
    return tree_map_only(torch.Tensor, torch.Tensor.cuda, loaded) if is_for_gpu else loaded


def _skip(*_: object, **__: object) -> None:
    return None


def _skip_later(*_: object, **__: object) -> futures.Future[None]:
    done: futures.Future[None] = futures.Future()
    done.set_result(None)
    return done


def install() -> None:
    builtins.open = io.open = _guarded_open
    os.fsync, os.stat = _guarded_sync(os.fsync), _guarded_status(os.stat)
    os.remove, os.unlink = _guarded_removal(os.remove), _guarded_removal(os.unlink)
    shutil.rmtree = _guarded_removal(shutil.rmtree)  # type: ignore[assignment]
    os.rename, os.replace = _guarded_move(os.rename), _guarded_move(os.replace)
    shutil.copyfile = _guarded_move(shutil.copyfile, keeps_source=True)
    torch.save, torch.load = _keep, _restore
    for module in (dcp, dcp.state_dict_saver):
        module.save = module.save_state_dict = _skip
        module.async_save = _skip_later
    for module in (dcp, dcp.state_dict_loader):
        module.load = module.load_state_dict = _skip
    if find_spec("safetensors") is not None:
        __import__("safetensors.torch")
        sys.modules["safetensors.torch"].save_file = _skip  # type: ignore[attr-defined]
