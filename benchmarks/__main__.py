"""Measure the product beside its floor and its peers, on a PostgreSQL and a Redis of its own.

The table goes to standard output and the progress to standard error. The exit code is 1 if a contender did not do its
work; a missed target is a result, not an error.
"""

import json
import math
import signal
import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from importlib.util import find_spec
from pathlib import Path

from benchmarks import report
from benchmarks.rows import NEED_PEERS, ROWS
from benchmarks.stage import NotDone, staged
from orchestrator import OrchestratorError
from tests.support.servers import MissingProgram


def _options() -> Namespace:
    listing = "\n".join(f"  {name:<12}{row.__doc__.splitlines()[0]}" for name, row in ROWS.items())
    parser = ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=f"rows:\n{listing}",
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--only", nargs="+", action="extend", choices=ROWS, metavar="NAME", help="run these rows")
    parser.add_argument("--scale", type=float, default=1.0, metavar="F", help="multiply the sizes by this")
    parser.add_argument("--rounds", type=int, metavar="N", help="instead of each row's own number")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every sample here")
    options = parser.parse_args()
    options.only = [name for name in ROWS if name in (options.only or ROWS)]
    if not 0 < options.scale < math.inf:
        parser.error("--scale must be a number above 0.")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1.")
    if options.json and (options.json.is_dir() or not options.json.parent.is_dir()):
        parser.error(f"--json must name a file in a folder that exists, not {options.json}.")
    if NEED_PEERS.intersection(options.only) and not (find_spec("SpiffWorkflow") and find_spec("dbos")):
        parser.error("These rows need SpiffWorkflow and DBOS: pip install -e '.[bench]'")
    return options


def main() -> int:
    options = _options()
    # Stopped workers would outlive a harness that was ended without unwinding.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    outcomes, failures = {}, {}
    with staged(options.scale, options.rounds) as stage:
        setting = report.conditions(stage)
        for name in options.only:
            stage.say(name)
            try:
                outcomes[name] = ROWS[name](stage)
            except (NotDone, OrchestratorError) as error:
                failures[name] = str(error)
                stage.say(f"{name} failed: {error}")
            if options.json:
                options.json.write_text(json.dumps(report.document(setting, outcomes, failures), indent=1))
    print(report.markdown(setting, outcomes, failures))
    return 1 if failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except MissingProgram as missing:
        sys.exit(str(missing))
    except KeyboardInterrupt:
        sys.exit(130)
