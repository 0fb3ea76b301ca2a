"""Run a mixed workload on private servers under faults, and check its history."""

import argparse
import collections
import shutil
import sys
import tempfile
import time
from pathlib import Path

from rich.console import Console
from rich.table import Table

from tests.chaos.plan import commits_for_next, plan
from tests.chaos.rounds import run_round
from tests.chaos.scenarios import SCENARIOS
from tests.support import discovery

VIOLATIONS_SHOWN = 10


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options(arguments):
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    add = parser.add_argument
    add("--commits", type=positive, default=20_000, help="at least this many (%(default)s)")
    add("--faults", type=positive, default=20, help="at least this many (%(default)s)")
    add("--seed", type=int, default=1, help="picks calls, faults and servers (%(default)s)")
    add("--time-limit", type=positive, default=720, help="in seconds (%(default)s)")
    add("--only", action="append", choices=SCENARIOS, help="a scenario to run; may be repeated")
    add("--without-receipts", action="store_true", help="break the scripts, to see the check fail")
    options = parser.parse_args(arguments)
    if not discovery.binaries():
        parser.error("found no redis-server or valkey-server, version 7.0 or later, on PATH")
    return options


def main(arguments=None):
    options, started = parse_options(arguments), time.monotonic()
    deadline = started + options.time_limit
    chosen = [kind for name, kind in SCENARIOS.items() if name in (options.only or SCENARIOS)]
    rounds = plan(chosen, options.commits, options.faults)
    faults, figures, violations = (collections.Counter() for _ in range(3))
    for number, each in enumerate(rounds):
        if time.monotonic() >= deadline:
            break
        commits = commits_for_next(rounds[number:], options.commits - figures["commits"])
        result = play(each, number, commits, deadline, options)
        faults += result.faults
        figures += result.figures
        violations.update(violation.rule for violation in result.violations)
    show(faults, figures, violations, time.monotonic() - started)
    if violations:
        print(f"FAILED: {violations.total()} violations")
        return 1
    if figures["commits"] < options.commits or faults.total() < options.faults:
        print(f"INCOMPLETE: no violation, but the goal was not reached in {options.time_limit} s")
        return 1
    print("PASSED")
    return 0


def play(each, number, commits, deadline, options):
    binaries, started = discovery.binaries(), time.monotonic()
    binary = binaries[(options.seed + number) % len(binaries)]
    folder = Path(tempfile.mkdtemp(prefix="cogstate-chaos-"))
    print(f"{each.scenario.name:<10} {binary.name:<10}", end="", flush=True)
    result = run_round(
        each.scenario,
        binary.path,
        folder,
        seed=f"{options.seed}.{number}",
        commits=commits,
        faults=each.faults,
        receipts=not options.without_receipts,
        deadline=deadline,
    )
    print(
        f"{result.figures['commits']:>8,} commits {result.faults.total():>4} faults "
        f"{len(result.violations):>4} violations {time.monotonic() - started:>6.1f} s",
        flush=True,
    )
    for violation in result.violations[:VIOLATIONS_SHOWN]:
        print(f"  {violation}")
    if result.violations:
        print(f"  The journals and histories are in {folder}")
    else:
        shutil.rmtree(folder)
    return result


def show(faults, figures, violations, seconds):
    table = Table("Figure")
    table.add_column("Count", justify="right")
    sections = (
        {"commits": figures["commits"]} | dict(sorted(figures.items())),
        {"faults": faults.total()} | {f"  {name}": n for name, n in sorted(faults.items())},
        {"violations": violations.total(), "  lost": 0, "  doubled": 0}
        | {f"  {rule}": n for rule, n in violations.items()},
        {"seconds": round(seconds)},
    )
    for section in sections:
        for name, count in section.items():
            table.add_row(name, f"{count:,}")
        table.add_section()
    Console().print(table)


if __name__ == "__main__":
    sys.exit(main())
