"""Passes over SSA functions. Sharing and hoisting need none: the builder does both."""

from lazyarr.ir.primitives import EFFECTS, PRIMITIVES
from lazyarr.ir.ssa import Block, Function, Value

# A C library call, made for each lane in turn, in units of one vector addition.
LIBM_COST = 200
_COSTS = {name: primitive.cost for name, primitive in PRIMITIVES.items()}
_COSTS |= {"const": 0, "bitcast": 0, "result": 0, "splat": 0, "libm": LIBM_COST, "native": LIBM_COST}
# The trips of a loop are not known here.
LIKELY_TRIPS = 8


def remove_dead_code(function: Function) -> Function:
    """Drop the instructions that no effect depends on."""
    _sweep(function.body, set())
    return function


def _sweep(block: Block, live: set[Value]) -> None:
    live.update(block.results)
    kept = []
    for value in reversed(block.values):
        if value in live or value.op in EFFECTS or any(x.op in EFFECTS for r in value.regions for x in r.walk()):
            kept.append(value)
            live.update(value.args)
            for region in value.regions:
                _sweep(region, live)
    block.values = kept[::-1]


def cost(block: Block) -> int:
    """Estimate the time of one pass through `block`, in vector additions, with its unlikely arms left out."""
    nested = sum(cost(x.regions[-1]) * (1 if x.op == "branch" else LIKELY_TRIPS) for x in block.values if x.regions)
    return nested + sum(_COSTS.get(x.op, 1) for x in block.values)
