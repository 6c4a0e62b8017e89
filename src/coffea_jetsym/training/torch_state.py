"""Temporary changes to torch's global settings. The user's settings are restored afterwards."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

import torch

from ..kernels.threads import is_worker

_PRECISION_KEYS = [f"{backend}.{op}" for backend in ("cuda", "mkldnn") for op in ("matmul", "conv", "rnn")]
_has_explicit_thread_count = False


class _SharedContext[Value]:
    """A process-wide context that is entered by the first of its concurrent users, and exited by the last."""

    def __init__(self, create_context: Callable[[], AbstractContextManager[Value]]) -> None:
        self._create_context, self._lock, self._stack, self._user_count = (
            create_context,
            threading.Lock(),
            ExitStack(),
            0,
        )

    def __enter__(self) -> Value:
        with self._lock:
            if not self._user_count:
                self._value = self._stack.enter_context(self._create_context())
            self._user_count += 1
            return self._value

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._user_count -= 1
            if not self._user_count:
                self._stack.close()


@_SharedContext
@contextmanager
def full_float32() -> Iterator[None]:
    """Disable TF32 and bfloat16 arithmetic on float32 tensors."""
    # The public getters resolve inherited values, so writing their results back would change the user's settings.
    get_state, set_state = torch.backends._get_fp32_precision_state, torch.backends._set_fp32_precision_state
    saved, ieee = get_state(*_PRECISION_KEYS), dict.fromkeys(_PRECISION_KEYS, "ieee")
    # The legacy getters fail if they disagree with fp32_precision. Under "ieee", that only happens for allow_tf32=True.
    set_state(ieee)
    saved |= get_state("float32_matmul_precision", "cudnn_allow_tf32")
    saved["cudnn_allow_tf32"] = saved["cudnn_allow_tf32"] is not False
    set_state(ieee | {"float32_matmul_precision": "highest", "cudnn_allow_tf32": False})
    try:
        yield
    finally:
        set_state(saved)


@_SharedContext
@contextmanager
def _default_float32() -> Iterator[None]:
    saved = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(saved)


@_SharedContext
@contextmanager
def _user_thread_count() -> Iterator[int]:
    """Yield the thread count. The context is shared, because a new thread inherits the count set last by any thread."""
    yield torch.get_num_threads()


def set_thread_count(count: int) -> None:
    """Use `count` threads in this process from now on, even if it is a worker."""
    global _has_explicit_thread_count
    _has_explicit_thread_count = True
    torch.set_num_threads(count)


@contextmanager
def isolate_torch() -> Iterator[None]:
    """Use torch's default dtype, device, autocast and gradient modes, and one thread in an executor's worker."""
    with ExitStack() as stack:
        stack.enter_context(_default_float32)
        stack.enter_context(torch.inference_mode(False))  # also enables gradients
        for device_type in ("cpu", "cuda", "mps"):
            if torch.is_autocast_enabled(device_type):
                stack.enter_context(torch.autocast(device_type, enabled=False))
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        if is_worker() and not _has_explicit_thread_count:
            stack.callback(torch.set_num_threads, stack.enter_context(_user_thread_count))
            torch.get_num_threads()  # a thread's first call initialises its count, which would override the next line
            torch.set_num_threads(1)
        yield
