"""The state machine: each step adds one random statement to a program, and runs it on NumPy and on lazyarr."""

import random
from unittest import mock

import hypothesis
from hypothesis import strategies as st
from hypothesis.internal.conjecture.providers import HypothesisProvider
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from lazyarr.engine.settings import DEFAULT_EAGER_SIZE
from tests.differential.expressions import Unfit
from tests.differential.lockstep import Disagreement, Lockstep
from tests.differential.shrinking import shrink
from tests.differential.statements import AROUND_THRESHOLDS, SHAPES, Statements

STEPS = 10
SEEDS = st.integers(0, 2**64 - 1)


def _step(**weights):
    """A rule that writes one of these kinds of statement. Hypothesis leaves some rules out of each program."""

    def step(self, seed):
        self.add(weights, seed)

    step.__name__ = "_or_".join(weights)
    return rule(seed=SEEDS)(step)


class Machine(RuleBasedStateMachine):
    def __init__(self, device, agreed, as_users_run):
        super().__init__()
        self.as_users_run = as_users_run
        self.device, self.agreed, self.both, self.failed = device, agreed, None, False

    @initialize(seed=SEEDS)
    def start(self, seed):
        self.rng = random.Random(seed)
        self.both = Lockstep()
        self.statements = Statements(
            self.both, self.rng, self.device, AROUND_THRESHOLDS if self.as_users_run else SHAPES
        )
        eager_size = self.rng.choice([0, 0, 0, DEFAULT_EAGER_SIZE, self.statements.size * 3 // 4])
        self.both.settings = {
            "device": self.device,
            "eager_size": eager_size,
            "threads": self.rng.choice([1, 2, 7]),
            "checked": self.rng.random() < 0.5,  # The others run the code that users get.
            "small_caches": self.rng.random() < 0.4,
            "fusion": self.rng.random() < 0.95,
        }
        if self.as_users_run:  # Some programs scale the limits down, and most have what they show computed unfused.
            scaled = max(self.statements.size // self.rng.choice([3, 40, 1000]), 1)
            eager_size = self.rng.choice([DEFAULT_EAGER_SIZE] * 3 + [scaled])
            self.both.settings = {"device": self.device, "eager_size": eager_size, "asking": self.rng.random() < 0.3}
        self.add({"load": 1}, seed)

    map_step = _step(compute=6, mix_rows=3, look_up=1, load=1, copy=1, view=1)
    chain_step = _step(compute=4, mix_rows=2, reduce=2, reduce_twice=2, contract=1, evaluate=1)
    write_step = _step(assign=3, shift=3, update=3, assign_element=1, iterate=1)
    alias_step = _step(view=3, shift=2, copy=2, delete=2, lend=1)
    index_step = _step(assign_masked=3, assign_fancy=3, accumulate_at=2, select=3, count=1)
    look_step = _step(evaluate=4, show=4, read_element=2, export=2, fail=1, round_freely=1)

    def add(self, weights, seed):
        self.rng.seed(seed ^ self.rng.getrandbits(64))  # Hypothesis likes to repeat a number.
        for kind in self.rng.choices(list(weights), list(weights.values()), k=10):
            self.statements.write.focus = None
            try:
                line = getattr(self.statements, kind)()
            except (Unfit, TypeError, OverflowError):
                continue
            self.run(line)
            return

    def run(self, line):
        self.failed = True
        try:
            self.both.run(line)
        except Disagreement as error:
            raise Failure(str(error), self.both) from error
        self.failed = False

    def teardown(self):
        if self.both and not self.failed:
            for line in self.statements.last_lines():
                self.run(line)
            self.agreed.add(hash(tuple(self.both.lines)))


class Failure(BaseException):
    """No `Exception`, so that Hypothesis neither shrinks nor repeats it: the text of a program shrinks much better."""

    def __init__(self, message, both):
        super().__init__(message)
        self.lines, self.settings = both.lines, both.settings

    def report(self):
        def call(lines):
            return 'replay("""\n{}\n""", **{})'.format("\n".join(lines), self.settings)

        return f"{self}\n\n{call(self.lines)}\n\nShortened:\n\n{call(shrink(self.lines, self.settings))}"


def run_one(device, seed, agreed, as_users_run):
    """One program that follows from its seed alone. Hypothesis would spend most of a long run on variants of a few."""
    rng, machine = random.Random(seed), Machine(device, agreed, as_users_run)
    steps = [getattr(machine, name) for name in vars(Machine) if name.endswith("_step")]
    steps = rng.sample(steps, rng.randint(2, len(steps)))
    machine.start(seed=rng.getrandbits(64))
    for _ in range(rng.randint(6, STEPS)):
        rng.choice(steps)(seed=rng.getrandbits(64))
    machine.teardown()


def explore(device, programs, seed, agreed, as_users_run=False):
    """Run so many programs, adding a hash of each to the set `agreed`. The first disagreement raises `Failure`."""
    settings = hypothesis.settings(
        max_examples=programs,
        stateful_step_count=STEPS,
        deadline=None,
        database=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    # Hypothesis also draws numbers that it finds in imported source, so any edit would change what a seed means.
    with mock.patch.object(HypothesisProvider, "_maybe_draw_constant", lambda *_, **__: None, create=True):
        run_state_machine_as_test(
            hypothesis.seed(seed)(lambda: Machine(device, agreed, as_users_run)), settings=settings
        )
