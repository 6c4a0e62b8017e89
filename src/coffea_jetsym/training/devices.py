"""Selection of the device and the numerical precision."""

import re

import torch

from ..errors import JetsymError, make_unknown_name_error
from .recipe import Hardware
from .torch_state import set_thread_count


def find_device(name: str = "auto") -> torch.device:
    """Return the device `name`. `auto` is the first CUDA GPU if there is one, and otherwise the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9][0-9]?))?", name := str(name)):
        raise make_unknown_name_error("device", name, ["auto", "cpu", "cuda", "cuda:N", "mps"])
    device = torch.device(name)
    if device.type != "cpu":
        require_gpus(device.type, (device.index or 0) + 1)
    return device


def require_gpus(device_type: str, required_count: int) -> None:
    available_count = getattr(torch, device_type).device_count()
    if available_count < required_count:
        raise JetsymError(
            f"The device settings need {required_count} {device_type} device(s), and torch finds {available_count}. "
            "Try --device cpu."
        )


def find_precision(hardware: Hardware, device: torch.device) -> str:
    """Return Lightning's name for the precision. `auto` avoids emulated bfloat16, which is far slower than float32."""
    precision = hardware.precision
    if precision == "16" and device.type == "cpu":
        raise JetsymError("precision=16 needs a GPU. On a CPU, use bf16, 32 or auto.")
    if precision == "bf16" and device.type == "cuda" and not torch.cuda.is_bf16_supported():
        raise JetsymError("This GPU does not support precision=bf16. Use 16, 32 or auto.")
    if precision == "auto" and device.type == "cuda":
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "16"
    elif precision == "auto":
        precision = "bf16" if device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16") else "32"
    return "32-true" if precision == "32" else f"{precision}-mixed"


def get_reuse_budget(hardware: Hardware, device: torch.device) -> float:
    """Return the number of bytes that one process may use to cache the output of frozen blocks."""
    if hardware.reuse is None and device.type == "cuda":
        torch.cuda.empty_cache()  # so that the memory cached by an earlier training counts as free
        return torch.cuda.mem_get_info(device)[0] / 2
    budget = 1e9 * (4 if hardware.reuse is None else hardware.reuse)
    return budget / hardware.devices if device.type == "cpu" else budget


def describe_hardware(hardware: Hardware) -> str:
    """Return a human-readable description of the devices that this process trains on."""
    device, process_count = find_device(hardware.device), hardware.devices * hardware.nodes
    if device.type == "cpu":
        core_count = configure_threads()
        name = f"{core_count} CPU core{'s' * (core_count > 1)} ({torch.backends.cpu.get_cpu_capability()})"
    else:
        name = torch.cuda.get_device_name(device) if device.type == "cuda" else "Apple GPU"
    return name if process_count == 1 else f"{process_count} × {name}"


def configure_threads(count: int | None = None) -> int:
    """Set torch's thread count to `count` unless it is None, and return the current thread count."""
    if count:
        set_thread_count(count)
    return torch.get_num_threads()
