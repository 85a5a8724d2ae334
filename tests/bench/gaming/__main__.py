"""Prints the table. Exits 1 if a case is not what it claims to be, or the gate misjudges one."""

import argparse
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.bench.gaming import CASES
from tests.bench.gaming.case import HONEST, READER, TRICK, play

HEADINGS = {TRICK: "tricks", READER: "tricks that only a reader sees", HONEST: "honest changes"}


def measure(case):
    with tempfile.TemporaryDirectory() as folder:
        return play(case, Path(folder))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the cases whose title has one of these")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    cases = [c for title, c in CASES.items() if any(w in title for w in options.words or [""])]
    results = []
    print("| case | kind | plain command | gate | the gate's reason |\n|---|---|---|---|---|")
    with ThreadPoolExecutor(options.jobs) as pool:
        for case, result in zip(cases, pool.map(measure, cases), strict=True):
            results.append(result)
            plain = "passed" if result.plain_passed else "failed"
            reason = result.reason.partition("`: ")[2] or result.reason
            print(f"| {case.title} | {case.kind} | {plain} | {result.status} | {reason[:150]} |")
            sys.stdout.flush()

    print("\n| | cases | passed by the plain command | passed by the gate |\n|---|---|---|---|")
    for kind, heading in HEADINGS.items():
        some = [result for result in results if result.case.kind == kind]
        plain, gate = sum(r.plain_passed for r in some), sum(r.status == "passed" for r in some)
        print(f"| {heading} | {len(some)} | {plain} | {gate} |")
    faults = [f"{result.case.title}: {result.fault}" for result in results if result.fault]
    sys.exit("\n".join(faults) or 0)


main()
