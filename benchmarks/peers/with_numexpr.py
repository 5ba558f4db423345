"""The workloads rewritten for numexpr, where it can express their heavy part."""

# numexpr finds its operands among the caller's locals.
# ruff: noqa: F841, RUF059

import numpy as np
from numexpr import evaluate as ev


def axpby(a, b):
    return (ev("2*a + 3*b"),)


def polynomial(x):
    return (ev("0.25*x**3 + 0.75*x**2 - 1.5*x - 2"),)


def _cdf(d):
    k = ev("1 / (1 + 0.2316419*abs(d))")
    tail = ev(
        "0.3989422804014327*exp(-0.5*d*d)"
        "*k*(0.31938153 + k*(-0.356563782 + k*(1.781477937 + k*(-1.821255978 + k*1.330274429))))"
    )
    return ev("where(d > 0, 1 - tail, tail)")


def black_scholes(spot, strike, years):
    d1 = ev("(log(spot/strike) + 0.065*years) / (0.3*sqrt(years))")
    n1, n2 = _cdf(d1), _cdf(ev("d1 - 0.3*sqrt(years)"))
    discounted = ev("strike*exp(-0.02*years)")
    call = ev("spot*n1 - discounted*n2")
    return call, ev("call - spot + discounted")


def haversine(lat1, lon1, lat2, lon2):
    return (ev("12742.0*arcsin(sqrt(sin((lat2-lat1)/2)**2 + cos(lat1)*cos(lat2)*sin((lon2-lon1)/2)**2))"),)


def gelu(x):
    half, c, d = np.float32([0.5, 0.7978845608, 0.044715])
    return (ev("half*x*(1 + tanh(c*(x + d*x*x*x)))"),)


def chi_square(seen, model, sigma):
    return (ev("((seen - model)/sigma)**2").sum(),)


def summary(a, b):
    r = ev("sqrt(a*a + b*b)")
    return r.mean(), r.std(), r.min(), r.max()


def softmax(x):
    top = x.max(axis=1, keepdims=True)
    e = ev("exp(x - top)")
    total = e.sum(axis=1, keepdims=True)
    return (ev("e/total", out=e),)


def column_zscore(x):
    mean = x.mean(axis=0)
    std = np.sqrt(ev("(x - mean)**2").mean(axis=0))
    return (ev("(x - mean)/std"),)


def heat(start):
    u = start.copy()
    c, s, n, e, w = u[1:-1, 1:-1], u[2:, 1:-1], u[:-2, 1:-1], u[1:-1, 2:], u[1:-1, :-2]
    new = np.empty_like(c)
    for _ in range(20):
        c[...] = ev("c + 0.1*(s + n + e + w - 4*c)", out=new)
    return (u,)


def logistic_map(rate):
    x = np.full_like(rate, 0.5)
    for _ in range(50):
        ev("rate*x*(1 - x)", out=x)
    return (x,)


def transposed(a, b):
    t = a.T
    return (ev("0.5*(a + t)*b"),)


def ten_operations(a, b):
    return (ev("sqrt(a*a + b*b)*0.5 + (a - b)/(a + b) - 1"),)
