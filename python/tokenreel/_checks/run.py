"""Checks what a run asks of its sources, and then each source."""

import math

from tokenreel._checks.corpus import check_corpus
from tokenreel._checks.findings import ERROR, WARNING, Finding, Findings
from tokenreel._errors import collected_warnings
from tokenreel._run import Run
from tokenreel._run_file import build
from tokenreel._tokenizer import Decoder


def check_run(run: Run, decoder: Decoder | None) -> Findings:
    with collected_warnings() as warnings:
        build(run._settings)
    sources = [check_corpus(corpus, decoder) for corpus in run.sources.values()]
    findings = [finding for source in sources for finding in source]
    said = {finding.message for finding in findings}
    findings += [
        Finding(WARNING, message, "order")
        for message in warnings
        if message not in said and "contents look like" not in message
    ]

    taken, epochs = run._samples_by_source(0, len(run)), run._epoch_samples()
    if unreadable := len(run) - taken.total():
        first = run._clock.step_of(len(run) - unreadable)
        message = f"the trainer cannot read the last {unreadable:,} samples, from step {first} on"
        findings.append(Finding(ERROR, message, "overrun", unreadable))
    for name, epoch in epochs.items():
        if epoch and (again := taken[name] - math.ceil(epoch)) > 0:
            message = (
                f"the run takes {taken[name]:,} samples from {name}, which has {math.ceil(epoch):,}: "
                f"{taken[name] / epoch:.2f} epochs, so {again:,} repeat its text"
            )
            findings.append(Finding(WARNING, message, "repeated_source", again))
    return Findings(
        findings, {"steps": run.num_steps, "samples": len(run), "sources": [source.facts for source in sources]}
    )
