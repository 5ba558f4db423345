"""Run random programs on NumPy and on lazyarr for as long as you like: python -m tests.differential --minutes 60"""

import argparse
import itertools
import random
import sys
import time

from tests.devices import machines
from tests.differential.machine import Failure, explore

# Hypothesis starts each batch with simple programs, and the time is looked at between batches.
# On the CPU, every other batch has the default settings.
BATCH = 40


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--device", default="cpu", help=f"a device, or one of {', '.join(machines.SPECIAL)}")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32), help="of the first batch")
    options = parser.parse_args()
    deadline, agreed, failures = time.monotonic() + 60 * options.minutes, set(), 0
    for seed in itertools.count(options.seed):
        try:
            explore(
                machines.device(options.device),
                BATCH,
                seed,
                agreed,
                as_users_run=options.device == "cpu" and seed % 2 == 1,
            )
        except Failure as failure:
            failures += 1
            print(failure.report())
        print(f"seed {seed}: {len(agreed)} distinct programs have agreed, and {failures} have not", flush=True)
        if time.monotonic() > deadline:
            return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
