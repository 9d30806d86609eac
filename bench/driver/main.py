"""Measures Tierce beside its peers. docs/performance.md describes the method."""

import argparse
import shlex
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import bus_rows
import local_rows
import report
import shared_rows
import wide_rows
from props import MIXED
from results import Line, Lines
from stage import Absent, Failure, Settings, Stage

ROWS: dict[str, Callable[[Stage], Lines]] = {
    "hit-10k": partial(local_rows.hits, entries=10_000, value=100, extras=["events", "calls"]),
    "hit-10k-mixed": partial(local_rows.hits, entries=10_000, value=MIXED, extras=[]),
    "hit-1m": partial(local_rows.hits, entries=1_000_000, value=100, extras=["many", "events"]),
    "hit-1m-mixed": partial(local_rows.hits, entries=1_000_000, value=MIXED, extras=["many"]),
    "hit-orm": partial(local_rows.trace_hits, name="orm-busy"),
    "mix-10k": partial(local_rows.mix, entries=10_000, value=100),
    "mix-10k-mixed": partial(local_rows.mix, entries=10_000, value=MIXED),
    "mix-1m": partial(local_rows.mix, entries=1_000_000, value=100),
    "mix-orm": partial(local_rows.trace_mix, name="orm-busy"),
    "mix-oltp": partial(local_rows.trace_mix, name="oltp"),
    "memory": local_rows.memory,
    "l2": partial(shared_rows.shared, pinned=True),
    "l2-unpinned": partial(shared_rows.shared, pinned=False),
    "latency": bus_rows.latency,
    "pipeline": bus_rows.pipeline,
    "workers": partial(shared_rows.workers, warm=True),
    "workers-cold": partial(shared_rows.workers, warm=False),
    "values": local_rows.values,
    "policies": local_rows.policies,
    "publishing": bus_rows.publishing,
    "recovery": bus_rows.recovery,
    "hosts": bus_rows.hosts,
    "operations": partial(wide_rows.operations, tags=1, kinds=list(wide_rows.OPERATIONS)),
    "tags": partial(wide_rows.operations, tags=10, kinds=["get", "load", "put", "tag"]),
    "huge": wide_rows.huge,
    "churn": wide_rows.churn,
    "idle": wide_rows.idle,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__,
                                     epilog=f"rows: {' '.join(ROWS)}")
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="a name, or a pattern such as 'hit-*'; default: all")
    add("--quick", action="store_true", help="one short round on smaller caches, to see it work")
    add("--only", action="append", default=[], metavar="NAME",
        help="only the contestants with this in their name, such as tierce; may be repeated")
    add("--round", action="append", default=[], metavar="KIND",
        help="only this kind of round, such as one, two, many or put; may be repeated")
    add("--rounds", type=int, metavar="N", help="rounds of each kind (default: up to 15)")
    add("--seconds", type=float, help="the length of a round (default: 0.08)")
    add("--perf", action="store_true", help="run `perf record` over the rounds, not the set-up")
    add("--write", action="store_true", help="rewrite docs/performance.md's tables and chart")
    arguments = parser.parse_intermixed_args()
    for pattern in arguments.rows:
        if not any(fnmatch(name, pattern) for name in ROWS):
            parser.error(f"no row is called {pattern}; the rows are {' '.join(ROWS)}")
    if arguments.write and (arguments.rows or arguments.quick or arguments.only or arguments.round):
        parser.error("--write needs a full run, or the page would lose figures")
    return arguments


def run_row(name: str, settings: Settings, scratch: Path) -> tuple[list[Line], list[Exception]]:
    directory = scratch / name
    directory.mkdir()
    directory.chmod(0o711)  # PostgreSQL may run as another user.
    lines: list[Line] = []
    with Stage(settings, directory) as stage:
        try:
            for line in ROWS[name](stage):
                lines.append(line)
        except (Absent, Failure) as problem:
            stage.problems.append(problem)
    shutil.rmtree(directory)
    return lines, stage.problems


def main() -> int:
    arguments = parse_arguments()
    settings = Settings(arguments.quick, arguments.rounds,
                        arguments.seconds or (0.02 if arguments.quick else 0.08),
                        arguments.only, arguments.round, arguments.perf)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(report.hardware())
    if settings.quick:
        print("A quick run: caches of a million entries or more have a tenth as many.")
    results: list[Line] = []
    problems: list[Exception] = []
    with tempfile.TemporaryDirectory(prefix="tierce-bench-") as scratch:
        Path(scratch).chmod(0o711)
        for name in ROWS:
            if not any(fnmatch(name, pattern) for pattern in arguments.rows or ["*"]):
                continue
            print(f"\n{name}", flush=True)
            start = time.monotonic()
            lines, row_problems = run_row(name, settings, Path(scratch))
            report.print_lines(lines)
            for problem in row_problems:
                print(f"  {'skipped' if isinstance(problem, Absent) else 'FAILED'}: {problem}")
            print(f"  ({time.monotonic() - start:.0f} s)", flush=True)
            results += lines
            problems += row_problems

    failures = sum(isinstance(problem, Failure) for problem in problems)
    if failures:
        print(f"\nFailures: {failures}." + " The page is left as it was." * arguments.write)
    elif arguments.write:
        report.write_page(results, shlex.join(["./run", "bench", *sys.argv[1:]]),
                          sorted({str(problem) for problem in problems}))
    return 1 if failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
