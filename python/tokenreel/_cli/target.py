"""What a command works on: a run file or token files, and flags that override or replace settings."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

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


def _target(
    paths: Annotated[list[str] | None, typer.Argument(metavar="RUN", help="A run file, or token files.")] = None,
    trainer: Annotated[str | None, typer.Option(help="Whose order to replay.")] = None,
    data: Annotated[
        list[str] | None, typer.Option(help="A token file, prefix, folder or glob. Repeat to blend.")
    ] = None,
    seq_len: Annotated[int | None, typer.Option(help="The sequence length.")] = None,
    batch_size: Annotated[int | None, typer.Option(help="The global batch, in sequences.")] = None,
    train_steps: Annotated[int | None, typer.Option(help="The length of the whole run: the setting `steps`.")] = None,
    seed: Annotated[int | None, typer.Option(help="The data seed.")] = None,
    split: Annotated[str | None, typer.Option(help="The trainer's ratios, such as 969,30,1.")] = None,
    weights: Annotated[str | None, typer.Option(help="A weight for each dataset, such as 0.7,0.3.")] = None,
    micro_batch_size: Annotated[int | None, typer.Option(help="Sequences per rank in one pass.")] = None,
    data_parallel: Annotated[int | None, typer.Option(help="The number of data-parallel ranks.")] = None,
    dtype: Annotated[str | None, typer.Option(help="The type of a headerless file's tokens.")] = None,
    eos: Annotated[int | None, typer.Option(help="The id that ends each document of a flat file.")] = None,
    bos: Annotated[int | None, typer.Option(help="The id that begins each document of a flat file.")] = None,
    tokenizer: Annotated[str | None, typer.Option(help="A hub name or a tokenizer.json.")] = None,
    cache_dir: Annotated[str | None, typer.Option(help="Where to keep indices.")] = None,
    others: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any setting, as in a run file. Repeatable.")
    ] = None,
) -> Target:
    settings = {name: value for name, value in locals().items() if value is not None}
    for name in ("paths", "data", "others"):
        settings.pop(name, None)
    if train_steps is not None:
        settings["steps"] = settings.pop("train_steps")
    if weights is not None:
        settings["weights"] = _parse(f"[{weights.strip('[]')}]")

    run_files = [path for path in paths or [] if Path(path).suffix.lower() in _RUN_FILE_SUFFIXES]
    # After `--data parts.*`, the shell leaves all but the first part among the arguments.
    if names := [*(data or []), *(path for path in paths or [] if path not in run_files)]:
        settings["data"] = names[0] if len(names) == 1 and weights is None else names
    for pair in others or []:
        name, is_pair, value = pair.partition("=")
        if not is_pair:
            raise InvalidInput(f"--set {pair}: expected KEY=VALUE")
        settings[name.strip().replace("-", "_")] = _parse(value)
    return Target(run_files, settings)


def _parse(value: str) -> Any:
    from tokenreel._settings_file import parse_value

    return parse_value(value)


def takes_target(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the arguments of `_target` in place of its first parameter."""
    shared = inspect.signature(_target).parameters
    paths, *flags = shared.values()
    parameters = [paths, *list(inspect.signature(command).parameters.values())[1:], *flags]

    @wraps(command)
    def with_flags(**arguments: Any) -> None:
        command(_target(**{name: arguments.pop(name) for name in shared}), **arguments)

    vars(with_flags)["__signature__"] = inspect.Signature(parameters)
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags
