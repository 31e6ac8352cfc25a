"""Addresses, and how they are shown: always without credentials."""

import hashlib
import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

SCHEMES = ("http", "https", "s3", "hf")
MIRROR_FOLDER = "remote-files"
_PARTS = re.compile(r"(?P<scheme>[^:]*)://(?P<user>[^/]*@)?(?P<host>[^/?#]*)(?P<rest>.*)", re.DOTALL)
# The second kind has a slash or the like in its password, so that what follows the colon is no port.
_USER = re.compile(r"(?<=://)(?:[^/\s:\[]*:(?!\d*/)\S*|[^/\s]*)@")
# In a bucket, a question mark may be a wildcard.
_QUERY = re.compile(r"(https?://[^\s?]*|://[^\s?]*(?=\?\S*=))\?\S*?(?=['\"]?[,.:;)\]]*(\s|$))", re.IGNORECASE)
# Without its escape, each of these would mean something else.
_KEPT_ESCAPES = re.compile(r"(%2[Ff5])")

# From where a host's stand-ins lie, to its address.
_shown_roots: dict[str, str] = {}


class Address(NamedTuple):
    scheme: str
    user: str
    host: str
    path: str
    """From its first slash, without percent escapes but those of `/` and `%`."""
    query: str

    @classmethod
    def parsed(cls, url: str) -> "Address":
        found = _PARTS.fullmatch(url)
        assert found
        scheme, path, query = found["scheme"].lower(), found["rest"], ""
        if "@" in path and re.match(r"[^:\[]*:(?!\d*$)", found["host"]):
            # That module imports this one.
            from tokenreel._errors import InvalidInput

            raise InvalidInput("the password in an address has a /, ? or #. Write it as %2F, %3F or %23")
        if scheme.startswith("http"):
            path, mark, query = path.partition("#")[0].partition("?")
            pieces = _KEPT_ESCAPES.split(path)
            pieces[::2] = map(unquote, pieces[::2])
            path, query = "".join(pieces), mark + query
        return cls(scheme, found["user"] or "", found["host"], path, query)

    @property
    def url(self) -> str:
        path = quote(self.path, "/%") if self.scheme.startswith("http") else self.path
        return f"{self.scheme}://{self.user}{self.host}{path}{self.query}"

    @property
    def name(self) -> str:
        return self.path.rstrip("/").rpartition("/")[2]

    def beside(self, name: str) -> "Address":
        return self._replace(path=f"{self.path.rstrip('/').rpartition('/')[0]}/{name}")

    @property
    def query_mark(self) -> str:
        """A query may be what tells two files apart, or a secret."""
        return f"~{hashlib.sha256(self.query.encode()).hexdigest()[:12]}" if self.query else ""

    def stand_in(self, cache: Path) -> Path:
        root = cache.with_name(MIRROR_FOLDER) / self.scheme / f"@{self.host}{self.query_mark}"
        _shown_roots[str(root)] = f"{self.scheme}://{self.host}"
        return root / os.path.normpath(f"/{self.path}").lstrip("/")

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}{self.path}"


def is_url(value: object) -> bool:
    return isinstance(value, str) and "://" in value and value.partition("://")[0].lower() in SCHEMES


def under(url: str, path: str) -> str:
    """The address of `path` in the folder `url`, with the folder's query."""
    folder = Address.parsed(url)
    return folder._replace(path=f"{folder.path.rstrip('/')}/{path}").url if path else url


def is_stand_in(path: Path) -> bool:
    return re.search(f"/{MIRROR_FOLDER}/({'|'.join(SCHEMES)})/@", str(path)) is not None


def shown(text: str) -> str:
    """`text` with addresses for the paths of stand-ins, and without credentials."""
    for root in sorted(_shown_roots, key=len, reverse=True) if MIRROR_FOLDER in text else ():
        text = text.replace(root, _shown_roots[root])
    return _QUERY.sub(r"\1", _USER.sub("", text)) if "://" in text else text
