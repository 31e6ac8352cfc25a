"""The step clock: which samples each step reads."""

from dataclasses import dataclass

from tokenreel._arguments import MOST_SAMPLES, optional_number, whole_number
from tokenreel._errors import InvalidInput, OutOfRange


@dataclass(frozen=True)
class Clock:
    batch_size: int
    num_steps: int
    micro_batch_size: int | None
    data_parallel: int | None

    @classmethod
    def checked(cls, batch_size: int, steps: int, micro_batch_size: int | None, data_parallel: int | None) -> "Clock":
        clock = cls(
            whole_number("batch_size", batch_size, 1),
            whole_number("steps", steps, 1),
            optional_number("micro_batch_size", micro_batch_size, 1),
            optional_number("data_parallel", data_parallel, 1),
        )
        whole_number("steps x batch_size", clock.num_samples, most=MOST_SAMPLES)
        if clock.batch_size % ((clock.micro_batch_size or 1) * (clock.data_parallel or 1)):
            raise InvalidInput(
                f"batch_size {batch_size} is no multiple of micro_batch_size {micro_batch_size or 1} x data_parallel "
                f"{data_parallel or 1}. batch_size is the global batch, in sequences"
            )
        return clock

    @property
    def num_samples(self) -> int:
        return self.batch_size * self.num_steps

    def samples_of(self, step: int) -> range:
        step = whole_number("step", step, least=-(2**63))
        if not 1 <= step <= self.num_steps:
            raise OutOfRange(
                f"there is no step {step}: steps count from 1, as trainers log them, up to {self.num_steps}"
            )
        return range((step - 1) * self.batch_size, step * self.batch_size)

    def step_of(self, sample: int) -> int:
        return sample // self.batch_size + 1
