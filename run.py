#!/usr/bin/env python3
"""Set up an environment in .venv and run something in it. Needs only Python 3.11 or later.

python run.py example        price options with NumPy and with lazyarr, and print the speed-up
python run.py test [ARGS]    run the tests; ARGS go to pytest
python run.py lint           check style, types and the layering of the packages
python run.py bench [ARGS]   time the workloads; ARGS go to `python -m benchmarks`
python run.py asv [ARGS]     run airspeed velocity, as in `asv run` or `asv publish`
"""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
SCRIPTS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")

# What each task installs, and its commands. The user's arguments go to the last one.
TASKS = {
    "example": (".", ["python examples/black_scholes.py"]),
    "test": (".[test]", ["python -m pytest -n 2"]),
    "lint": (".[test,lint]", ["ruff check", "ruff format --check", "lint-imports", "mypy"]),
    "bench": (".[bench]", ["python -m benchmarks"]),
    "asv": (".[bench]", ["asv"]),
}


def run(program, *arguments):
    if status := subprocess.call([SCRIPTS / program, *arguments], cwd=ROOT):
        sys.exit(status)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    requirement, (*commands, last) = TASKS[options.task]

    print(f"Setting up {ENVIRONMENT}", flush=True)
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    run("python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", requirement)
    for command in commands:
        run(*command.split())
    run(*last.split(), *options.arguments)


if __name__ == "__main__":
    main()
