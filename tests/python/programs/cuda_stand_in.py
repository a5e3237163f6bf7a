"""As much of torch.cuda as the back-end uses, on the streams and the memory of the GPU double.

It shows the back-end's ordering and its calls of libtutti-gpu, and nothing of torch's CUDA side.
"""

import contextlib
import ctypes
import math
import os
import threading
from ctypes import byref, c_size_t, c_void_p
from unittest import mock

import torch

TO_DEVICE, TO_HOST, ON_DEVICE, NON_BLOCKING, NOT_READY = 1, 2, 3, 1, 600

# Loaded as torch loads its NCCL: by its path, before the back-end looks for one.
double = ctypes.CDLL(os.environ["DOUBLE"])
DEVICE = torch.device("cuda", int(os.environ["RANK"]))
real_empty, RealFuture = torch.empty, torch.futures.Future
local = threading.local()


def cuda(name, *arguments):
    assert double.cudaSetDevice(DEVICE.index) == 0
    assert getattr(double, f"cuda{name}")(*arguments) == 0, name


class Event:
    def __init__(self, stream):
        self._handle = c_void_p()
        cuda("EventCreate", byref(self._handle))
        cuda("EventRecord", self._handle, stream._handle)

    def query(self):
        return double.cudaEventQuery(self._handle) != NOT_READY


class Stream:
    def __init__(self, device):
        assert device == DEVICE
        self._handle = c_void_p()
        cuda("StreamCreateWithFlags", byref(self._handle), NON_BLOCKING)

    @property
    def cuda_stream(self):
        return self._handle.value

    def record_event(self):
        return Event(self)

    def wait_event(self, event):
        cuda("StreamWaitEvent", self._handle, event._handle, 0)


main_stream = Stream(DEVICE)


def current_stream(device=None):
    return getattr(local, "stream", main_stream)


@contextlib.contextmanager
def stream(chosen):
    before, local.stream = current_stream(), chosen
    try:
        yield
    finally:
        local.stream = before


class Future(RealFuture):
    """torch orders whoever waits after the stream that was current when the result was set."""

    def __class_getitem__(cls, _):
        return cls

    def __init__(self, *, devices=None):
        super().__init__()
        self._is_on_gpu = devices == [DEVICE]

    def set_result(self, result):
        if self._is_on_gpu:
            main_stream.wait_event(current_stream().record_event())
        super().set_result(result)


class Tensor:
    """Its memory faults on the host, and is never freed."""

    device, layout, is_cuda = DEVICE, torch.strided, True

    def __init__(self, shape, dtype, address=None):
        self.shape, self.dtype, self._address = torch.Size(shape), dtype, address
        self._streams = []
        if address is None:
            memory = c_void_p()
            cuda("Malloc", byref(memory), self._bytes())
            self._address = memory.value or 0

    def _bytes(self):
        return c_size_t(self.numel() * self.element_size())

    def _move(self, target, source, direction):
        ends = (c_void_p(target.data_ptr()), c_void_p(source.data_ptr()))
        cuda("MemcpyAsync", *ends, self._bytes(), direction, current_stream()._handle)

    @property
    def data(self):
        return self

    def data_ptr(self):
        return self._address

    def numel(self):
        return math.prod(self.shape)

    def element_size(self):
        return real_empty(0, dtype=self.dtype).element_size()

    def is_floating_point(self):
        return self.dtype.is_floating_point

    def is_contiguous(self):
        return True

    def is_conj(self):
        return False

    is_neg = is_conj

    def record_stream(self, used):
        self._streams.append(used)

    def new_empty(self, count):
        return Tensor([count], self.dtype)

    def view(self, shape):
        return Tensor(shape, self.dtype, self._address)

    def split(self, counts):
        starts = [sum(counts[:i]) * self.element_size() for i in range(len(counts))]
        return [Tensor([n], self.dtype, self._address + at) for n, at in zip(counts, starts)]

    def cpu(self):
        host = real_empty(self.shape, dtype=self.dtype)
        self._move(host, self, TO_HOST)
        return host

    def tolist(self):
        return self.cpu().tolist()

    def copy_(self, source):
        if source.is_cuda and source.dtype == self.dtype:
            self._move(self, source, ON_DEVICE)
        else:
            self._move(self, source.cpu().to(self.dtype), TO_DEVICE)
        return self

    def div_(self, divisor, rounding_mode):
        return self.copy_(self.cpu().div_(divisor, rounding_mode=rounding_mode))


def empty(shape, dtype=None, device=None):
    return Tensor(shape, dtype) if device == DEVICE else real_empty(shape, dtype=dtype)


def install():
    """Fails if the stand-in has a name that the installed torch lacks."""
    for ours, theirs in (
        (Event, torch.cuda.Event),
        (Stream, torch.cuda.Stream),
        (Tensor, torch.Tensor),
    ):
        missing = [name for name in vars(ours) if name[0] != "_" and not hasattr(theirs, name)]
        assert missing in ([], ["cuda_stream"]), missing  # which a CPU build has only in its stubs
    for name, ours in {
        "cuda.Stream": Stream,
        "cuda.current_stream": current_stream,
        "cuda.stream": stream,
        "cuda.is_current_stream_capturing": lambda: False,
        "futures.Future": Future,
        "empty": empty,
    }.items():
        mock.patch(f"torch.{name}", ours).start()
