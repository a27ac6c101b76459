"""Work on a Dask cluster. Dask runs a lost worker's tasks again on another."""

import logging
import pickle
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import reduce
from operator import add
from typing import Any

from shapedsl.diagnostics import Diagnostic, ModelError, SolveError
from shapedsl.parallel import codes
from shapedsl.parallel.tasks import Reply, run_away, run_here, this_process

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
    with _connected(address) as client, _losses_reported(address):
        import cloudpickle  # type: ignore[import-untyped]

        # As bytes, so that Dask does not look for tasks inside, and the function is sent once.
        shared = client.submit(bytes, cloudpickle.dumps(function), pure=False)
        packed = map(cloudpickle.dumps, items)
        home = this_process()
        futures = [client.submit(_run_packed, shared, own, home, pure=False) for own in packed]
        for future in futures:
            yield _awaited(client, future, address)


@contextmanager
def held(
    items: Iterable[Any], address: str | None
) -> Iterator[Callable[[Callable[[Any], Any]], Any]]:
    """Keep items here or on a cluster. Gives a way to add up a function of them, in their order."""
    if address is None:
        kept = [*items]
        yield lambda function: reduce(add, (run_here(function, item) for item in kept))
        return
    with _connected(address) as client, _losses_reported(address):
        import cloudpickle

        # As tasks and not scattered, so that the scheduler can hand a lost worker's to another.
        futures = [client.submit(pickle.loads, pickle.dumps(own), pure=False) for own in items]

        def add_up(function: Callable[[Any], Any]) -> Any:
            shared, home = (
                client.submit(bytes, cloudpickle.dumps(function), pure=False),
                this_process(),
            )
            parts = (client.submit(_run_held, shared, own, home, pure=False) for own in futures)
            total = reduce(lambda first, second: client.submit(_added, first, second), parts)
            return _awaited(client, total, address).open()

        yield add_up


def _run_held(function: bytes, item: object, home: str) -> Reply:
    return run_away(pickle.loads(function), item, home)


def _added(first: Reply, second: Reply) -> Reply:
    error = first.error or second.error
    return Reply(None if error else first.value + second.value, error, first.raised + second.raised)


@contextmanager
def _losses_reported(address: str) -> Iterator[None]:
    from distributed import KilledWorker

    try:
        yield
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
