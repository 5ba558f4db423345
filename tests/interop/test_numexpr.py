"""`lazyarr.numexpr` gives what NumPy gives for the same expression, or a clear error."""

import ast
import threading
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as la
import lazyarr.numexpr as ne
from lazyarr.interop import expressions
from lazyarr.interop.expressions import ExpressionError

N = 40_000
offset = 10


def data(*shape):
    return np.random.default_rng(0).uniform(0.1, 0.9, shape or N)


def test_variables_come_from_the_caller_or_from_the_dicts():
    a = data()
    assert_array_equal(ne.evaluate("a + offset"), a + 10)
    assert_array_equal(ne.evaluate("a + offset", {"a": 2 * a}), 2 * a + 10)
    assert_array_equal(ne.evaluate("a + offset", global_dict={"offset": 1, "a": 0}), a + 1)
    with pytest.raises(KeyError, match="missing"):
        ne.evaluate("a + missing")


def test_the_callers_variables_are_not_kept_alive():
    a, out = data(), data()
    watched = [weakref.ref(a), weakref.ref(out)]
    ne.evaluate("a + 1", out=out)
    del a, out
    assert [weak() for weak in watched] == [None, None]


def test_an_expression_is_one_kernel_and_allocates_only_its_result(allocated):
    names = {"a": data(), "b": data()[::-1]}
    with la.profile() as profile:
        result = ne.evaluate("2*a + sqrt(b)*a", names)
    assert len(profile.launches) == 1
    assert type(result) is np.ndarray and result.flags.writeable
    assert allocated(lambda: ne.evaluate("2*a + sqrt(b)*a", names)) == result.nbytes


@pytest.mark.parametrize("name", sorted(expressions.FUNCTIONS.keys() - {"complex", "contains", "where"}))
def test_each_function_is_numpys(name):
    arity = expressions.FUNCTIONS[name]
    a, b = data(50) + (name == "arccosh"), data(50)[::-1]
    result = ne.evaluate(f"{name}({', '.join('ab'[:arity])})", {"a": a, "b": b})
    assert_allclose(result, getattr(np, name)(*(a, b)[:arity]), rtol=1e-14, strict=True)
    assert result.flags.writeable and not np.shares_memory(result, a)


@pytest.mark.parametrize("eager_size", [0, 10**6])
def test_complex_numbers_and_strings(eager_size):
    names = {"a": np.array([1.0, 2.0]), "b": np.array([np.inf, -1.0]), "s": np.array([b"abc", b"xyz"])}
    with la.config(eager_size=eager_size):
        assert_array_equal(ne.evaluate("complex(a, b)", names), [complex(1, np.inf), 2 - 1j])
        assert_array_equal(ne.evaluate("complex(a, 3).imag + real(a)", names), [4, 5])
        assert_array_equal(ne.evaluate("contains(s, 'bc') | (a > 5)", names), [True, False])
        assert_array_equal(ne.evaluate("where(s == b'xyz', a, 0)", names), [0, 2])
        with pytest.raises(NotImplementedError, match="multiply is not defined"):
            ne.evaluate("'a' * 10**10")


def test_reductions_stand_anywhere():
    x = data(30, 20)
    assert_allclose(ne.evaluate("(x - min(x)) / sum(x*x, axis=0)"), (x - x.min()) / (x * x).sum(axis=0))
    assert_allclose(ne.evaluate("max(prod(x, 1))"), np.array(x.prod(1).max()), strict=True)


@pytest.mark.parametrize("eager_size", [0, 10**6])
@pytest.mark.parametrize("order", "KCFA")
def test_order_is_that_of_a_ufunc(order, eager_size):
    x = data(20, 30).T
    with la.config(eager_size=eager_size):
        for text in ("x + 1", "x"):
            result = ne.evaluate(text, order=order)
            assert result.strides == np.add(x, 1, order=order).strides
            assert not np.shares_memory(result, x)
        assert_array_equal(result, x)


OUTS = {
    "apart": (lambda h: h[:N], lambda h: h[N:], True),
    "same": (lambda h: h[:N], lambda h: h[:N], True),
    "strided": (lambda h: h[::2], lambda h: h[::2], True),
    "fortran": (lambda h: h.reshape(400, 200).T, lambda h: h.reshape(400, 200).T, True),
    "wider": (lambda h: h[:200], lambda h: h[N:].reshape(200, 200), True),
    "shifted": (lambda h: h[:N], lambda h: h[1 : N + 1], False),
    "reversed": (lambda h: h[:N][::-1], lambda h: h[:N], False),
    "backwards": (lambda h: h[:N], lambda h: h[N:][::-1], False),
    "transposed": (lambda h: h[:N].reshape(200, 200).T, lambda h: h[:N].reshape(200, 200), False),
    "own row": (lambda h: h[:200], lambda h: h[:N].reshape(200, 200), False),
}


@pytest.mark.parametrize("case", OUTS)
def test_out_may_overlap_an_operand(case, allocated):
    source, target, is_direct = OUTS[case]
    ours, theirs = data(2 * N), data(2 * N)
    out = target(ours)
    taken = allocated(lambda: ne.evaluate("a*a + max(a)", {"a": source(ours)}, out=out))
    target(theirs)[...] = source(theirs) ** 2 + source(theirs).max()
    assert_array_equal(ours, theirs)
    assert taken == 0 or not is_direct


def test_out_is_written_after_its_pending_readers():
    a = data()
    pending = la.asarray(a, copy=False) * 2
    assert ne.evaluate("a + 1", out=a) is a
    assert_array_equal(pending, data() * 2)
    assert_array_equal(a, data() + 1)


def test_a_kernel_that_can_fail_fills_out_or_leaves_it():
    k, out = np.arange(N) % 3, np.zeros(N, int)
    assert_array_equal(ne.evaluate("2**k", out=out), 2**k)
    with pytest.raises(ValueError, match="negative integer powers"):
        ne.evaluate("3**(k - 1)", out=out)
    assert_array_equal(out, 2**k)


def test_out_is_checked():
    a = data()
    assert_array_equal(ne.evaluate("a + 1", out=np.empty(N, "f4")), (a + 1).astype("f4"))
    assert_array_equal(ne.evaluate("a * 9", out=np.empty(N, "i2"), casting="unsafe"), (a * 9).astype("i2"))
    with pytest.raises(TypeError, match="cannot cast"):
        ne.evaluate("a + 1", out=np.empty(N, "f4"), casting="safe")
    with pytest.raises(ValueError, match="does not fit"):
        ne.evaluate("a + 1", out=np.empty(3))
    with pytest.raises(ValueError, match="read-only"):
        ne.evaluate("a + 1", out=np.broadcast_to(0.0, N))
    for bad in ({"order": "Z"}, {"casting": "any"}, {"optimization": "fast"}, {"colour": 1}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            ne.evaluate("a + 1", **bad)


def test_lazy_operands_keep_their_values():
    x = la.asarray(data()) * 2
    for text in ("x", "copy(x)", "x.real"):
        ne.evaluate(text)[:] = 0
    assert_array_equal(x, data() * 2)


def test_validate_prepares_re_evaluate_for_its_own_thread():
    a = data()
    assert isinstance(ne.validate("a +"), SyntaxError)
    assert isinstance(ne.validate("a + b"), KeyError)
    assert isinstance(ne.validate("a << a"), TypeError)
    with la.profile() as profile:
        assert ne.validate("a + 1") is None
    assert not profile.launches
    other = threading.Thread(target=ne.evaluate, args=("5",))
    other.start()
    other.join()
    a = a * 2
    assert_array_equal(ne.re_evaluate(), a + 1)


def test_numexpr_objects():
    a, b = np.arange(5), data(5)
    assert_array_equal(ne.NumExpr("b - a")(a, b), b - a)
    assert_array_equal(ne.NumExpr("b // 2 - a", [("b", "f8"), ("a", "f8")]).run(a, b), a // 2 - b)
    assert_array_equal(ne.NumExpr((1 - ne.E.a * 2 < -ne.E.b) & (ne.E.a != 3))(a, b), (1 - a * 2 < -b) & (a != 3))
    with pytest.raises(ValueError, match="signature"):
        ne.NumExpr("a + b", [("a", float)])
    with pytest.raises(ValueError, match="takes 2 arguments"):
        ne.NumExpr("a + b")(a)


def test_threads_come_from_the_environment_and_from_the_setter(python):
    code = (
        "import lazyarr.numexpr as ne; print(ne.nthreads, ne.MAX_THREADS, ne.set_num_threads(9), ne.get_num_threads())"
    )
    done = python("-c", code, NUMEXPR_MAX_THREADS="4", NUMEXPR_NUM_THREADS="3", OMP_NUM_THREADS="1")
    assert done.stdout.split() == ["3", "4", "3", "4"], done.stderr
    with pytest.raises(ValueError, match="at least 1"):
        ne.set_num_threads(0)


@pytest.mark.parametrize(
    ("text", "column", "words"),
    [
        ("a + print(a)", 5, "no function 'print'"),
        ("é + a.shape", 5, "not allowed"),
        ("1 + a[0]", 5, "not allowed"),
        ("__name__", 1, "not allowed"),
        ("(lambda: 1)()", 1, "not allowed"),
        ("2 * (a < 1 < a)", 6, "chained"),
        ("a and a", 1, "use &"),
        ("1 + sin(a, a)", 5, "takes 1"),
        ("sum(a, axis=a)", 13, "axis"),
        ("a + * 2", 5, "invalid syntax"),
        ("a + \ud800", 5, "character"),
    ],
    ids=lambda value: ascii(value),
)
def test_an_error_points_at_the_place(text, column, words):
    with pytest.raises(ExpressionError, match=words) as caught:
        ne.evaluate(text, {"a": data(3)})
    assert caught.value.offset == column


def test_limits():
    names = {"a": np.ones(3)}
    with la.config(eager_size=100):
        assert_array_equal(ne.evaluate("+".join("a" * 1000), names), [1000] * 3)
    for text in ("+".join("a" * 1001), "+".join("a" * 9000), "-" * 19000 + "a", "(" * 5000 + "a" + ")" * 5000):
        with pytest.raises(ExpressionError, match="nested"):
            ne.evaluate(text, names)
    with pytest.raises(ExpressionError, match="limit is 20,000"):
        ne.evaluate("a" + " " * 10**7, names)
    for text in ("9**9**9", "1 << 10**12", "2**1000 * 2**1000"):
        with pytest.raises(OverflowError, match="1024 bits"):
            ne.evaluate(text)
    with pytest.raises(ValueError, match="dtype object"):
        ne.evaluate("a + 1", {"a": np.array([None])})


def test_python_numbers_take_the_arrays_dtype_and_never_raise_for_their_values():
    names = {"a": np.ones(3, "f4"), "zero": 0, "minus": -8.0, "flag": True}
    assert ne.evaluate("a * (10**-3 + minus/2)", names).dtype == np.float32
    assert ne.evaluate("1 / zero", names) == np.inf
    assert np.isnan(ne.evaluate("minus ** 0.5", names))
    assert not ne.evaluate("~flag", names)


VARIABLES = {"x": np.array([-1.5, 0, 2, np.nan]), "f": np.float32([[1], [-3]]), "k": np.int16([3, 0, -2, 7])}
VARIABLES["m"] = VARIABLES["k"] > 0
OPERATORS = "+ - * / // % < <= == != & | ^ >>".split()
CALLS = {"abs": np.abs, "sqrt": np.sqrt, "floor": np.floor, "isnan": np.isnan, "max": np.max}


def _grown(inner):
    """Pairs of a text and a function that computes it with NumPy, built side by side."""
    operators = {
        symbol: expressions.OPERATORS[(expressions.BINARY | expressions.COMPARISONS)[type(op)].__name__]
        for symbol in OPERATORS
        for node in [ast.parse(f"a {symbol} b", mode="eval").body]
        for op in [node.op if isinstance(node, ast.BinOp) else node.ops[0]]
    }
    number = st.sampled_from([2, 3, 0.5]).map(lambda n: (str(n), lambda: n))
    return st.one_of(
        st.builds(
            lambda a, op, b: (f"({a[0]} {op} {b[0]})", lambda: operators[op](a[1](), b[1]())),
            inner,
            st.sampled_from(OPERATORS),
            inner | number,
        ),
        st.builds(lambda f, a: (f"{f}({a[0]})", lambda: CALLS[f](a[1]())), st.sampled_from(sorted(CALLS)), inner),
        st.builds(lambda a: (f"(-{a[0]})", lambda: -a[1]()), inner),
        st.builds(
            lambda *a: (f"where({a[0][0]}, {a[1][0]}, {a[2][0]})", lambda: np.where(*(x[1]() for x in a))),
            inner,
            inner | number,
            inner,
        ),
    )


TREES = st.recursive(st.sampled_from(sorted(VARIABLES)).map(lambda x: (x, lambda: VARIABLES[x])), _grown, max_leaves=8)


def _agrees(text, reference):
    try:
        with np.errstate(all="ignore"):
            expected = np.asarray(reference())
    except TypeError:
        with pytest.raises(TypeError):
            ne.evaluate(text, VARIABLES)
    else:
        assert_array_equal(ne.evaluate(text, VARIABLES), expected, strict=True)


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(TREES)
def test_random_expressions_give_numpys_result(tree):
    _agrees(*tree)
    with la.config(eager_size=100):
        _agrees(*tree)


WORDS = [
    *VARIABLES,
    *OPERATORS,
    *CALLS,
    *"( ) ( ) , . real 2 0.5 ** ~ not if [ ] : = lambda ' axis None ; \n \0 é @".split(" "),
]


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(WORDS), max_size=7).map(" ".join) | st.text(max_size=12))
@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
def test_any_text_gives_pythons_result_or_a_clean_error(text):
    try:
        with la.config(eager_size=100):
            result = ne.evaluate(text, VARIABLES, {})
    except ExpressionError as error:
        assert error.offset is not None and error.msg
    except KeyError as error:
        assert error.args[0] not in VARIABLES
    except (TypeError, ValueError, NotImplementedError):
        expressions.parse(text)  # The text is sound, and the dtypes are not.
    else:
        with np.errstate(all="ignore"):
            expected = eval(text.strip(), {"__builtins__": {}}, VARIABLES | CALLS)
        assert_array_equal(result, expected.encode() if isinstance(expected, str) else expected)


def test_the_imaginary_part_of_real_numbers_can_be_written():
    assert ne.evaluate("imag(a)", {"a": np.ones(3)}).flags.writeable
