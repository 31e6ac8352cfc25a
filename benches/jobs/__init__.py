"""The jobs, in an order that makes each input once."""

from benches.jobs import nanoset, packed, reading

JOBS = {job.name: job for module in (packed, nanoset, reading) for job in module.JOBS}
