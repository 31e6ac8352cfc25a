"""What a command works on: a run file or token files, and flags that override or replace settings."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import Any

import click

from tokenreel._cluster import on_ray
from tokenreel._corpus import Corpus
from tokenreel._errors import InvalidInput, WrongType
from tokenreel._pairs import Pairs
from tokenreel._paths import anchored
from tokenreel._run import Run
from tokenreel._run_file import load_run
from tokenreel._subjects import Subject, is_config, open_data, run_settings
from tokenreel._trainers.schedules import CONDITIONS


@dataclass(frozen=True)
class Target:
    run_files: list[str]
    settings: dict[str, Any]

    def run(self) -> Run:
        if not self.run_files and "trainer" not in self.settings:
            raise WrongType(
                "expected a run file or a trainer's config, or token files with --trainer, --seq-len, --batch-size and "
                "--train-steps"
                + "".join(f". Without a run there is no setting {name}" for name in run_settings(self.settings)[:1])
            )
        return load_run(self.run_files or {}, **self.settings)

    def named_runs(self) -> dict[str, Run]:
        """One for each run file, or four for a set of conditions."""
        runs = {}
        stems = [Path(file).stem for file in self.run_files]
        for one in [replace(self, run_files=[file]) for file in self.run_files] or [self]:
            name = one.run_files[0] if len(set(stems)) < len(stems) else Path([*one.run_files, "run"][0]).stem
            if one.setting("trainer") == "conditions" and not one.setting("condition"):
                for condition in CONDITIONS:
                    runs[f"{name}/" * (len(stems) > 1) + condition] = replace(
                        one, settings=one.settings | {"condition": condition}
                    ).run()
            else:
                runs[name] = one.run()
        return runs

    def setting(self, name: str) -> Any:
        """As given by flag, or else in the run file, without making the run."""
        from tokenreel import _configs

        if name in self.settings or not self.run_files:
            return self.settings.get(name)
        paths = [Path(path).absolute() for path in self.run_files]
        request = _configs.Request(dict(self.settings), self.settings.get("remap"), [paths[0].parent])
        return anchored(_configs.read_files(paths, request).settings, paths[0].parent).get(name)

    @property
    def names_only_data(self) -> bool:
        return not self.run_files and "data" in self.settings and not run_settings(self.settings)

    def subject(self) -> Subject:
        return open_data(self.settings) if self.names_only_data else self.run()

    def run_or_corpus(self) -> Run | Corpus:
        if isinstance(subject := self.subject(), Pairs):
            raise InvalidInput(f"{subject.name} holds preference pairs. Give --column, to take one column as a corpus")
        return subject


# Flags that stand for the run file's setting of the same name.
_SETTINGS: dict[str, tuple[type, str]] = {
    "trainer": (str, "Whose order to replay."),
    "seq_len": (int, "The sequence length."),
    "batch_size": (int, "The global batch, in sequences."),
    "train_steps": (int, "The length of the whole run: the setting `steps`."),
    "seed": (int, "The data seed."),
    "split": (str, "The trainer's ratios, such as 969,30,1; or, without a run, a dataset's split."),
    "weights": (str, "A weight for each dataset, such as 0.7,0.3."),
    "micro_batch_size": (int, "Sequences per rank in one pass."),
    "data_parallel": (int, "The number of data-parallel ranks."),
    "num_gpus": (int, "The number of GPUs, where a config lacks it."),
    "condition": (str, "One run of a set of conditions."),
    "loader": (str, "Which of the trainer's loaders ran."),
    "subset": (str, "train, validation or test."),
    "index_dir": (str, "A folder with the index files that the real run left."),
    "dtype": (str, "The type of a headerless file's tokens."),
    "eos": (int, "The id that ends each document of a flat file."),
    "bos": (int, "The id that begins each document of a flat file."),
    "column": (str, "The column of tokens in Parquet or Arrow files."),
    "pad": (int, "The id to strip from the ends of their rows."),
    "tokenizer": (str, "A hub name or a tokenizer.json."),
    "cache_dir": (str, "Where to keep indices."),
}


def takes_target(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the arguments that name a run, and passes them on as its `target`."""

    @wraps(command)
    def with_target(
        paths: Sequence[str], data: Sequence[str], remap: Sequence[str], others: Sequence[str], **arguments: Any
    ) -> None:
        settings = {name: value for name in _SETTINGS if (value := arguments.pop(name)) is not None}
        if remap:
            settings["remap"] = dict(_pair("--remap", "OLD=NEW", each) for each in remap)
        command(_target(paths, data, settings, others), **arguments)

    parameters = [
        click.argument("paths", nargs=-1, metavar="RUN"),
        click.option("--data", multiple=True, help="A token file, prefix, folder or glob. Repeat it to blend."),
        *(
            click.option(f"--{name.replace('_', '-')}", type=kind, help=text)
            for name, (kind, text) in _SETTINGS.items()
        ),
        click.option(
            "--remap", multiple=True, metavar="OLD=NEW", help="Replace a path prefix, for data that has moved."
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
    run_files = [path for path in paths if is_config(path)]
    # After `--data parts.*`, the shell leaves all but the first part among the arguments.
    if names := [*data, *(path for path in paths if path not in run_files)]:
        settings["data"] = names[0] if len(names) == 1 and "weights" not in settings else names
    for name, value in (_pair("--set", "KEY=VALUE", each) for each in others):
        # As a number, 3.10 would be 3.1.
        settings[name.replace("-", "_")] = value if name.endswith("version") else _parse(value)
    return Target(run_files, settings)


def _pair(flag: str, form: str, text: str) -> tuple[str, str]:
    name, is_pair, value = text.partition("=")
    if not is_pair:
        raise InvalidInput(f"{flag} {text}: expected {form}")
    return name.strip(), value


def _parse(value: str) -> Any:
    from tokenreel._configs.reading import parse_value

    return parse_value(value)


def takes_ray(command: Callable[..., None]) -> Callable[..., None]:
    @click.option("--ray", metavar="ADDRESS", help="Run the shards on this Ray cluster; local starts one.")
    @wraps(command)
    def with_ray(*others: Any, ray: str | None, **arguments: Any) -> None:
        with nullcontext() if ray is None else on_ray(ray):
            command(*others, **arguments)

    return with_ray
