import pytest

from lazyarr.ir import InvalidIR
from lazyarr.ir.passes import remove_dead_code
from lazyarr.ir.printer import format_function
from lazyarr.ir.ssa import Builder
from lazyarr.ir.types import BOOL, BUFFER, F32, F64, I8, I64
from lazyarr.ir.verifier import verify


def ops(block):
    return [value.op for value in block.values if value.op != "const"]


def test_equal_expressions_are_built_once():
    builder = Builder()
    x = builder.parameter(F64)
    assert x * 2 + 1 is x * 2 + 1
    assert x + 0.0 is not x + -0.0


def test_integer_identities_fold_and_float_ones_do_not():
    builder = Builder()
    i, x = builder.parameter(I64), builder.parameter(F64)
    assert i * 1 + 0 is i
    assert (x + 0).op == "add"
    assert builder.const(200, I8).attr == -56


def test_invariants_leave_their_loop_with_their_branches():
    builder = Builder()
    out, x = builder.parameter(BUFFER), builder.parameter(F64)

    def body(i, state):
        (root,) = builder.rarely(x < 0, lambda: [-x], [builder.apply("sqrt", x)])
        builder.store(out, i, root + i.to(F64))
        return state

    builder.loop(0, 10, 1, [], body)
    body = verify(builder.finish()).body
    assert ops(body) == ["lt", "sqrt", "branch", "result", "loop"]
    assert ops(body.values[-1].regions[0]) == ["convert", "add", "store"]


def test_a_load_of_memory_that_changes_stays_in_its_loop():
    builder = Builder()
    out = builder.parameter(BUFFER)
    builder.loop(0, 9, 1, [], lambda i, _: builder.store(out, 0, builder.load(F64, out, 0, mutable=True) + 1) or [])
    assert ops(builder.finish().body) == ["loop"]


def test_dead_code_goes_and_effects_stay():
    builder = Builder()
    out, x = builder.parameter(BUFFER), builder.parameter(F64)
    builder.loop(0, 10, 1, [x], lambda i, state: [state[0] * x])
    builder.store(out, 0, -x)
    assert format_function(remove_dead_code(builder.finish())).splitlines() == [
        "function(%0: buffer, %1: f64):",
        "  %2: f64 = neg %1",
        "  store %0, 0, %2",
    ]


def mixed_types(builder):
    builder.parameter(F64) + builder.parameter(F32)


def bits_of_a_float(builder):
    builder.parameter(F64) & 1


def varying_branch(builder):
    builder.branch(builder.lane() > 1, tuple)


def state_that_starts_uniform(builder):
    builder.loop(0, 2, 1, [builder.const(0, I64)], lambda i, state: [state[0] + builder.lane()])


def value_that_escapes_its_arm(builder):
    inside = []
    builder.branch(builder.parameter(BOOL), lambda: inside.append(-builder.const(1, F64)) or [])
    builder.store(builder.parameter(BUFFER), 0, inside[0])


@pytest.mark.parametrize(
    "build", [mixed_types, bits_of_a_float, varying_branch, state_that_starts_uniform, value_that_escapes_its_arm]
)
def test_the_verifier_refuses(build):
    builder = Builder(lanes=4)
    build(builder)
    with pytest.raises(InvalidIR):
        verify(builder.finish())
