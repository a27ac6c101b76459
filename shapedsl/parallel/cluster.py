"""Work on a Dask cluster. Dask runs a lost worker's tasks again on another."""

import logging
import pickle
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

from shapedsl.diagnostics import Diagnostic, ModelError, SolveError
from shapedsl.parallel import codes
from shapedsl.parallel.tasks import Reply, run_away, this_process

_CONNECT_SECONDS = 3
# Long enough for a cluster to replace its only worker.
_SECONDS_WITHOUT_WORKERS = 30


def check_scheduler(address: str | None) -> None:
    """Fail now if work could not be sent there."""
    if address is not None:
        with _connected(address):
            pass


def on_cluster(
    function: Callable[[Any], Any], items: Sequence[object], address: str
) -> Generator[Reply, None, None]:
    with _connected(address) as client:
        import cloudpickle  # type: ignore[import-untyped]
        from distributed import KilledWorker

        try:
            # As bytes, so that Dask does not look for tasks inside, and the function is sent once.
            shared = client.submit(bytes, cloudpickle.dumps(function), pure=False)
            packed = map(cloudpickle.dumps, items)
            home = this_process()
            futures = [client.submit(_run_packed, shared, own, home, pure=False) for own in packed]
            for future in futures:
                yield _awaited(client, future, address)
        except KilledWorker:
            raise _lost(address, "one task killed several workers; they may lack memory") from None
        except ImportError as error:
            raise _lost(address, f"its workers need the same packages ({error})") from None
        except (CancelledError, OSError):
            raise _lost(address, "the connection was lost") from None


def _run_packed(function: bytes, item: bytes, home: str) -> Reply:
    return run_away(pickle.loads(function), pickle.loads(item), home)


def _awaited(client: Any, future: Any, address: str) -> Reply:
    staffed = time.monotonic()
    while True:
        try:
            reply: Reply = future.result(timeout=1)
            return reply
        except TimeoutError:
            if client.status != "running":
                raise ConnectionError from None
            if client.nthreads():
                staffed = time.monotonic()
            elif time.monotonic() - staffed > _SECONDS_WITHOUT_WORKERS:
                reason = f"it has had no worker for {_SECONDS_WITHOUT_WORKERS} seconds"
                raise _lost(address, reason) from None


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        message = "`scheduler` needs Dask: pip install '.[dask]', in a clone"
        raise ModelError(Diagnostic(codes.NO_DASK, message)) from None
    # The client logs the failures that are reported here in one line. Each call has a filter of
    # its own, so that threads do not restore each other's setting.
    logger, silence = logging.getLogger("distributed.client"), lambda _: False
    with ExitStack() as undo:
        logger.addFilter(silence)
        undo.callback(logger.removeFilter, silence)
        try:
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            reason = "" if isinstance(error, OSError) else f": {' '.join(str(error).split())}"
            message = f"cannot reach a Dask scheduler at {address}{reason}"
            raise ModelError(Diagnostic(codes.NO_CLUSTER, message)) from None
        undo.callback(client.close)
        yield client


def _lost(address: str, reason: str) -> SolveError:
    message = f"the cluster at {address} did not finish the work: {reason}"
    return SolveError(Diagnostic(codes.WORKER_LOST, message))
