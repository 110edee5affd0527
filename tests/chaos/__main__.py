"""Kill workers, beats, Redis and PostgreSQL under a steady load, and check that nothing was lost, doubled or stuck."""

import argparse
import shutil
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median

from tests.chaos import checker, recovery
from tests.chaos.run import Plan, run
from tests.chaos.site import open_site
from tests.support.servers import MissingProgram

WORKERS, BEATS = 4, 2


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=Plan.seed, help="fixes the load and the faults (%(default)s)")
    parser.add_argument("--seconds", type=int, default=Plan.seconds, help="of load and faults (%(default)s)")
    options = parser.parse_args()
    if options.seconds < 1:
        parser.error("--seconds must be at least 1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    folder = Path(tempfile.mkdtemp(prefix="orchestrator-chaos-"))
    print(f"Seed {options.seed}: {options.seconds} s, {WORKERS} workers, {BEATS} beats, default settings.", flush=True)

    try:
        with open_site(folder, "tests.chaos.app", WORKERS, BEATS, {}) as site:
            outcome = run(site, Plan(options.seed, options.seconds))
            print_figures(outcome)
            measures = [] if outcome.violations else recovery.measure(site)  # It needs an idle site.
            site.shut_down()
    except MissingProgram as missing:
        sys.exit(str(missing))
    for each in measures:
        print(f"Recovery   {each.what} after {each.seconds:.1f} s (at most {each.bound} s)")

    violations = outcome.violations | {
        "recovery_was_in_time": [each.what for each in measures if each.seconds > each.bound],
        "processes_outlived_the_faults_and_stopped_cleanly": site.died,
    }
    print(f"Violations {sum(map(len, violations.values()))}")
    if not any(violations.values()):
        shutil.rmtree(folder)
        return 0
    for check, sentences in violations.items():
        for sentence in sentences[:10]:
            print(f"  not {check.replace('_', ' ')}: {sentence}")
    print(f"The logs are in {folder}.")
    return 1


def print_figures(outcome):
    ledger, found = outcome.ledger, outcome.findings
    print(f"Faults     {_counted(outcome.faults.elements())}")
    print(f"Messages   {_counted(each.state for each in found.messages)}")
    print(f"Instances  {_counted(each.state for each in found.instances.values())}")
    print(f"Signals    {len(ledger.signals):,}")
    in_batches = sum(each.succeeded for each in found.batches.values())
    print(f"Migrated   {len(ledger.migrations):,} singly, and {in_batches:,} in {len(found.batches):,} batches")
    print(f"Suspended  {len(ledger.suspensions):,}")
    print(f"Duplicates {ledger.duplicates:,}")
    print(f"Jobs       {len({each.instance_id for each in found.attempts}):,}, in {len(found.attempts):,} attempts")
    late = [
        at - checker.due_time(ledger, found, race.id)
        for race in found.completed("race")
        for at in found.times(race.id, "timeout", "completed")
    ]
    if late:
        print(f"Timeouts   {len(late):,}, late by {median(late):.2f} s at the median and {max(late):.1f} s at most")
    sys.stdout.flush()


def _counted(items):
    counts = Counter(items)
    return f"{counts.total():,}: " + ", ".join(f"{n:,} {each.replace('_', ' ')}" for each, n in counts.most_common())


if __name__ == "__main__":
    sys.exit(main())
