"""TokenSmith's `edit` handler."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tokenreel._errors import InvalidInput, warn
from tokenreel._safe_text import safe
from tokenreel._tokenizer import TokenizerLike, decoder_for
from tokenreel._tokensmith.dataset import PackedDataset
from tokenreel._tokensmith.reading import InspectHandler, own_decode

_DEFAULT_SEED = 1234


class EditHandler:
    def __init__(self, dataset: PackedDataset) -> None:
        self._dataset = dataset

    def inject_and_preview(
        self,
        text: str,
        tokenizer: TokenizerLike | None,
        injection_loc: int,
        injection_type: str = "seq_shuffle",
        rng: np.random.Generator | None = None,
        add_eos_token: bool = True,
        dry_run: bool = True,
        return_details: bool = False,
    ) -> dict[str, Any] | None:
        """Plants `text` in a sample unless `dry_run`, and prints or returns that sample before and after."""
        if not isinstance(text, str) or tokenizer is None:
            raise InvalidInput("text must be a string, and a tokenizer must be given")
        ids = _tokenized(text, tokenizer, add_eos_token)
        decode = own_decode(tokenizer) if hasattr(tokenizer, "decode") or not callable(tokenizer) else str
        ((pieces, _),) = self._dataset._examples([injection_loc])
        details, after = self._dataset._inject(
            injection_loc, ids, injection_type, rng or np.random.default_rng(_DEFAULT_SEED), dry_run, text
        )
        original, modified = (
            {"raw_tokens": tokens.tolist(), "decoded_text": decode(tokens.tolist()), "num_documents": len(pieces)}
            for tokens in (np.concatenate(pieces), after)
        )
        if not return_details:
            for title, sample in (("before", original), ("after", modified)):
                print(
                    safe(
                        f"Training sample {injection_loc} {title} injection{' (dry run)' * dry_run}:\n{sample['decoded_text']}\n---"
                    )
                )
            return None
        return {
            "injection_location": injection_loc,
            "injection_type": injection_type,
            "dry_run": dry_run,
            "injected_text": text,
            "injected_tokens": ids,
            "original_sample": original,
            "modified_sample": modified,
            "injection_details": details,
        }

    def inject_multiple_samples(
        self,
        injections: Sequence[Mapping[str, Any]],
        tokenizer: TokenizerLike | None,
        rng: np.random.Generator | None = None,
        add_eos_token: bool = True,
        dry_run: bool = True,
        return_details: bool = False,
    ) -> list[dict[str, Any] | None] | None:
        """One after another, each as an edit of its own. One that fails is reported, and the rest go on."""
        if not isinstance(injections, list | tuple) or not injections or tokenizer is None:
            raise InvalidInput("injections must be a list that is not empty, and a tokenizer must be given")
        for number, each in enumerate(injections):
            if not isinstance(each, Mapping) or not {"text", "injection_loc"} <= each.keys():
                raise InvalidInput(f"injection {number} must be a dictionary with 'text' and 'injection_loc'")
        results: list[dict[str, Any] | None] = []
        for number, each in enumerate(injections):
            place = each["injection_loc"], each.get("injection_type", "seq_shuffle")
            try:
                results.append(
                    self.inject_and_preview(
                        each["text"], tokenizer, *place, rng, add_eos_token, dry_run, return_details
                    )
                )
            except Exception as error:  # The tokenizer is the user's, and may raise anything.
                results.append({"error": f"Failed to process injection {number}: {error}", "injection_index": number})
                if not return_details:
                    warn(f"injection {number} failed: {error}")
        return results if return_details else None

    def preview_sample(
        self,
        sample_id: int,
        return_doc_details: bool = False,
        return_detokenized: bool = True,
        tokenizer: TokenizerLike | None = None,
    ) -> Any:
        return InspectHandler(self._dataset).inspect_sample_by_id(
            sample_id, return_doc_details, return_detokenized, tokenizer
        )

    def validate_injection_location(self, injection_loc: int) -> bool:
        """Whether the run reads that sample."""
        return isinstance(injection_loc, numbers.Integral) and 0 <= int(injection_loc) < self._dataset.num_samples


def _tokenized(text: str, tokenizer: TokenizerLike, adds_eos: bool) -> list[int]:
    if callable(tokenizer):
        ids, eos = list(map(int, tokenizer(text)["input_ids"])), getattr(tokenizer, "eos_token_id", None)
    else:
        (ids,), (eos, _) = decoder_for(tokenizer).encode([text]), decoder_for(tokenizer).delimiters
    if adds_eos and (eos is None or ids[-1:] == [eos]):
        warn("the tokenizer has no EOS to add" if eos is None else "the injected text already ends with EOS")
        return ids
    return [*ids, eos] if adds_eos and eos is not None else ids
