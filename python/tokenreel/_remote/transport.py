"""Range requests through fsspec's clients.

fsspec's own reads take a server's word: one that ignores Range, or whose file has changed, would give
wrong bytes. So these ask its HTTP session and S3 client directly, and check each reply.
"""

import asyncio
import os
import random
import re
from collections.abc import Coroutine, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

import aiohttp
import fsspec
import fsspec.asyn

from tokenreel._errors import FileProblem, Forbidden, IgnoresRange, MissingFile, TokenreelError
from tokenreel._extras import require
from tokenreel._remote.addresses import Address

Result = TypeVar("Result")

AT_ONCE = 64
ATTEMPTS = 6
FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 30
_SILENT_SECONDS = 30
_PASSING = {408, 429, 500, 502, 503, 504}
_CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")
_HUB_PATH = re.compile(r"(?:(datasets|spaces|models)/)?([^/@]+/[^/@]+)(?:@(refs/(?:convert|pr)/[^/]+|[^/]+))?/(.+)")


class Reply(NamedTuple):
    contents: bytes
    size: int
    """Of the whole file."""
    version: str
    """Its ETag or its time. Empty if the server gives neither."""


class _Passing(Exception):
    """A failure that may not happen again."""

    def __init__(self, cause: str, pause: str = "") -> None:
        self.cause, self.pause = cause, float(pause) if pause.isdecimal() else 0.0


def run_all(jobs: Iterable[Coroutine[Any, Any, Result]]) -> list[Result]:
    """Their results in order. The first failure, or Ctrl-C, ends the rest."""

    async def gathered() -> list[Result]:
        tasks = [asyncio.ensure_future(job) for job in jobs]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    future = asyncio.run_coroutine_threadsafe(gathered(), fsspec.asyn.get_loop())
    try:
        return future.result()
    finally:
        future.cancel()


async def get(address: Address, start: int, stop: int) -> Reply:
    """Bytes `start` to `stop`, or as many of them as the file has."""
    for attempt in range(ATTEMPTS):
        try:
            async with _slots(os.getpid()):
                return await (_get_object if address.scheme == "s3" else _get_page)(address, start, stop)
        except _Passing as error:
            failure = error
        # Their messages can hold the whole address.
        except (aiohttp.ClientError, asyncio.TimeoutError, OSError) as error:
            if isinstance(error, TokenreelError):
                raise
            is_cut = isinstance(error, aiohttp.ClientPayloadError)
            failure = _Passing(
                "the reply was cut short" if is_cut else f"the connection failed ({type(error).__name__})"
            )
        if attempt + 1 < ATTEMPTS:
            pause = max(failure.pause, FIRST_PAUSE_SECONDS * 2**attempt * random.uniform(0.75, 1.25))
            await asyncio.sleep(min(pause, _LONGEST_PAUSE_SECONDS))
    raise FileProblem(
        f"{address}: {failure.cause}, in the last of {ATTEMPTS} attempts. Try again later, or copy the file here and give remap"
    )


def listing(pattern: Address) -> list[Address]:
    """The files that a glob matches. Of a web server, those that its index pages link to."""
    try:
        if pattern.scheme.startswith("http"):
            folder = pattern.beside("")
            found = _system("http", os.getpid()).ls(folder.url, detail=False)
            names = (Address.parsed(url) for url in found)
            return [
                pattern.beside(each.name)
                for each in names
                if each.path == folder.path + each.name and Path(each.name).match(pattern.name)
            ]
        system = _system(_s3_kind() if pattern.scheme == "s3" else "hf", os.getpid())
        system.invalidate_cache()
        found = system.glob(f"{pattern.host}{pattern.path}", detail=True)
    except FileNotFoundError:
        return []
    except TokenreelError:
        raise
    except Exception as error:  # Each client raises its own.
        if pattern.scheme.startswith("http"):
            return []
        raise FileProblem(
            f"{pattern} cannot be listed ({type(error).__name__}). Check your credentials, or name the files"
        ) from None
    return [
        pattern._replace(path=name.removeprefix(pattern.host))
        for name, facts in found.items()
        if facts["type"] == "file"
    ]


@cache
def _slots(process: int) -> asyncio.Semaphore:
    return asyncio.Semaphore(AT_ONCE)


@cache
def _system(kind: str, process: int) -> Any:
    """A forked child cannot use its parent's connections."""
    if kind == "http":
        timeout = aiohttp.ClientTimeout(sock_connect=_SILENT_SECONDS, sock_read=_SILENT_SECONDS)
        return fsspec.filesystem(
            "http",
            skip_instance_cache=True,
            use_listings_cache=False,
            client_kwargs={"timeout": timeout, "trust_env": True},
        )
    if kind == "hf":
        return fsspec.filesystem("hf", skip_instance_cache=True)
    settings = {"max_pool_connections": AT_ONCE, "retries": {"total_max_attempts": 1}, "read_timeout": _SILENT_SECONDS}
    return fsspec.filesystem("s3", skip_instance_cache=True, anon=kind == "public s3", config_kwargs=settings)


@cache
def _s3_kind() -> str:
    require("remote", "s3fs")
    import botocore.session

    has_own = fsspec.config.conf.get("s3", {}).keys() & {"key", "profile"}
    return "s3" if has_own or botocore.session.get_session().get_credentials() else "public s3"


async def _get_page(address: Address, start: int, stop: int) -> Reply:
    url, headers = _on_hub(address) if address.scheme == "hf" else (address.url, {})
    headers |= {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
    session = await _system("http", os.getpid()).set_session()
    async with session.get(url, headers=headers, auto_decompress=False) as response:
        found = {name.lower(): value for name, value in response.headers.items()}
        try:
            length, size = _promised(address, response.status, found, start, stop)
            contents = await response.content.readexactly(length)
        except asyncio.IncompleteReadError:
            raise _Passing("the reply was cut short") from None
        except TokenreelError:
            # Or the rest of the file would be read.
            response.close()
            raise
    return Reply(contents, size, found.get("etag") or found.get("last-modified", ""))


async def _get_object(address: Address, start: int, stop: int) -> Reply:
    from botocore.exceptions import BotoCoreError, ClientError

    system = _system(_s3_kind(), os.getpid())
    try:
        client = await system.get_s3(address.host) if system._s3 else await system.set_session()
        response = await client.get_object(
            Bucket=address.host, Key=address.path[1:], Range=f"bytes={start}-{stop - 1}", **system.req_kw
        )
        async with response["Body"] as body:
            facts = response["ResponseMetadata"]
            length, size = _promised(address, facts["HTTPStatusCode"], facts["HTTPHeaders"], start, stop)
            contents = await body.read()
    except ClientError as error:
        facts = error.response["ResponseMetadata"]
        return Reply(b"", _promised(address, facts["HTTPStatusCode"], facts.get("HTTPHeaders", {}), start, stop)[1], "")
    except BotoCoreError as error:
        raise _Passing(f"the request failed ({type(error).__name__})") from None
    if len(contents) != length:
        raise _Passing("the reply was cut short")
    return Reply(contents, size, response.get("ETag", ""))


def _promised(address: Address, status: int, headers: Mapping[str, str], start: int, stop: int) -> tuple[int, int]:
    """The length of a reply that answers this request, and the size of the file."""
    if status in _PASSING:
        raise _Passing(f"the server answered {status}", headers.get("retry-after", ""))
    if status in (404, 410):
        raise MissingFile(f"{address}: no such file")
    if status in (401, 403):
        raise Forbidden(f"{address}: the server refuses it ({status}). Check the address and your credentials")
    # It ends before `start`.
    if status == 416:
        return 0, 0
    if status not in (200, 206) or headers.get("content-encoding", "identity") != "identity":
        problem = f"answered {status}" if status >= 300 else "compresses it"
        raise FileProblem(f"{address}: the server {problem}. Copy the file here, and give remap")
    length = headers.get("content-length", "")
    if status == 200 and start == 0 and length.isdecimal() and int(length) <= stop:
        return int(length), int(length)
    given = _CONTENT_RANGE.fullmatch(headers.get("content-range", "")) if status == 206 else None
    if given is None or (int(given[1]), int(given[2]) + 1) != (start, min(stop, int(given[3]))):
        raise IgnoresRange(
            f"{address}: the server ignores Range, or gives another, so it cannot be read in parts. Copy the file here, and give remap"
        )
    return int(given[2]) + 1 - start, int(given[3])


def _on_hub(address: Address) -> tuple[str, dict[str, str]]:
    from huggingface_hub import hf_hub_url
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    if not (found := _HUB_PATH.fullmatch(address.host + address.path)):
        raise MissingFile(f"{address}: no such file; expected hf://datasets/OWNER/NAME/PATH")
    kind, repository, revision, path = found.groups()
    try:
        url = hf_hub_url(
            repository, path, repo_type=kind and kind.removesuffix("s"), revision=revision and unquote(revision)
        )
    except ValueError:
        raise MissingFile(f"{address}: no such file, since {repository} is no repository's name") from None
    return url, build_hf_headers()
