"""What a command works on: a run file or token files, and flags that override or replace settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import click

from tokenreel._corpus import Corpus, open_corpus
from tokenreel._errors import InvalidInput
from tokenreel._run import Run
from tokenreel._run_file import load_run

_RUN_FILE_SUFFIXES = {".yaml", ".yml", ".json"}
_CORPUS_SETTINGS = ("dtype", "eos", "bos", "cache_dir")


@dataclass(frozen=True)
class Target:
    run_files: list[str]
    settings: dict[str, Any]

    def run(self) -> Run:
        if len(self.run_files) > 1:
            raise InvalidInput(f"expected one run file; found {', '.join(self.run_files)}")
        if not self.run_files and "trainer" not in self.settings:
            raise InvalidInput(
                "expected a run file (.yaml or .json), or token files with --trainer, --seq-len, --batch-size and "
                "--train-steps"
            )
        return load_run(self.run_files[0] if self.run_files else {}, **self.settings)

    def run_or_corpus(self) -> Run | Corpus:
        if (
            self.run_files
            or self.settings.keys() - {"data", "tokenizer", *_CORPUS_SETTINGS}
            or "data" not in self.settings
        ):
            return self.run()
        return open_corpus(self.settings["data"], **{name: self.settings.get(name) for name in _CORPUS_SETTINGS})


# Flags that stand for the run file's setting of the same name.
_SETTINGS: dict[str, tuple[type, str]] = {
    "trainer": (str, "Whose order to replay."),
    "seq_len": (int, "The sequence length."),
    "batch_size": (int, "The global batch, in sequences."),
    "train_steps": (int, "The length of the whole run: the setting `steps`."),
    "seed": (int, "The data seed."),
    "split": (str, "The trainer's ratios, such as 969,30,1."),
    "weights": (str, "A weight for each dataset, such as 0.7,0.3."),
    "micro_batch_size": (int, "Sequences per rank in one pass."),
    "data_parallel": (int, "The number of data-parallel ranks."),
    "dtype": (str, "The type of a headerless file's tokens."),
    "eos": (int, "The id that ends each document of a flat file."),
    "bos": (int, "The id that begins each document of a flat file."),
    "tokenizer": (str, "A hub name or a tokenizer.json."),
    "cache_dir": (str, "Where to keep indices."),
}


def takes_target(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the arguments that name a run, and passes them on as its `target`."""

    @wraps(command)
    def with_target(paths: Sequence[str], data: Sequence[str], others: Sequence[str], **arguments: Any) -> None:
        settings = {name: value for name in _SETTINGS if (value := arguments.pop(name)) is not None}
        command(_target(paths, data, settings, others), **arguments)

    parameters = [
        click.argument("paths", nargs=-1, metavar="RUN"),
        click.option("--data", multiple=True, help="A token file, prefix, folder or glob. Repeat it to blend."),
        *(
            click.option(f"--{name.replace('_', '-')}", type=kind, help=text)
            for name, (kind, text) in _SETTINGS.items()
        ),
        click.option("--set", "others", multiple=True, metavar="KEY=VALUE", help="Any setting, as in a run file."),
    ]
    for parameter in reversed(parameters):
        parameter(with_target)
    return with_target


def _target(paths: Sequence[str], data: Sequence[str], settings: dict[str, Any], others: Sequence[str]) -> Target:
    if "train_steps" in settings:
        settings["steps"] = settings.pop("train_steps")
    if "weights" in settings:
        settings["weights"] = _parse(f"[{settings['weights'].strip('[]')}]")
    run_files = [path for path in paths if Path(path).suffix.lower() in _RUN_FILE_SUFFIXES]
    # After `--data parts.*`, the shell leaves all but the first part among the arguments.
    if names := [*data, *(path for path in paths if path not in run_files)]:
        settings["data"] = names[0] if len(names) == 1 and "weights" not in settings else names
    for pair in others:
        name, is_pair, value = pair.partition("=")
        if not is_pair:
            raise InvalidInput(f"--set {pair}: expected KEY=VALUE")
        settings[name.strip().replace("-", "_")] = _parse(value)
    return Target(run_files, settings)


def _parse(value: str) -> Any:
    from tokenreel._settings_file import parse_value

    return parse_value(value)
