"""The package's messages. They go to standard error through the logger `coffea_jetsym`."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class _StandardErrorHandler(logging.Handler):
    """Write to the current `sys.stderr`, which progress bars and notebooks replace."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


logger = logging.getLogger("coffea_jetsym")
logger.addHandler(_StandardErrorHandler())
logger.propagate = False
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)


@contextmanager
def silence_loggers(*names: str) -> Iterator[None]:
    """Limit the named loggers to errors for the duration of the block."""
    levels = {library_logger: library_logger.level for library_logger in map(logging.getLogger, names)}
    for library_logger in levels:
        library_logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for library_logger, level in levels.items():
            library_logger.setLevel(level)
