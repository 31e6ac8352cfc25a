"""Tokenizers, however they are given, and decoding that equals their own."""

import hashlib
import json
import os
import reprlib
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from tokenreel import _core
from tokenreel._arguments import Tokens, absolute_path
from tokenreel._errors import InvalidInput, MissingFile, WrongType, file_errors

# A hub name, a tokenizer.json or its folder, or a tokenizer of `tokenizers` or of transformers.
TokenizerLike: TypeAlias = Any
# The ids of EOS and BOS.
Delimiters: TypeAlias = tuple[int | None, int | None]

_CONFIG_FILES = ("tokenizer_config.json", "special_tokens_map.json")
_KEPT = 8


class Decoder:
    """All that is derived from one tokenizer."""

    def __init__(self, tokenizer: Any, config_file: Callable[[str], Path | None] = lambda name: None) -> None:
        self._given, self._config_file = tokenizer, config_file
        definition = getattr(tokenizer, "backend_tokenizer", tokenizer)
        # From tokenizers 1.0, a Tokenizer only describes; its compiled form does the work.
        self.backend = definition.compile() if hasattr(definition, "compile") else definition
        self._definition = definition

    @cached_property
    def vocabulary(self) -> list[str | None]:
        """By id, with None in the gaps."""
        ids = set(self.backend.get_vocab().values())
        spell = getattr(self.backend, "id_to_token", None) or self.backend.convert_ids_to_tokens
        return [spell(id) if id in ids else None for id in range(max(ids, default=-1) + 1)]

    @cached_property
    def _known(self) -> np.ndarray[Any, np.dtype[np.bool_]]:
        return np.array([token is not None for token in self.vocabulary] + [False])

    @cached_property
    def _added(self) -> dict[int, Any]:
        added = getattr(self.backend, "added_tokens", None)
        if added is None:
            added = getattr(self.backend, "added_tokens_decoder", None)
        return dict(self.backend.get_added_tokens_decoder() if added is None else added)

    @property
    def added_ids(self) -> list[int]:
        """Special tokens, and others that the model's own vocabulary lacks."""
        return list(self._added)

    @cached_property
    def unknown_tokens(self) -> dict[int, str]:
        """By id, those that stand for text which it cannot spell."""
        return {id: token.content for id, token in self._added.items() if token.content.strip("<|>[]").lower() == "unk"}

    @cached_property
    def table(self) -> _core.ByteTable | None:
        """Each id's bytes, for a byte-level tokenizer."""
        if not _is_byte_level(self._definition):
            return None
        added = self._added
        # Versions of the library differ on whether an added token is spelled in the byte-level alphabet.
        literal = {id: text for id in added if "\ufffd" not in (text := self.own_decode([id]))}
        literal |= {id: token.content for id, token in added.items() if self.own_decode([id]) == token.content}
        return _core.ByteTable(self.vocabulary, literal)

    def as_json(self) -> str:
        if hasattr(self._definition, "to_str"):
            return str(self._definition.to_str())
        if not type(self._definition).__module__.startswith("tokenizers"):
            raise WrongType("this needs a fast tokenizer: one that has a tokenizer.json")
        return str(self._definition.__reduce__()[1][0].decode())

    def digest(self) -> str:
        return hashlib.sha256(self.as_json().encode()).hexdigest()

    def own_decode(self, ids: list[int]) -> str:
        """The library's decoding, which drops ids that it does not know."""
        return str(self.backend.decode(ids, skip_special_tokens=False))

    def decode(self, tokens: Tokens) -> str:
        if self.table is not None:
            return self.table.decode(tokens.dtype.name, np.ascontiguousarray(tokens).view(np.uint8))
        known = self._known[np.minimum(tokens.astype(np.uint64), len(self.vocabulary))]
        if known.all():
            return self.own_decode(tokens.tolist())
        pieces: list[str] = []
        for is_known, pairs in groupby(zip(known, tokens.tolist(), strict=True), key=lambda pair: pair[0]):
            ids = [id for _, id in pairs]
            pieces += [self.own_decode(ids)] if is_known else map(_core.unknown_id, ids)
        return "".join(pieces)

    def decode_cut(self, tokens: Tokens, cuts: Sequence[int]) -> list[str]:
        """The text in pieces that end at those tokens. A character that a cut divides goes with the later piece."""
        whole = self.decode(tokens)
        ends = [len(os.path.commonprefix([whole, self.decode(tokens[:cut])])) for cut in cuts]  # noqa: RUF071
        return [whole[start:stop] for start, stop in pairwise([0, *ends, len(whole)])]

    def batch_encoder(self, adds_special_tokens: bool) -> Callable[[list[str]], list[Any]]:
        """Whatever truncation or padding the tokenizer was saved with is switched off."""
        backend = self.backend
        if not hasattr(backend, "encode_batch"):
            raise WrongType("text needs a fast tokenizer: one that has a tokenizer.json")
        if not hasattr(backend, "encode_batch_fast"):
            return partial(backend.encode_batch, add_special_tokens=adds_special_tokens, padding=None, truncation=None)
        if backend.truncation or backend.padding:
            backend = backend.from_str(backend.to_str())
            backend.no_truncation()
            backend.no_padding()
        return partial(backend.encode_batch_fast, add_special_tokens=adds_special_tokens)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Without the special tokens that the tokenizer would add."""
        for text in texts:
            if not is_encodable(text):
                raise InvalidInput(f"{reprlib.repr(text)} is not valid Unicode. Give it in UTF-8")
        return [list(map(int, encoding.ids)) for encoding in self.batch_encoder(False)(list(texts))]

    @cached_property
    def delimiters(self) -> Delimiters:
        """The ids of EOS and BOS, where the tokenizer or its config files give them."""
        return self._special_id("eos"), self._special_id("bos")

    def _special_id(self, role: str) -> int | None:
        if isinstance(stated := getattr(self._given, f"{role}_token_id", None), int):
            return stated
        for name in _CONFIG_FILES:
            token = self._config(name).get(f"{role}_token")
            if text := token.get("content") if isinstance(token, dict) else token:
                found: int | None = self.backend.token_to_id(text)
                return found
        stated = self._config("config.json").get(f"{role}_token_id")
        return stated if isinstance(stated, int) else None

    def _config(self, name: str) -> dict[str, Any]:
        path = self._config_file(name)
        try:
            return {} if path is None else dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise InvalidInput(f"{path} is not a JSON object: {error}") from error


def is_encodable(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _is_byte_level(definition: Any) -> bool:
    if not type(definition).__module__.startswith("tokenizers"):
        return False
    if hasattr(definition, "decoder"):
        description = json.loads(definition.decoder.__getstate__()) if definition.decoder else None
    else:
        # A compiled tokenizer shows its parts only to pickle.
        description = json.loads(definition.__reduce__()[1][0])["decoder"]
    while description and description["type"] == "Sequence" and len(description["decoders"]) == 1:
        description = description["decoders"][0]
    return description is not None and description["type"] == "ByteLevel"


def decoder_for(tokenizer: TokenizerLike) -> Decoder:
    if isinstance(tokenizer, str | os.PathLike):
        path = absolute_path("tokenizer", tokenizer)
        path = path / "tokenizer.json" if path.is_dir() else path
        if is_on_hub(tokenizer):
            return _from_hub(os.fspath(tokenizer))
        with file_errors():
            return _from_file(path, path.stat().st_ctime_ns)
    if not hasattr(tokenizer, "decode") and not hasattr(tokenizer, "compile"):
        raise WrongType(f"tokenizer is {reprlib.repr(tokenizer)}; expected a hub name, a tokenizer.json or a tokenizer")
    return _from_object(_Identity(tokenizer), _state(getattr(tokenizer, "backend_tokenizer", tokenizer)))


def from_anywhere(tokenizer: TokenizerLike | None) -> TokenizerLike | None:
    """The same tokenizer, for a process in another folder."""
    is_path = isinstance(tokenizer, str | os.PathLike) and not is_on_hub(tokenizer)
    return absolute_path("tokenizer", tokenizer) if is_path else tokenizer


def is_hub_name(name: object) -> bool:
    """Whether `name` has the form of one: `model` or `owner/model`."""
    if not isinstance(name, str):
        return False
    return name.count("/") <= 1 and name[:1].isalnum() and not name.endswith((".json", ".model", "/"))


def is_on_hub(tokenizer: TokenizerLike) -> bool:
    """Whether it is a hub name that nothing here goes by. Checkpoints are often saved under their model's name."""
    if not is_hub_name(tokenizer) or os.path.isfile(tokenizer) or os.path.isfile(f"{tokenizer}/tokenizer.json"):
        return False
    return "/" in tokenizer or not os.path.isdir(tokenizer)


def _state(tokenizer: Any) -> object:
    """Cheap to get, and changes when tokens are added or the decoder is replaced."""
    if hasattr(tokenizer, "get_vocab_size"):
        return tokenizer.get_vocab_size(), repr(getattr(tokenizer, "decoder", None))
    return len(tokenizer) if hasattr(tokenizer, "__len__") else repr(tokenizer)


class _Identity:
    """Keys a cache by an object that may not be hashable, and keeps its id from being reused."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


@lru_cache(_KEPT)
def _from_object(tokenizer: _Identity, state: object) -> Decoder:
    return Decoder(tokenizer.value)


@lru_cache(_KEPT)
def _from_file(path: Path, changed: int) -> Decoder:
    return _load(path, lambda name: path.with_name(name) if path.with_name(name).is_file() else None)


@lru_cache(_KEPT)
def _from_hub(name: str) -> Decoder:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    def download(file: str) -> Path | None:
        try:
            return Path(hf_hub_download(name, file))
        except EntryNotFoundError:
            return None
        except Exception as error:  # The hub's client raises those of whichever HTTP library it uses.
            reason = str(error).strip().partition("\n")[0]
            raise MissingFile(
                f"tokenizer {name!r} is not a file here, and the hub did not give it: {reason}"
            ) from error

    if (path := download("tokenizer.json")) is None:
        raise MissingFile(f"tokenizer {name!r} is not a file here, and no tokenizer.json of it came from the hub")
    return _load(path, download)


def _load(path: Path, config_file: Callable[[str], Path | None]) -> Decoder:
    from tokenizers import Tokenizer

    try:
        return Decoder(Tokenizer.from_file(str(path)), config_file)
    except Exception as error:  # Before 1.0, the library raises nothing narrower.
        raise InvalidInput(f"{path} is not a tokenizer.json: {error}") from error
