"""Every kind of kernel compiles to vector code for each processor, and runs on those that this one includes."""

import platform
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import lazyarr as la
from lazyarr.ir.target import Target
from lazyarr.runtime import jit

X86 = "x86_64-unknown-linux-gnu"
TARGETS = {
    "sse2": (Target(X86, "x86-64", ""), "mulpd", "ymm"),
    "avx": (Target(X86, "sandybridge", "+avx"), "ymm", "vfmadd"),
    "avx2": (Target(X86, "haswell", "+avx,+avx2,+fma"), "vfmadd", "zmm"),
    "avx512": (Target(X86, "skylake-avx512", "+avx,+avx2,+fma,+avx512f"), "zmm", None),
    "aarch64": (Target("aarch64-unknown-linux-gnu", "generic", "+neon"), "fmla", None),
    "apple": (Target("arm64-apple-darwin", "apple-m1", ""), "fmla", None),
}


def every_kind(xp, x):
    index = (x * 50).astype("i8")
    rows = xp.exp(x.reshape(200, -1).astype("f4"))
    return [
        xp.sin(x) * xp.log(x) + x**1.7,
        rows / rows.sum(axis=1, keepdims=True),
        x.reshape(200, -1).std(axis=0),
        x.argmax(),
        xp.cumsum(x),
        x[index],
        (x + 1j).astype("c8") * 2,
        x.astype("f2") + 1,
        (index.astype("u1") // 3) > 2,
    ]


@pytest.mark.parametrize("name", TARGETS)
def test_kernels_compile_to_the_targets_own_vectors(name, monkeypatch):
    target, present, absent = TARGETS[name]
    results = every_kind(la, la.asarray(np.linspace(0.1, 1, 40000), device="cpu"))
    jit.assembly("", target)  # Registers LLVM's other targets, while the host is still the host.
    monkeypatch.setattr(jit, "host", lambda: target)
    assembly = la.explain(results).assembly()
    assert present in assembly
    assert absent is None or absent not in assembly


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86-64 code")
def test_kernels_run_without_avx_and_fma():
    script = """
        import numpy as np, lazyarr as la
        from lazyarr.runtime import jit
        from tests.codegen.test_targets import every_kind
        baseline = jit.host()._replace(cpu="x86-64", features="")
        jit.host = lambda: baseline
        x = np.linspace(0.1, 1, 40000)
        with la.profile() as p:
            results = la.get(every_kind(la, la.asarray(x, device="cpu")))
        assert p.launches and not p.fallbacks
        for got, want in zip(results, every_kind(np, x)):
            single = want.dtype in ("f4", "c8")
            np.testing.assert_allclose(got, want, rtol=1e-6 if single else 1e-12, atol=1e-15)
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True)
