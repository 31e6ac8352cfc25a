"""Runs the shards of a job as Ray tasks, and keeps each one's results until the whole job is done."""

import hashlib
import logging
import os
import pickle
import shutil
import site
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tokenreel import _core, _progress
from tokenreel._cache import cache_root
from tokenreel._errors import FileProblem, InvalidInput, TokenreelError, collected_warnings, file_errors, warn
from tokenreel._extras import require
from tokenreel._output import staged

Shard = TypeVar("Shard")
Item = TypeVar("Item")

SHARD_TOKENS = 1 << 30
_MOST_RETRIES = 5
_is_on_ray: ContextVar[bool] = ContextVar("is_on_ray", default=False)


@contextmanager
def on_ray(address: str | None = None) -> Iterator[None]:
    """Within it, ingest, export, checks, scans and search indices run on a Ray cluster.

    `address` is Ray's, or `local` to start one here. Without it, the cluster is the one that this
    process has joined. Every node needs the files and the cache at the same paths. See docs/ray.md.
    """
    require("ray", "ray")
    with ExitStack() as stack:
        if address == "local" and "ray" not in sys.modules:
            # Read on import. It keeps the cluster to the loopback address.
            stack.enter_context(_environment(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"))
        import ray

        if ray.is_initialized() == (address is not None):
            raise InvalidInput(
                "this process has joined a Ray cluster already, so give no address"
                if address
                else "give the address of a Ray cluster, or local"
            )
        if address is not None:
            home = stack.enter_context(tempfile.TemporaryDirectory())
            try:
                with without_reports(Path(home)) if address == "local" else ExitStack():
                    ray.init(
                        address,
                        include_dashboard=False if address == "local" else None,
                        logging_level=logging.ERROR,
                        log_to_driver=False,
                    )
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise FileProblem(f"cannot join Ray at {address}: {error}") from None
            stack.callback(ray.shutdown)
        stack.callback(_is_on_ray.reset, _is_on_ray.set(True))
        yield


@contextmanager
def without_reports(home: Path) -> Iterator[None]:
    """For starting Ray. Even with its usage reports off, it asks clouds' metadata servers unless it finds this file."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    with _environment(RAY_USAGE_STATS_ENABLED="0", PYTHONUSERBASE=site.getuserbase(), HOME=str(home)):
        yield


@contextmanager
def _environment(**variables: str) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})


def is_on_ray() -> bool:
    return _is_on_ray.get()


def token_ranges(count: int) -> list[tuple[int, int]]:
    """Here one shard is best: the core shares it among the threads."""
    size = SHARD_TOKENS if is_on_ray() else max(count, 1)
    return [(start, min(count, start + size)) for start in range(0, max(count, 1), size)]


def in_shards(
    job: str, work: Callable[[Shard], Iterable[Item]], shards: Sequence[Shard], key: Callable[[], object], folder: Path
) -> Iterator[Item]:
    """All that `work` gives for each shard, in order.

    On Ray, `key` gives all else that the results depend on, and they wait in `folder`.
    """
    if not is_on_ray():
        for shard in shards:
            yield from work(shard)
        return
    import ray

    kept = folder / f".shards-{_digest((_core.__version__, job, key()))}"
    paths = [kept / _digest(shard) for shard in shards]
    with file_errors():
        kept.mkdir(parents=True, exist_ok=True)
    environment = {"HOME": str(Path.home()), "TOKENREEL_CACHE": str(cache_root())}
    start, shared = ray.remote(max_retries=_MOST_RETRIES)(_run_shard).remote, ray.put(pickle.dumps(work))
    tasks = {
        path: start(shared, shard, path, environment)
        for path, shard in dict(zip(paths, shards, strict=True)).items()
        if not path.exists()
    }
    try:
        for done, path in enumerate(paths):
            _progress.report(job, done / len(paths))
            try:
                failure = ray.get(tasks.pop(path)) if path in tasks else None
            except ray.exceptions.RayError as error:
                raise FileProblem(
                    f"Ray lost a shard: {str(error).strip().splitlines()[-1]} Run it again to go on from there"
                ) from None
            if failure is not None:
                raise failure
            yield from _saved_items(path)
    finally:
        for task in tasks.values():
            ray.cancel(task)
    _progress.report(job, 1)
    shutil.rmtree(kept, ignore_errors=True)


def _digest(value: object) -> str:
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
        return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


def _run_shard(pickled: bytes, shard: object, path: Path, environment: dict[str, str]) -> TokenreelError | None:
    """Ray gives a task one core."""
    os.environ.update(environment, TOKENREEL_THREADS="1", RAYON_NUM_THREADS="1")
    try:
        if not path.parent.is_dir():
            raise FileProblem(f"a node of the cluster does not see {path.parent}. All must share that folder")
        with collected_warnings() as warnings, staged([path], True) as (hidden,), hidden.open("wb") as file:
            for item in pickle.loads(pickled)(shard):
                pickle.dump((item,), file, pickle.HIGHEST_PROTOCOL)
            pickle.dump(warnings, file)
            file.flush()
            os.fsync(file.fileno())
    except TokenreelError as error:
        return error
    return None


def _saved_items(path: Path) -> Iterator[Any]:
    with file_errors(), path.open("rb") as file:
        while isinstance(saved := pickle.load(file), tuple):
            yield saved[0]
    for message in dict.fromkeys(saved):
        warn(message)
