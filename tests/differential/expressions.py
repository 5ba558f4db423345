"""Writes random expressions of a wanted shape over the variables of a running program.

Everything that it writes must have the same bits on both sides, so it looks at NumPy's values as it
goes: sums are taken of numbers that add up exactly, and what may differ by a few ULP is rounded to
a grid after a check that no value is near a step of that grid.
"""

import math

import numpy as np

# No operand gets larger than this, unless the program's own shape is.
MAX_SIZE = 150_000
DTYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64 complex64 complex128".split()
OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "true_divide": "/", "less": "<", "bitwise_xor": "^"}
BINARY = "add add add subtract subtract multiply multiply maximum minimum true_divide less equal".split()
INTEGER_BINARY = "bitwise_xor bitwise_and floor_divide remainder".split()
UNARY = "negative absolute square sqrt floor logical_not conjugate sign".split()


class Unfit(Exception):
    """This choice does not apply here, or NumPy's bits for it are not promised. Another is tried."""


def need(condition):
    if not condition:
        raise Unfit


def is_float(value):
    return np.result_type(value).kind in "fc"


def is_complex(value):
    return np.result_type(value).kind == "c"


def has_negative_zero(value):
    return is_float(value) and any((np.signbit(x) & (x == 0)).any() for x in (np.real(value), np.imag(value)))


def adds_exactly(value, axis=None):
    if not is_float(value):
        return True
    with np.errstate(all="ignore"):
        wide = np.asarray(value, np.complex128 if is_complex(value) else np.float64) * 4
        return (wide == wide.round()).all() and (abs(wide).sum(axis) < 2.0 ** np.finfo(value.dtype).nmant).all()


def casts_validly(value, dtype):
    if not is_float(value) or np.dtype(dtype).kind not in "iu":
        return True
    real = np.asarray(np.real(value), np.float64)
    return ((real >= np.iinfo(dtype).min) & (real < np.iinfo(dtype).max)).all()


def key_text(items):
    def text(item):
        if type(item) is not slice:
            return str(item)
        parts = ["" if x is None else str(x) for x in (item.start, item.stop, item.step)]
        return ":".join(parts[: 2 + (item.step not in (None, 1))])

    return f"[{', '.join(map(text, items))}]" if items else "[...]"


class Expressions:
    def __init__(self, both, rng, dtypes):
        self.both, self.value, self.rng, self.dtypes = both, both.value, rng, dtypes
        self.variables = []
        self.focus = None  # A variable to read often, such as the one that is being written.

    def chance(self, probability):
        return self.rng.random() < probability

    def attempt(self, choices, *args):
        """The text from one of the weighted `choices` that NumPy accepts."""
        for _ in range(8):
            (choice,) = self.rng.choices(list(choices), list(choices.values()))
            try:
                text = choice(*args)
                self.value(text)
            except (Unfit, TypeError, OverflowError):
                continue
            return text
        raise Unfit

    def variable(self):
        need(self.variables)
        if self.focus and self.chance(0.6):
            return self.focus
        return self.rng.choice(self.variables[-3:] if self.chance(0.5) else self.variables)

    def of_shape(self, shape, depth):
        if depth <= 0 or not shape:
            return self.attempt({self.seen_as: 30, self.stored: 1, self.created: 1}, shape)
        choices = {
            self.binary: 12, self.unary: 2, self.where: 2, self.cast: 2, self.transcendental: 3, self.row_program: 5,
            self.reduction: 3, self.scan: 2, self.transposed: 1, self.sliced: 1, self.stencil: 3, self.reshaped: 1,
            self.joined: 2, self.rolled: 2, self.padded: 1, self.gathered: 2, self.product: 1, self.shared: 3,
        }  # fmt: skip
        return self.attempt(choices, shape, depth - 1)

    def operand(self, shape, depth):
        """The text and the value of an expression no deeper than `depth`."""
        need(math.prod(shape) <= 2 * MAX_SIZE)
        text = self.of_shape(tuple(shape), self.rng.randint(0, max(depth, 0)))
        return text, self.value(text)

    def broadcastable(self, shape, depth):
        if self.chance(0.15):
            number = self.rng.choice([0, 1, 2, 3, 7, 0.5, 2.0, True])
            return repr(number), number
        if self.chance(0.25):
            shape = [n if self.chance(0.5) else 1 for n in shape[self.rng.randint(0, len(shape)) :]]
        return self.operand(shape, depth)

    def mask(self, shape, depth):
        text, value = self.operand(shape, depth)
        return text if value.dtype == bool else f"({text}.real {self.rng.choice(['>', '<', '!='])} 1)"

    def indices(self, shape, extent, depth):
        need(extent)
        text, value = self.operand(shape, depth)
        if not casts_validly(value, np.int32) or self.chance(0.4):
            text = f"data({self.rng.randrange(99)}, {tuple(shape)}, 'int32', 'C', True)"
        wrapped = f"({text}.real.astype('{self.rng.choice(['int32', 'int64'])}') % {extent})"
        return f"({wrapped} - {self.rng.randint(0, extent)})" if self.chance(0.3) else wrapped

    def axis(self, shape):
        need(shape)
        return len(shape) - 1 if self.chance(0.3) else self.rng.randrange(len(shape))

    # Leaves

    def host_arguments(self, shape):
        order = self.rng.choice("CCCF")
        return f"{self.rng.randrange(99)}, {shape}, '{self.rng.choice(self.dtypes)}', '{order}', {self.chance(0.15)}"

    def stored(self, shape):
        return f"data({self.host_arguments(shape)})"

    def created(self, shape):
        dtype = self.rng.choice(self.dtypes)
        if self.chance(0.5):
            return f"np.full({shape}, {self.rng.randrange(3)}, '{dtype}', '{self.rng.choice('CCF')}')"
        return f"(np.arange({math.prod(shape)}) % 11).reshape({shape}).astype('{dtype}')"

    def window(self, extent, count):
        """A slice that takes `count` of `extent` elements."""
        if count == 0:
            return slice(0, 0)
        step = min(self.rng.choice([1, 1, 1, 1, 2, 3, 9]), (extent - 1) // max(count - 1, 1)) or 1
        slack = extent - (count - 1) * step - 1
        first = self.rng.choice([0, slack, min(1, slack), self.rng.randint(0, slack)])
        last = first + (count - 1) * step
        if self.chance(0.12):
            return slice(last, first - 1 if first else None, -step)
        return slice(first or None, last + 1 if last + 1 < extent else None, step)

    def seen_as(self, shape):
        """A view of a variable, or of a copy where it has to be reshaped."""
        name = self.variable()
        own, size = np.shape(self.value(name)), math.prod(shape)
        if own == shape and (not shape or self.chance(0.65)):
            return name
        need(own and 0 not in own)
        if len(shape) <= len(own):
            axes = sorted(self.rng.sample(range(len(own)), len(shape)))
            if self.chance(0.2):
                self.rng.shuffle(axes)
            if all(n <= own[axis] for axis, n in zip(axes, shape)):
                counts = dict(zip(axes, shape))
                key = [self.window(n, counts[a]) if a in counts else self.rng.randrange(n) for a, n in enumerate(own)]
                order = tuple(sorted(axes).index(axis) for axis in axes)
                return name + key_text(key) + f".transpose{order}" * (axes != sorted(axes))
        if len(own) < len(shape) and own == shape[-len(own) :]:
            return f"np.broadcast_to({name}, {shape})"
        need(size <= math.prod(own) and self.chance(0.3))
        return f"{name}.reshape(-1){key_text([self.window(math.prod(own), size)])}.reshape({shape})"

    # Maps

    def binary_name(self, a, b):
        name = self.rng.choice(BINARY + INTEGER_BINARY * (not is_float(a) and not is_float(b)))
        need(name in ("add", "subtract", "equal") or not (is_complex(a) or is_complex(b)))
        need(name not in ("maximum", "minimum") or not (has_negative_zero(a) or has_negative_zero(b)))
        return name

    def combined(self, *operands):
        (x, a), (y, b) = self.rng.sample(operands, 2)
        name = self.binary_name(a, b)
        # An operator of NumPy's writes over a large temporary, and its result then has the order of that.
        if name in OPERATORS and (max(np.size(a), np.size(b)) < 1 << 14 or max(np.ndim(a), np.ndim(b)) < 2):
            return f"({x} {OPERATORS[name]} {y})"
        return f"np.{name}({x}, {y})"

    def binary(self, shape, depth):
        return self.combined(self.operand(shape, depth), self.broadcastable(shape, depth))

    def unary(self, shape, depth):
        (text, value), name = self.operand(shape, depth), self.rng.choice(UNARY)
        if is_complex(value):
            return self.rng.choice([f"{text}.real", f"{text}.imag", f"np.conjugate({text})"])
        return f"np.{name}({text})"

    def where(self, shape, depth):
        (x, _), (y, _) = self.broadcastable(shape, depth), self.broadcastable(shape, depth)
        return f"np.where({self.mask(shape, depth)}, {x}, {y})"

    def cast(self, shape, depth):
        (text, value), dtype = self.operand(shape, depth), self.rng.choice(self.dtypes)
        need(casts_validly(value, dtype))
        return f"{text}.astype('{dtype}', '{self.rng.choice('KKCF')}')"

    def on_grid(self, text, error):
        """`text`, which may be off by `error`, made exact."""
        scaled = self.value(f"{text} * 7.31 + 0.37")
        need(scaled.dtype == np.float64 and np.isfinite(scaled).all())
        need((abs(scaled - scaled.round()) > 7.31 * error).all())
        return f"np.floor({text} * 7.31 + 0.37)"

    def transcendental(self, shape, depth):
        """Dear enough to be stored rather than recomputed."""
        text, value = self.operand(shape, depth)
        need(not is_complex(value))
        return self.on_grid(f"np.{self.rng.choice(['sin', 'tanh', 'arctan'])}({text}.astype(float))", 1e-14)

    def shared(self, shape, depth):
        """One temporary with two consumers, which nobody else holds."""
        text = self.transcendental(shape, depth) if self.chance(0.4) else self.operand(shape, depth)[0]
        value = self.value(text)
        names, saved = self.both.expected.names, (self.variables, self.focus)
        name = f"t{depth}"
        need(name not in names)
        names[name], self.variables, self.focus = value, [*self.variables, name], name
        try:
            other = self.shuffled(name, shape) if self.chance(0.4) else self.operand(shape, depth + 1)[0]
            return f"(lambda {name}: {self.combined((name, value), (other, self.value(other)))})({text})"
        finally:
            del names[name]
            self.variables, self.focus = saved

    # Reductions and scans

    def reduced(self, text, value, axis, keepdims=False):
        options = f"axis={axis}" + ", keepdims=True" * keepdims
        name = self.rng.choice("sum sum sum sum max min mean argmax argmin any all prod var count_nonzero".split())
        need(value.size or name in ("sum", "any", "all"))
        if name == "var":
            need(not is_complex(value))
            largest = float(abs(value.astype(float)).max())
            return self.on_grid(f"{text}.astype(float).var({options})", 1e-11 * largest * largest)
        need(
            name not in ("sum", "mean")
            or adds_exactly(value.astype(float) if name == "mean" and not is_float(value) else value, axis)
        )
        need(name != "mean" or value.dtype.char not in "eFD")
        need(name != "prod" or not is_float(value))
        if name == "count_nonzero":  # Before NumPy 2.3 a full count is Python's integer, which is no array.
            need(type(self.value(f"np.{name}({text}, {options})")) is not int)
        return (
            f"np.{name}({text}, {options})"
            if name not in ("sum", "mean", "max", "min") or not has_negative_zero(value)
            else f"(np.{name}({text}, {options}) + 0)"
        )

    def axes(self, shape):
        if self.chance(0.7):
            return self.axis(shape)
        return None if self.chance(0.5) else tuple(a for a in range(len(shape)) if self.chance(0.6))

    def shuffled(self, text, shape):
        """The elements of `text` in other places, where they still broadcast to `shape`."""
        own = self.value(text).shape
        axis = self.rng.choice([0, self.axis(own)])
        backward = f"np.arange({own[axis]})[::-1]"
        moves = [f"np.flip({text}, {axis})", f"np.take({text}, {backward}, {axis})", f"{text}.T", f"{text}[-1:]"]
        text = self.rng.choice(moves)
        need(all(n in (1, m) for n, m in zip(self.value(text).shape, shape)))
        return text

    def row_program(self, shape, depth):
        """Reduce or scan, then combine with the elements again, which need not be those of the same row."""
        text, value = self.operand(shape, depth)
        inner = self.scanned(text, value) if self.chance(0.2) else self.reduced(text, value, self.axes(shape), True)
        if self.chance(0.4):
            inner = self.shuffled(inner, shape)
        other = (text, value) if self.chance(0.6) else self.operand(shape, depth)
        return self.combined(other, (inner, self.value(inner)))

    def reduction(self, shape, depth):
        need(len(shape) < 4)
        axis = self.rng.randint(0, len(shape))
        extent = min(self.rng.choice([1, 2, 3, 4, 16, 17, 63, 64, 300]), MAX_SIZE // max(math.prod(shape), 1) + 1)
        spread = f"np.expand_dims({self.operand(shape, depth)[0]}, {axis})"
        weights = self.stored((extent, *[1] * (len(shape) - axis)))
        text = self.combined((spread, self.value(spread)), (weights, self.value(weights)))
        return self.reduced(text, self.value(text), axis)

    def scanned(self, text, value):
        axis = self.axis(value.shape)
        name = self.rng.choice("add add add maximum minimum multiply bitwise_xor logical_or".split())
        need(name != "add" or adds_exactly(value, axis))
        need(name not in ("maximum", "minimum") or not has_negative_zero(value))
        need(name != "multiply" or value.dtype.char not in "eFD")
        return f"np.{name}.accumulate({text}, {axis})"

    def scan(self, shape, depth):
        return self.scanned(*self.operand(shape, depth))

    def product(self, shape, depth):
        inner = self.rng.choice([2, 3, 5, 20])
        (x, a), (y, b) = self.operand((*shape[:-1], inner), depth), self.operand((inner, shape[-1]), depth)
        need(all(is_float(v) == is_float(a) and adds_exactly(v) and abs(v).max(initial=0) < 99 for v in (a, b)))
        need(np.result_type(a, b) != np.float16)
        return f"np.add({x} @ {y}, 0, order='C')"

    # Index maps

    def transposed(self, shape, depth):
        order = self.rng.sample(range(len(shape)), len(shape))
        inner = [shape[order.index(axis)] for axis in range(len(shape))]
        return f"{self.operand(inner, depth)[0]}.transpose({tuple(order)})"

    def sliced(self, shape, depth):
        larger = [n + self.rng.choice([0, 0, 1, 2, n]) for n in shape]
        return self.operand(larger, depth)[0] + key_text(list(map(self.window, larger, shape)))

    def stencil(self, shape, depth):
        text = self.attempt({self.rolled: 2, self.padded: 1, self.sliced: 1, self.difference: 1}, shape, depth)
        return self.combined((text, self.value(text)), self.operand(shape, depth))

    def difference(self, shape, depth):
        axis = self.axis(shape)
        return f"np.diff({self.operand(resized(shape, axis, shape[axis] + 1), depth)[0]}, axis={axis})"

    def reshaped(self, shape, depth):
        other = self.rng.choice([(math.prod(shape),), shape[::-1], (shape[0], math.prod(shape[1:]))])
        return f"{self.operand(other, depth)[0]}.reshape({shape}, order='{self.rng.choice('CCF')}')"

    def joined(self, shape, depth):
        axis = self.axis(shape)
        cuts = sorted(self.rng.choice([1, shape[axis] - 1, self.rng.randint(0, shape[axis])]) for _ in range(2))
        need(cuts[0] >= 0 and cuts[1] <= shape[axis])
        extents = [n for n in np.diff([0, *cuts, shape[axis]]).tolist() if n or self.chance(0.2)]
        need(extents)
        pieces = [self.operand(resized(shape, axis, n), depth)[0] for n in extents]
        return f"np.concatenate([{', '.join(pieces)}], {axis})"

    def rolled(self, shape, depth):
        axis = None if self.chance(0.1) else self.axis(shape)
        return f"np.roll({self.operand(shape, depth)[0]}, {self.rng.choice([1, -1, 1, -1, 2, 37])}, {axis})"

    def padded(self, shape, depth):
        widths = [(self.rng.randint(0, 2), self.rng.randint(0, 1)) if n > 5 else (0, 0) for n in shape]
        need(0 not in shape)
        text, _ = self.operand([n - sum(width) for n, width in zip(shape, widths)], depth)
        return f"np.pad({text}, {widths}, '{self.rng.choice(['constant', 'edge', 'wrap', 'reflect', 'symmetric'])}')"

    def gathered(self, shape, depth):
        text, axis = self.operand(shape, depth)[0], self.axis(shape)
        if self.chance(0.3):
            return f"{text}[{', '.join(self.indices(shape, n, 0) for n in shape)}]"
        indices = self.indices((shape[axis],), shape[axis], depth)
        return f"np.take({text}, {indices}, {axis})" if self.chance(0.3) else text + key_text([":"] * axis + [indices])


def resized(shape, axis, extent):
    return (*shape[:axis], extent, *shape[axis + 1 :])
