"""The checkpoint file of a training: exclusive use, validation and removal."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from .._utils.logging import logger
from ..errors import JetsymError
from .lightning_module import is_first_process
from .recipe import Hardware
from .trainer import is_externally_launched


@contextmanager
def claim_checkpoint(directory: Path | None, key: str, hardware: Hardware) -> Iterator[Path | None]:
    """Yield the checkpoint path for `key`, and remove the file if the block succeeds.

    The result is None if there is no `directory`, or if another training with the same key is using the file.
    """
    if directory is None:
        yield None
        return
    path, lock_path = Path(directory, f"{key}.ckpt"), Path(directory, f"{key}.lock")
    with ExitStack() as stack:
        try:
            if not is_externally_launched(hardware):  # the processes of one training share the file
                stack.enter_context(FileLock(lock_path, blocking=False))
                stack.callback(_remove_lock_file, lock_path)
            if path.exists() and not _is_readable(path):
                logger.warning("The checkpoint %s is damaged. Training restarts from epoch 1.", path)
                path.unlink(missing_ok=True)
        except Timeout:
            is_claimed = False
        except OSError as error:
            raise JetsymError(f"Cannot write checkpoints to {directory} ({error}). Use another --cache.") from None
        else:
            is_claimed = True
        yield path if is_claimed else None
        if is_claimed and is_first_process():
            path.unlink(missing_ok=True)


def _remove_lock_file(path: Path) -> None:
    with suppress(OSError):  # Windows cannot remove an open file
        path.unlink()


def _is_readable(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:  # torch.load does not verify the checksums
            if archive.testzip():
                return False
        return {"state_dict", "optimizer_states", "loops"} <= torch.load(path, "cpu", weights_only=True).keys()
    except Exception:  # zipfile, pickle and torch have no common error type
        return False
