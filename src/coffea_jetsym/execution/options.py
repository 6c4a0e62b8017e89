"""The options for workers, chunking and error handling. None of them changes a computed value."""

from typing import Any, Self

from pydantic import Field, PositiveInt, model_validator

from .._utils.options import Options
from ..errors import JetsymError

MAX_LOCAL_WORKER_COUNT = 1024
DEFAULT_WORKER_TIMEOUT_SECONDS = 600


class ExecutionOptions(Options):
    """Where tasks run, their size, and whether unusable inputs are skipped."""

    workers: PositiveInt | None = Field(default=None, le=MAX_LOCAL_WORKER_COUNT)
    """The number of single-threaded processes in a local dask cluster. By default, this process uses every core."""
    scheduler: str | None = None
    """The address of a running dask scheduler."""
    client: Any = None
    """A `distributed.Client`, which is left open."""
    chunk_size: PositiveInt | None = None
    """The maximum number of entries in one task. By default, a task has about a million particles."""
    skip_bad_files: bool = False
    """Whether to skip unusable inputs, and list them, instead of raising."""
    progress: bool = True
    """Whether to show progress bars and messages."""
    wait: float = Field(default=DEFAULT_WORKER_TIMEOUT_SECONDS, ge=0, allow_inf_nan=True)
    """The timeout, in seconds, for a cluster that has no workers."""

    @model_validator(mode="after")
    def _validate_single_cluster(self) -> Self:
        if sum(option is not None for option in (self.workers, self.scheduler, self.client)) > 1:
            raise JetsymError("Give only one of workers, scheduler and client.")
        if self.client is not None and not hasattr(self.client, "submit"):
            raise JetsymError(
                f"client must be a distributed.Client, not {self.client!r}. For an address, use scheduler."
            )
        return self
