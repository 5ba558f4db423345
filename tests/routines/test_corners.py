"""Rare arguments on which a lazy version once differed from NumPy."""

# ruff: noqa: E501  (A program is one line.)

from tests.frontend.harness import check, check_error, programs


@programs("""
    np.pad(hf, 1, "edge"), np.copy(hf, "A"), np.array(hf[::2], order="A"), np.zeros_like(hf, order="A"), np.zeros_like(f, order="A", shape=(2, 3, 4))
    x = m[:, ::2]; np.asarray(x, order="A") is x, np.asarray(x, order="k") is x, x.astype(float, "a", copy=False), f.copy(None)
    np.ravel(np.broadcast_to(v, (2, 11)), "K"), np.diagonal(m, 9), np.broadcast_to(v, (0, 11)), np.roll(e, k[:2], 0)
    np.shares_memory(m, m.copy()), np.may_share_memory(m, np.array(m)), np.shares_memory(z, z.imag), np.may_share_memory(m, m.T)
    np.einsum("ij,jk", sq, sq), np.einsum("ij,ij", m, m), np.einsum("ij,ij->ji", i, i), np.einsum("ijk->ki", t), np.einsum("ij,ij->ij", f, f)
    x = np.asfortranarray(np.ones((3, 2, 2, 2), int)); x @ x, np.average(t.T, 0, abs(t.T), True)
    np.histogram(m, 4, (m.min(), m.max())), np.histogram(v, k.max())
    x = np.arange(99) * 1j; x.real[[21, 35, 64]] = onp.nan; x.min().imag, x.max().imag, x.reshape(9, 11).min(0).imag.copy()
    np.prod(w * 1e40, initial=1e-300), np.signbit(np.arange(-0.0, 12)), np.signbit(np.convolve(-abs(v) * 0, [1.0], "valid"))
    np.full((3, 4), [300], "u1"), np.round(m.astype(">f8"), 2), np.nan_to_num(n.astype(">f8")), m.cumsum(dtype=">f8")
    np.nanmean(n, where=1), np.argmax(m, keepdims=onp._NoValue), m.all(0, bool), m.any(dtype=bool), z.conj(z), np.clip(m, 0, None, (m,))
    np.einsum("ij,kl->ik", b, m), np.einsum("i,j->", u, w), np.einsum("ij,kj,kl", b, b, m), np.einsum("ij,kj", f, f, out=np.empty((5, 5)))
    np.histogram(m * 1e-310, 5)[0], np.histogram2d(v * 1e-310, w)[0], np.histogram(m, [0, 1, onp.nan])[0]
    np.array([i + 2**60 + 1, m], int), np.array([i, m], "U4"), np.empty_like(m, object), np.zeros_like(m, (float, 2)), np.add.reduceat(v, [0, 5], None)
""")
def test_values(program):
    check(program)


@programs("""
    m.sum(range(2))
    m.sum(keepdims=None)
    np.nanmean(m, 0, out=i[0])
    np.cumulative_sum(m, axis=())
    np.add.reduce(m, out=(m[0], m[1]))
    np.add.at(v, k, w[None, None, :1])
    np.take(m, k, (0,))
    np.concatenate([m, m], True)
    np.concatenate([v, v], out=np.empty(22), dtype=float)
    np.hstack([m, m], out=None)
    np.column_stack(x for x in m)
    np.dstack(map(abs, m))
    np.arange(None, 12)
    np.array(m, colour=1)
    np.reshape(m.T, 35, copy=0)
    m.reshape()
    np.zeros_like(m, shape=1 << 62).shape
    m.astype(int, casting="same_value")
""")
def test_errors(program):
    check_error(program)
