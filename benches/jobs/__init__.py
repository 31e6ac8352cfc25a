"""The jobs, in an order that makes each input once."""

from benches.jobs import packed, reading, shuffled

JOBS = {job.name: job for module in (packed, shuffled, reading) for job in module.JOBS}
