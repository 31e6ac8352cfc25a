"""Runs tokenreel and its peers in turn on the same inputs: `python -m benches [JOB ...]`."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benches.jobs import JOBS
from benches.measure import run_job
from benches.report import describe_machine, draw_chart, print_header, print_result


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benches", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}; all by default")
    parser.add_argument("--repeat", type=int, default=3, help="runs of each side; the median counts")
    parser.add_argument("--scratch", type=Path, help="where to make the inputs, which are deleted afterwards")
    parser.add_argument("--json", type=Path, help="also save the results here")
    parser.add_argument("--chart", type=Path, help="draw the ratios to this image")
    parser.add_argument("--only-tokenreel", action="store_true", help="skip the peers, while tuning")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")

    print_header()
    results = []
    with tempfile.TemporaryDirectory(prefix="tokenreel-bench-", dir=arguments.scratch) as scratch:
        for name in arguments.jobs or JOBS:
            results.append(run_job(JOBS[name], Path(scratch), arguments.repeat, arguments.only_tokenreel))
            print_result(results[-1])
    if arguments.json:
        arguments.json.write_text(json.dumps({"machine": describe_machine(), "results": results}, indent=1))
    if arguments.chart:
        draw_chart(results, arguments.chart)
    sys.exit(0 if all(result["equal"] for result in results) else "Outputs differ.")


if __name__ == "__main__":
    main()
