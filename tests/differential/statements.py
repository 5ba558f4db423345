"""Writes random statements. Each public method of `Statements` returns one line, or raises `Unfit`."""

import itertools
import math

import numpy as np

from tests.differential.expressions import (
    DTYPES,
    OPERATORS,
    Expressions,
    adds_exactly,
    casts_validly,
    has_negative_zero,
    is_complex,
    is_float,
    key_text,
    need,
)

# Each range of extents reaches paths that smaller arrays never take.
SHAPES = [
    [(0, 5), (0, 5)],  # empty and single elements
    [(2, 9), (2, 9), (1, 9)],
    [(30, 300)],  # overlapping last vectors
    [(17, 70), (17, 70)],  # rows fused
    [(17, 40), (5, 20), (5, 20)],
    [(4, 7), (3, 6), (2, 6), (2, 20)],
    [(300, 6000), (2, 4)],  # an unrolled axis
    [(16_384, 40_000)],  # several tiles: split reductions, chained scans, private scatters, memory handed over
    [(100, 700), (100, 200)],
    [(2, 5), (16_384, 20_000)],  # few long rows
    [(130, 300), (130, 300)],  # several tiles of rows, and of a transpose
    [(40, 70), (1000, 2200)],  # sweeps over columns
]
# For the default settings: sizes on both sides of each limit of the policy and of the memory pool.
AROUND_THRESHOLDS = [
    [(1, 5), (1, 5)],
    [(3, 9), (3, 9), (3, 9)],
    [(8190, 8194)],  # small or large
    [(88, 93), (88, 93)],
    [(30, 34), (250, 262)],  # a row or not, of a small or a large array
    [(30, 34), (8190, 8194)],  # large rows, and modest selections
    [(4090, 4100), (3, 6)],  # remembered snapshots, and products by loops or by BLAS
    [(32_760, 32_776)],  # pooled memory
    [(150, 200), (100, 200)],
]
MAX_VARIABLES = 6


class Statements:
    def __init__(self, both, rng, device, shapes=SHAPES):
        self.can_borrow = device == "cpu"  # Borrowed memory stays on the host, and devices do not mix.
        self.value, self.rng = both.value, rng
        self.shape = tuple(rng.randint(*extents) for extents in rng.choice(shapes))
        if len(self.shape) == 2 and max(self.shape) <= 300 and rng.random() < 0.5:
            self.shape = (self.shape[0],) * 2
        # Memory is reused between arrays of one item size, so most of a program keeps to one dtype.
        dtypes = [rng.choice([*DTYPES, *["float64", "int64", "int32", "float32"] * 4])] * 5 + [rng.choice(DTYPES)]
        self.write = Expressions(both, rng, dtypes)
        self.chance = self.write.chance
        self.hosts = []  # NumPy arrays on both sides: lent to lazyarr, or handed out by it
        self.numbers = itertools.count()

    def _named(self, text):
        """Often the name of an array that `text` reads, which dies here unless it has views."""
        variables = self.write.variables
        if variables and (len(variables) >= MAX_VARIABLES or self.chance(0.4)):
            name = self.write.variable()
            variables.remove(name)
        else:
            name = f"v{next(self.numbers)}"
        variables.append(name)
        return f"{name} = {text}"

    def _host(self):
        self.hosts.append(f"h{next(self.numbers)}")
        return self.hosts[-1]

    def _array(self):
        """A variable with axes, which the rest of the statement reads more than others."""
        name = self.write.focus = self.write.variable()
        need(self.value(name).ndim)
        return name, self.value(name)

    def _some(self):
        need(self.write.variables)
        return ", ".join({self.write.variable(): None for _ in range(self.rng.choice([1, 1, 2, 4]))})

    def _view(self, text, value):
        kind = self.rng.choice(["slice"] * 6 + ["edge", "edge", "transpose", "reshape", "part"])
        if kind == "transpose":
            return f"{text}.transpose({tuple(self.rng.sample(range(value.ndim), value.ndim))})"
        if kind == "reshape":
            return f"{text}.reshape({self.rng.choice([(value.size,), value.shape[::-1], (1, *value.shape)])})"
        if kind == "part" and is_complex(value):
            return f"{text}.{self.rng.choice(['real', 'imag'])}"
        if kind == "edge" and value.ndim > 1 and value.size:
            return text + key_text([":"] * self.write.axis(value.shape) + [self.rng.choice([0, -1, 0])])
        counts = [max(self.rng.choice([n, n, n - 1, n - 2, n // 2, n // 3]), min(n, 1)) for n in value.shape]
        return text + key_text(list(map(self.write.window, value.shape, counts)))

    def _target(self, views=(0, 1, 1, 1, 2)):
        text, value = self._array()
        need(value.flags.writeable)
        for _ in range(self.rng.choice(views)):
            value = self.value(text := self._view(text, value))
        return text, value

    def _unaliased(self, text, target, plain=False):
        """NumPy sees to an overlap in a `plain` assignment, unless that has one axis and two different strides.

        A single element that is broadcast has a stride of zero.
        """
        value = np.asarray(self.value(text))
        safe = plain and (target.ndim > 1 or (value.shape, value.strides) == (target.shape, target.strides))
        return f"{text}.copy()" if np.may_share_memory(value, target) and not safe else text

    def _source(self, target, shape, plain=False):
        text, value = self.write.broadcastable(shape, 2)
        need(casts_validly(value, target.dtype) and (is_complex(target) or not is_complex(value)))
        return self._unaliased(text, target, plain), value

    def _neighbouring_windows(self, extent):
        """Two slices of one length and one step, which mostly overlap."""
        step, apart = self.rng.choice([1, 1, 1, 2]), self.rng.choice([0, 1, 1, 2, extent // 4])
        length = max(self.rng.choice([extent, extent // 3, extent // 3]) - apart, 0)
        first = self.rng.randint(0, max(extent - length - apart, 0))
        return self.rng.sample([slice(start, start + length, step) for start in (first, first + apart)], 2)

    def _fancy_key(self, target):
        need(target.size)
        axis = self.write.axis(target.shape)
        if self.chance(0.4):
            count = (self.rng.choice([3, 70, target.size, 40_000 if target.size > 500 else 9]),)
            return key_text([self.write.indices(count, n, 1) for n in target.shape])
        count = (self.rng.choice([1, 3, target.shape[axis]]),)
        return key_text([":"] * axis + [self.write.indices(count, target.shape[axis], 1)])

    # New arrays

    def load(self):
        return self._named(self.write.stored(self.shape) if self.chance(0.85) else self.write.created(self.shape))

    def lend(self):
        """The lender's memory must show each write through the array, and a snapshot none through the lender."""
        host, arguments = self._host(), self.write.host_arguments(self.shape)
        if self.chance(0.3) or not self.can_borrow:
            return f"{host} = host({arguments}); {self._named(f'snapshot({host})')}; {host}[...] = 0"
        names = [self._named(f"borrow({host}{key})") for key in self.rng.sample(["", "[::-1]", "[1:]", ".T"], 2)]
        return "; ".join([f"{host} = host({arguments})", *names])

    def compute(self):
        shape = self._array()[1].shape if self.chance(0.7) else self.shape
        return self._named(self.write.of_shape(shape, self.rng.choice([1, 1, 2, 2, 3])))

    def mix_rows(self):
        """What would run row by row, but for a consumer that reads other rows than its own."""
        write, shape = self.write, self._array()[1].shape
        text, value = write.operand(shape, 0)
        made = self.rng.choice(
            [
                lambda: write.reduced(text, value, len(shape) - 1, keepdims=True),
                lambda: write.scanned(text, value),
                lambda: write.transcendental(shape, 0),
            ]
        )()
        moved = write.shuffled(made, shape)
        other = made if self.value(made).shape == shape else text
        return self._named(write.attempt({write.combined: 1}, *((x, self.value(x)) for x in (other, moved))))

    def look_up(self):
        """Gathers whose offsets are not checked, as they are known to be in range."""
        text, value = self.write.operand(self._array()[1].shape, 1)
        need(not is_complex(value) and value.size)
        table = f"np.arange(-9.0, 9, {self.rng.choice([0.25, 4])})"
        found = self.rng.choice([f"np.searchsorted({table}, {text})", f"np.interp({text}, {table}, {table} ** 2)"])
        need(adds_exactly(value.astype(float)))
        return self._named(found)

    def view(self):
        text = self._view(*self._array())
        self.write.focus = None
        return self._named(text)

    def copy(self):
        return self._named(f"{self._array()[0]}.copy('{self.rng.choice('CKKF')}')")

    def reduce(self):
        write, shape = self.write, self._array()[1].shape
        text = write.attempt({write.of_shape: 2, write.stencil: 1, write.joined: 1}, shape, self.rng.randrange(2))
        value = self.value(text)
        reduced = self.write.attempt(
            {self.write.reduced: 1}, text, value, self.write.axes(value.shape), self.chance(0.4)
        )
        return self._named(reduced)

    def reduce_twice(self):
        """Reductions of one array, over the same axes or others, which are computed together."""
        write, shape = self.write, self._array()[1].shape
        text = write.attempt({write.of_shape: 2, write.rolled: 1}, shape, 0)
        pair = [write.attempt({write.reduced: 1}, text, self.value(text), write.axes(shape), True) for _ in range(2)]
        return self._named(write.attempt({write.combined: 1}, *((x, self.value(x)) for x in pair)))

    def contract(self):
        """A table of all pairs, much larger than its inputs, which reductions along either axis then consume."""
        write, inner = self.write, self.rng.choice([3, 20])
        x, y = (write.operand((self.rng.randint(100, 140), inner), 0)[0] for _ in range(2))
        terms = write.attempt({write.combined: 1}, *((text, self.value(text)) for text in (f"{x}[:, None]", y)))
        table = write.attempt({write.reduced: 1}, terms, self.value(terms), 2)
        write.variables, names = [*write.variables, "t"], write.variables
        try:
            write.focus, write.both.expected.names["t"] = "t", self.value(table)
            body = write.of_shape(self.value("t").shape, 1) if self.chance(0.5) else "t"
            if self.chance(0.5):
                body = f"np.equal({body}, t.real.max({self.rng.randrange(2)}, keepdims=True))"
            body = write.attempt({write.reduced: 1}, body, self.value(body), self.rng.choice([0, 0, 1, None]))
        finally:
            write.variables, write.focus = names, None
        return self._named(f"(lambda t: {body})({table})")

    def select(self):
        text, value = self._array()
        mask = self.write.mask(value.shape if self.chance(0.8) else value.shape[:1], 1)
        chosen = f"{text}[{mask}]"
        kind = self.rng.choice(["compact", "map", "reduce", "nonzero"])
        if kind == "reduce":
            return self._named(self.write.attempt({self.write.reduced: 1}, chosen, self.value(chosen), None))
        return self._named({"compact": chosen, "map": f"({chosen} + 1)", "nonzero": f"np.flatnonzero({mask})"}[kind])

    def count(self):
        size = self._array()[1].size
        bins = self.write.indices((size,), self.rng.choice([3, 200, 5000]), 1)
        weights, value = self.write.operand((size,), 1)
        weighted = self.chance(0.5) and not is_complex(value) and adds_exactly(value.astype(float))
        if self.chance(0.3):
            return self._named(f"np.histogram({bins}, {self.rng.choice([7, [0, 1, 50, 99]])}, (0, 99))[0]")
        return self._named(f"np.bincount(abs({bins}), {weights if weighted else None})")

    # Writes

    def assign(self):
        text, target = self._target()
        return f"{text}[...] = {self._source(target, target.shape, plain=True)[0]}"

    def shift(self):
        """The source is the target's own array, somewhere else."""
        if self.chance(0.6):
            text, whole = self._target(views=(0, 0, 1))
            windows = zip(*map(self._neighbouring_windows, whole.shape))
            text, source = (text + key_text(key) for key in windows)
            target = self.value(text)
        else:
            text, target = self._target(views=(0, 1, 1, 1))
            source = self.write.attempt({self.write.seen_as: 1}, target.shape)
        need(self.value(source).dtype == target.dtype)
        return f"{text}[...] = {self._unaliased(source, target, plain=True)}{self.rng.choice(['', ' + True'])}"

    def update(self):
        text, target = self._target()
        source, value = self.write.broadcastable(target.shape, 2)
        name = self.write.binary_name(target, value)
        need(np.can_cast(self.value(f"np.{name}({text}, {source})").dtype, target.dtype, "same_kind"))
        if name in OPERATORS and name != "less" and self.chance(0.7):
            return f"{text}[...] {OPERATORS[name]}= {source}"
        where = f", where={self._unaliased(self.write.mask(target.shape, 1), target)}" if self.chance(0.4) else ""
        need(not where or self.value(f"np.{name}({text}, {source})").dtype == target.dtype)
        return f"np.{name}({text}, {source}, out={text}{where})"

    def assign_element(self):
        text, target = self._target(views=(0, 1))
        need(target.size)
        return f"{text}{key_text([self.rng.randrange(-n, n) for n in target.shape])} = {self.rng.randrange(9)}"

    def assign_masked(self):
        text, target = self._target(views=(0, 0, 1))
        mask = self._unaliased(self.write.mask(target.shape if self.chance(0.8) else target.shape[:1], 1), target)
        kind = self.rng.choice(["number", "add", "chosen", "spread"])
        if kind in ("number", "add"):
            return f"{text}[{mask}] {'+' * (kind == 'add')}= True"
        if kind == "spread":
            return f"{text}[{mask}] = {self._source(target, self.value(f'{text}[{mask}]').shape)[0]}"
        source, value = self.write.operand(target.shape, 1)
        need(casts_validly(value, target.dtype))
        return f"m = {mask}; {text}[m] = {source}[m]; del m"

    def assign_fancy(self):
        text, target = self._target(views=(0, 0, 1))
        key = self._fancy_key(target)
        source, value = self._source(target, self.value(text + key).shape)
        # Where indices repeat, NumPy promises the last value only in the order of its own walk.
        return f"{text}{key} = {source}" if np.ndim(value) < 1 else f"{text}{key} = np.ascontiguousarray({source})"

    def accumulate_at(self):
        text, target = self._target(views=(0, 0, 1))
        key, name = self._fancy_key(target), self.rng.choice(["add", "add", "maximum", "multiply"])
        shape = self.value(text + key).shape
        source, value = self.write.operand(shape, 1)
        need(casts_validly(value, target.dtype))
        source = f"{source}.astype('{target.dtype}')"
        both = np.concatenate([target.ravel(), self.value(source).ravel()])
        need(not has_negative_zero(both))
        need(name != "add" or adds_exactly(both))
        need(name != "multiply" or not is_float(both))
        return f"np.{name}.at({text}, numpy.s_{key}, {source})"

    def iterate(self):
        """A time loop, at times long enough to be cut, or to be left to NumPy if it is small."""
        name, target = self._target(views=(0, 0, 1))
        need(target.size)
        here, there = (name + key_text(key) for key in zip(*map(self._neighbouring_windows, target.shape)))
        steps = [
            f"{here} = {there} + {here}",
            f"{there} += {here}",
            f"{name}[...] = np.add({name}, np.roll({name}, 1, {self.write.axis(target.shape)}))",
            f"{name}[-1] = {name}[0]",
            f"{name}[k % {len(target)}] += True",
        ]
        count = self.rng.choice([2, 3, 5, 20, 150 if target.size < 5000 else 4])
        return f"for k in range({count}): {'; '.join(self.rng.sample(steps, self.rng.randint(1, 3)))}"

    def delete(self):
        need(len(self.write.variables) > 1)
        self.write.variables.remove(name := self.rng.choice(self.write.variables))
        return f"del {name}"

    # Looks

    def evaluate(self):
        return f"evaluate({self._some()})"

    def show(self):
        return f"show({self._some() if self.chance(0.8) else self._view(*self._array())})"

    def read_element(self):
        text, value = self._array()
        need(value.size)
        return f"see({text}{key_text([self.rng.randrange(-n, n) for n in value.shape])})"

    def export(self):
        name, value = self._array()
        lent = any(np.may_share_memory(value, self.value(host)) for host in self.hosts)  # It has no snapshot.
        return f"{self._host()} = " + (f"get({name})[0]" if lent or self.chance(0.5) else f"frozen({name})")

    def fail(self):
        text, value = self.write.operand(self._array()[1].shape, 1)
        need(value.size)
        extent = value.shape[0]
        bad = f"np.arange({extent}) + {self.rng.choice([1, -extent - 1, 1 << 40])}"
        if self.chance(0.3):
            target, written = self._target(views=(0,))
            need(written.shape == value.shape)
            return f"fails(lambda: {target}.__setitem__({bad}, 1))"
        return f"fails(lambda: {text}[{bad}], {self._some()})"

    def round_freely(self):
        name, value = self._array()
        need(value.size and not is_complex(value))
        text = f"({name}.astype('{self.rng.choice(['float32', 'float64'])}') / 7.3)"
        axis = self.write.axes(value.shape)
        make = self.rng.choice([f"np.exp({text})", f"{text}.cumsum({self.write.axis(value.shape)})"] + [
            f"{text}.{function}({axis}, keepdims=True)" for function in ("sum", "var")
        ])  # fmt: skip
        consumers = ["t * 3", "t.T * 3", "t.max(-1)", "t - t.max()", "t[..., ::2] * 3", "t[:1] * 3", "t.argmin(0)"]
        return f"one_value(lambda: {make}, {', '.join(f'lambda t: {x}' for x in self.rng.sample(consumers, 2))})"

    def last_lines(self):
        """Everything that is left is looked at: together or one by one, and the older ones after the newer."""
        names = self.write.variables[::-1]
        if self.chance(0.4):
            self.rng.shuffle(names)
        shown = [", ".join(names)] if self.chance(0.3) else names
        # `get` may leave an array pending, so it must still be there for a second look.
        return [f"show({x})" for x in shown] + [f"see({x})" for x in names[:2] + self.hosts]

    @property
    def size(self):
        return math.prod(self.shape)
