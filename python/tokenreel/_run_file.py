"""From a run file or a trainer's config, and overrides, to a run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenreel._arguments import PathLike, absolute_path, choice, optional_number, whole_number
from tokenreel._corpus import is_one, listed
from tokenreel._errors import InvalidInput, TokenreelError, WrongType, collected_warnings, warn
from tokenreel._leg import Checkpoint, Leg
from tokenreel._paths import anchored, remapped
from tokenreel._run import Run
from tokenreel._trainers.recipe import LEG_MAKERS, make_leg, without_iterators
from tokenreel._trainers.schedules import condition_settings

if TYPE_CHECKING:
    from tokenreel._configs import Config, Request

# Ways to give the length of a run. Any but the last, given later, replaces them all.
_LENGTHS = ("steps", "samples", "tokens", "epochs", "stop_at")


def load_run(source: PathLike | Sequence[PathLike] | Mapping[str, Any], /, **overrides: Any) -> Run:
    """The run that a run file, a trainer's own config, or a dict of either describes.

    GPT-NeoX's config may be a list of files. `overrides` replace settings, or give what a config
    lacks; `remap={old: new}` follows data that has moved. See docs/configs.md.
    """
    from tokenreel import _configs

    overrides = without_iterators(overrides)
    request = _configs.Request(overrides, overrides.pop("remap", None), [Path.cwd()])
    if isinstance(source, Mapping):
        return _load(_configs.read_mapping(source, request), request)
    paths = [absolute_path("the run file", path) for path in listed("the run file", source)]
    request.folders[:0] = [path.parent for path in paths]
    try:
        return _load(_configs.read_files(paths, request), request)
    except TokenreelError as error:
        if str(error).startswith(tuple(map(str, paths))):
            raise
        raise type(error)(f"{', '.join(path.name for path in paths)}: {error}") from None


def _load(config: "Config", request: "Request") -> Run:
    from tokenreel._configs import Unknown

    settings = without_iterators(config.settings)
    own_remap = settings.pop("remap", None)
    unmoved = remapped(settings, {}, Path.cwd())
    settings = remapped(remapped(unmoved, request.remap, Path.cwd()), own_remap, request.folders[0])
    is_remap_idle = (request.remap or own_remap) and settings == unmoved and not request.has_moved_paths
    settings = anchored(settings, *request.folders[: 1 if config.is_run_file else None])
    settings = _changed(settings, anchored(request.overrides, Path.cwd()))
    stages = [stage for stage in settings.get("stages") or [] if isinstance(stage, Mapping)]
    for name, value in (pair for each in (settings, *stages) for pair in each.items()):
        for unknown in (
            each for each in (value.values() if isinstance(value, Mapping) else [value]) if isinstance(each, Unknown)
        ):
            raise WrongType(f"{unknown.reason}. {'Or give' if ': give ' in unknown.reason else 'Give'} {name}")
    if is_remap_idle and "data" not in request.overrides:
        warn("remap has no effect: no path begins with any of its prefixes")
    progress = [] if config.is_run_file else settings.pop("logged_progress", [])
    run = build(settings)
    _check_progress(run, progress)
    run._is_tokenizer_a_guess = not config.is_run_file and "tokenizer" not in request.overrides
    return run


def _check_progress(run: Run, logged: list[tuple[int, int]]) -> None:
    for step, samples in logged if run._settings.get("subset", "train") == "train" else []:
        if 1 <= step <= run.num_steps and (expected := run._clock.samples_of(step).stop) != samples:
            warn(
                f"the log has consumed {samples} samples after step {step}, and these settings {expected}. "
                "The run was probably resumed with another batch size: describe that in restarts"
            )
            return


def _changed(settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = {
        key: value for key, value in settings.items() if key not in _LENGTHS or not changes.keys() & _LENGTHS[:-1]
    }
    merged |= changes
    if (data := changes.get("data")) is not None and not isinstance(data, Mapping):
        # To the trainer, one path, a list and a list for each subset are different settings.
        before = settings.get("data")
        if isinstance(before, Mapping):
            merged["data"] = {str(merged.get("subset") or "train"): data}
        elif isinstance(before, list | tuple) and is_one(data):
            merged["data"] = [data]
        merged["trainer_paths"] = changes.get("trainer_paths")
    return {key: value for key, value in merged.items() if value is not None}


def build(settings: dict[str, Any]) -> Run:
    """`settings` are those of a run file, with absolute paths."""
    if str(settings.get("trainer")).lower() == "conditions":
        settings = condition_settings(settings) | {"trainer": "schedule"}
    current = dict(settings)
    if "trainer" not in current:
        raise InvalidInput(f"trainer is missing; expected one of {', '.join(LEG_MAKERS)}, or a trainer's own config")
    trainer = choice("trainer", current.pop("trainer"), LEG_MAKERS)
    log_interval = optional_number("log_interval", current.pop("log_interval", None), 1)
    restarts, checkpoint = current.pop("restarts", []), Checkpoint()
    if not isinstance(restarts, list | tuple) or not all(
        isinstance(each, Mapping) and "step" in each for each in restarts
    ):
        raise WrongType(
            "restarts must be a list, each with the first step after the restart and the settings that changed"
        )
    if restarts and current.get("subset", "train") != "train":
        raise InvalidInput("restarts are modelled for the training subset only")

    legs = [make_leg(trainer, checkpoint, current)]
    for restart in restarts:
        last = checkpoint.steps + legs[-1].clock.num_steps
        step = whole_number("the step of a restart", restart["step"], checkpoint.steps + 2, last + 1)
        legs[-1], checkpoint = _stopped(legs[-1], checkpoint, step - 1)
        if "batch_size" in current.keys() - restart.keys() and restart.keys() & {"micro_batch_size", "data_parallel"}:
            warn(
                f"batch_size stays {current['batch_size']} at step {step}. If the new layout changed it, give it in the restart"
            )
        current.pop("fast_forward_batches", None)
        current = _changed(current, {key: value for key, value in restart.items() if key != "step"})
        legs.append(make_leg(trainer, checkpoint, current))
        if (legs[-1].width, legs[-1].zeroed_id) != (legs[0].width, legs[0].zeroed_id):
            raise InvalidInput(f"the restart at step {step} changes seq_len or pad_id, which is not modelled")
    return Run(legs, {**settings, "trainer": trainer}, log_interval=log_interval)


def _stopped(leg: Leg, start: Checkpoint, last_step: int) -> tuple[Leg, Checkpoint]:
    clock = leg.clock.until(last_step - start.steps)
    return replace(leg, clock=clock), Checkpoint(
        last_step, start.samples + clock.num_samples, leg.cursor_after(clock.num_steps)
    )


def remake(settings: dict[str, Any], sizes: list[int]) -> Run:
    """Unpickles a run, whose warnings have been given once already."""
    with collected_warnings():
        run = build(settings)
    if run._sizes() != sizes:
        raise InvalidInput(
            f"the data has changed since this run was pickled: it had {sizes} tokens, and has {run._sizes()}"
        )
    return run
