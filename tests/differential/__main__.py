"""Run random programs on NumPy and on lazyarr for as long as you like: python -m tests.differential --minutes 60"""

import argparse
import faulthandler
import itertools
import random
import sys
import time

from tests.devices import machines
from tests.differential.machine import Failure, run_one

# A line is printed after so many programs, so that a crash can be found again.
BATCH = 100
# On the CPU, so many of ten programs run as users run them. Three in four of those keep the default `eager_size`.
AS_USERS_RUN = 7


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--device", default="cpu", help=f"a device, or one of {', '.join(machines.SPECIAL)}")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32), help="of the first program")
    options = parser.parse_args()
    faulthandler.enable()
    device, deadline = machines.device(options.device), time.monotonic() + 60 * options.minutes
    agreed, failures = set(), 0
    for seed in itertools.count(options.seed):
        is_over = time.monotonic() > deadline
        if is_over or (seed - options.seed) % BATCH == 0:
            print(
                f"before seed {seed}: {len(agreed)} distinct programs have agreed, and {failures} have not", flush=True
            )
        if is_over:
            return bool(failures)
        try:
            run_one(device, seed, agreed, as_users_run=options.device == "cpu" and seed % 10 < AS_USERS_RUN)
        except Failure as failure:
            failures += 1
            print(f"seed {seed}: {failure.report()}")
        except OverflowError as error:  # One of ours would have become a failure.
            print(f"seed {seed}: NumPy itself refuses the program: {error}")


if __name__ == "__main__":
    sys.exit(main())
