"""Configuration of Lightning's trainer: devices, processes, checkpoints, progress bar and signals."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.io.torch_io import TorchCheckpointIO
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.accelerators import CUDAAccelerator
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch.multiprocessing.spawn import ProcessExitedException, ProcessRaisedException

from .._utils.files import write_atomically
from .._utils.logging import logger, silence_loggers
from .._utils.progress import show_progress
from ..errors import JetsymError
from .devices import find_device, find_precision, require_gpus
from .monitoring import Monitoring
from .recipe import Hardware

_LIGHTNING_VARIABLES = "CUDA_DEVICE_ORDER", "MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE"


def run_trainer(
    module: lightning.LightningModule,
    epoch_count: int,
    hardware: Hardware,
    checkpoint: Path | None,
    progress: bool,
    monitoring: Monitoring,
) -> None:
    """Fit `module` on `hardware`, resuming from `checkpoint` if that file exists."""
    device = find_device(hardware.device)
    callbacks: list[lightning.Callback] = [_EpochEnd(), *[_ProgressBar()] * progress, *monitoring.create_callbacks()]
    if checkpoint:
        callbacks.append(ModelCheckpoint(checkpoint.parent, checkpoint.stem, enable_version_counter=False))
    interrupt_handler = signal.getsignal(signal.SIGINT)
    with (
        silence_loggers("lightning.pytorch", "lightning.fabric"),
        warnings.catch_warnings(),
        _preserve_process_state(hardware, device),
        _translate_errors(hardware),
    ):
        warnings.filterwarnings("ignore", module="lightning")
        trainer = lightning.Trainer(
            **_get_placement_options(hardware, device),
            precision=find_precision(hardware, device),  # type: ignore[arg-type]
            max_epochs=epoch_count,
            callbacks=callbacks,
            enable_checkpointing=any(isinstance(callback, ModelCheckpoint) for callback in callbacks),
            logger=monitoring.logger or False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        try:
            trainer.fit(module, ckpt_path=checkpoint if checkpoint and checkpoint.exists() else None, weights_only=True)
        except SIGTERMException:  # Lightning would exit with status 0, as if the training had finished
            sys.exit(128 + signal.SIGTERM)
        except SystemExit as stop:
            if not isinstance(stop.__context__, KeyboardInterrupt):
                raise
            signal.signal(signal.SIGINT, interrupt_handler)  # Lightning leaves SIGINT ignored, even in a notebook
            raise KeyboardInterrupt from None


def is_externally_launched(hardware: Hardware) -> bool:
    """Return whether this process is one of several that torchrun or Slurm started for one training."""
    has_launcher = "LOCAL_RANK" in os.environ or int(os.environ.get("SLURM_NTASKS", 1)) > 1
    return hardware.nodes > 1 or (hardware.devices > 1 and has_launcher)


@contextmanager
def _preserve_process_state(hardware: Hardware, device: torch.device) -> Iterator[None]:
    """Restore the random generators, the current GPU and the environment variables that Lightning changes."""
    variables = {name: os.environ.get(name) for name in _LIGHTNING_VARIABLES}
    is_single_gpu = device.type != "cpu" and hardware.devices * hardware.nodes == 1
    with ExitStack() as stack:
        if is_single_gpu:
            stack.enter_context(torch.random.fork_rng([device.index or 0], device_type=device.type))
            stack.enter_context(torch.cuda.device(device.index or 0 if device.type == "cuda" else -1))
        else:
            stack.enter_context(torch.random.fork_rng([]))
        try:
            yield
        finally:
            for name, value in variables.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value


@contextmanager
def _translate_errors(hardware: Hardware) -> Iterator[None]:
    """Raise `JetsymError` for the errors of Lightning and torch that the user's settings cause."""
    processes = f"devices={hardware.devices} and nodes={hardware.nodes}"
    try:
        yield
    except MisconfigurationException as error:
        if "interactive" in str(error):
            raise JetsymError(f"A notebook cannot train with {processes}. Run a script, or use devices=1.") from None
        raise JetsymError(f"Cannot train with {processes}: {error}") from None
    except (ProcessRaisedException, ProcessExitedException) as error:
        cause = str(error).strip().splitlines()[-1].removeprefix(f"{JetsymError.__module__}.JetsymError: ")
        raise JetsymError(f"A training process failed: {cause}") from error
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            raise JetsymError("Training ran out of memory. Reduce --batch-size, or use a smaller model.") from error
        if "without overflow" in str(error):
            raise JetsymError(
                "A training setting exceeds the range of float32. Try a lower --learning-rate."
            ) from error
        raise


def _get_placement_options(hardware: Hardware, device: torch.device) -> dict[str, Any]:
    first_index = device.index or 0
    if device.type != "cpu":
        require_gpus(device.type, first_index + hardware.devices)
    devices = hardware.devices if device.type == "cpu" else list(range(first_index, first_index + hardware.devices))
    accelerator = _CUDAAccelerator() if device.type == "cuda" else device.type
    placement = {"accelerator": accelerator, "devices": devices, "num_nodes": hardware.nodes}
    if device.type == "cpu" and hardware.devices > (limit := max(4, os.cpu_count() or 1)):
        raise JetsymError(f"devices={hardware.devices} exceeds this machine's limit of {limit} CPU processes.")
    if (
        hardware.nodes > 1
        and not {"MASTER_ADDR", "SLURM_NTASKS", "LSB_JOBID", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE"} & os.environ.keys()
    ):
        raise JetsymError(f"nodes={hardware.nodes} needs a launcher. Start the command with torchrun or srun.")
    if is_externally_launched(hardware):
        return {**placement, "strategy": "ddp", "plugins": [_AtomicCheckpointIO()]}
    # An explicit environment stops Lightning from treating a single process in a batch job as a distributed one.
    strategy = "ddp_spawn" if hardware.devices > 1 else "auto"
    return {**placement, "strategy": strategy, "plugins": [_AtomicCheckpointIO(), LightningEnvironment()]}


class _CUDAAccelerator(CUDAAccelerator):
    """The base class reads torch's legacy matmul precision, which fails if the user has set `fp32_precision`."""

    def setup_device(self, device: torch.device) -> None:
        torch.cuda.set_device(device)


class _AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning copies checkpoints from a temporary directory, so a killed process can leave a truncated file."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()
        torch.save(checkpoint, content)
        with write_atomically(path) as temporary:
            temporary.write_bytes(content.getbuffer())


class _EpochEnd(lightning.Callback):
    """Lightning calls the module's `on_train_epoch_end` after those of callbacks, which need the epoch's metrics."""

    def on_train_epoch_end(self, trainer: lightning.Trainer, module: Any) -> None:
        module.finish_epoch()


class _ProgressBar(lightning.Callback):
    """One progress bar for the whole training, with the validation AUC of the last epoch."""

    def on_train_start(self, trainer: lightning.Trainer, module: Any) -> None:
        self.exit_stack, step_count, is_shown = ExitStack(), len(module.loader), trainer.is_global_zero
        if module.history and is_shown:
            logger.info("Resuming after epoch %d.", len(module.history))
        total_step_count = (module.recipe.epochs - len(module.history)) * step_count
        self.advance = self.exit_stack.enter_context(
            show_progress("Training", total_step_count, unit="steps", enabled=is_shown)
        )

    def on_train_batch_end(self, trainer: lightning.Trainer, module: Any, *_: Any) -> None:
        status = f"epoch {module.current_epoch + 1}"
        if module.history and "auc" in module.history[-1]:
            status += f" (epoch {len(module.history)}: AUC {module.history[-1]['auc']:.4f})"
        self.advance(1, status)

    def on_train_end(self, trainer: lightning.Trainer, module: Any) -> None:
        if module.history and "auc" in module.history[-1]:
            self.advance(0, f"epoch {len(module.history)}, AUC {module.history[-1]['auc']:.4f}")

    def teardown(self, *_: Any, **__: Any) -> None:
        if hasattr(self, "exit_stack"):
            self.exit_stack.close()

    on_exception = teardown
