"""Every function that has a lazy version, against NumPy's: values, dtypes, memory order and errors."""

# ruff: noqa: E501  (A program is one line.)

from tests.frontend.harness import check, check_error, check_fused, programs


@programs("""
    np.zeros((3, 4), order="F"), np.ones(12, bool), np.full((2, 7), v[:7]), np.full(12, 2), np.empty(12).shape
    np.zeros_like(f), np.ones_like(i, "f4"), np.full_like(i, 2.7), np.zeros_like(f, shape=(9, 2)), np.ones_like(hm)
    np.arange(12), np.arange(1, 3, 0.1), np.arange(20, 2, -1, dtype="u1"), np.arange(0.1, 13, dtype="f4")
    np.linspace(0, 1, 13), np.linspace(1, 5, 12, False, True), np.linspace(-9, 9, 12, dtype=int)
    np.array(f), np.array(m, "f4", order="F", ndmin=3), np.array([v, w]), np.ascontiguousarray(f), np.copy(f)
    np.eye(4), np.eye(4, 5, -1, int, "F"), np.identity(4, bool), np.tri(4, 5, 1), np.eye(4, k=9)
    np.tril(m), np.triu(t, -1), np.tril(b, 2), np.triu(f)
    np.meshgrid(v, k), np.meshgrid(v, w, k, indexing="ij"), np.meshgrid(v, m, sparse=True), np.meshgrid(v)
    np.indices((3, 4)), np.indices([12], "f4"), np.mgrid[:3, 1:5], np.mgrid[0:1:4j, :4, :2]
    np.tile(v, 2), np.tile(f, (2, 1, 2)), np.tile(m, 2), np.tile(o, (4, 3)), np.tile([1, 2], 9)
    np.repeat(v, 2), np.repeat(f, 3, 0), np.repeat(t, 2, -2), np.repeat(f, 2)
    m.sum(), f.sum(0), t.sum((0, 2), keepdims=True), u.sum(), b.sum(1), i.sum(dtype="i1"), m.sum(initial=2, where=b)
    w.prod(), i.prod(0), m.min(), f.max(1), z.max(), m.max(0, initial=0, where=b), b.all(0), m.any(), m.sum(())
    m.argmax(), f.argmin(), t.argmin(1, keepdims=True), b.argmax(0), n.argmax(1), np.count_nonzero(i, 0)
    m.mean(), i.mean(0), f.mean(1, "f8"), z.mean(), m.mean(where=b), u.astype("f2").mean(), m[b].mean()
    m.var(), f.std(0, ddof=1), z.var(), i.std(1, keepdims=True), np.var(m, correction=1), m.std(where=b)
    m.sum(0, out=v[:7]), m.mean(1, out=hw[:5]), m.max(out=o), np.cumsum(v, out=w), v
    m.cumsum(), f.cumsum(1), b.cumsum(0), w.cumprod(), np.cumulative_sum(m, axis=1, include_initial=True)
    np.add.reduce(m), np.maximum.accumulate(m, 1), np.multiply.outer(v, k), np.logical_xor.reduce(b, None)
    np.add.at(v, k, 1.0); np.maximum.at(i, (k, k), 3); np.subtract.at(w, k, w[:9]); v, i, w
    np.nansum(n), np.nanprod(n, 1), np.nancumsum(n, 1), np.nancumprod(n), np.nansum(i, 0), np.nansum(f, 0)
    np.nanmin(n), np.nanmax(n, 1), np.nanmax(i), np.nanargmax(n), np.nanargmin(n, 0), np.nanargmin(i)
    np.nanmean(n), np.nanmean(n, 1), np.nanvar(n, 0, ddof=2), np.nanstd(n, ddof=1), np.nanmean(i), np.nanstd(f, 0)
    np.average(m), np.average(v, weights=w), np.average(i, 1, w[:7], True), np.average(f, 0, returned=True)
    np.average(t, (1, 0), abs(t[..., 0].T), keepdims=True), np.ptp(m), np.ptp(u), np.ptp(f, 0, keepdims=True)
    np.linalg.norm(m), np.linalg.norm(i, axis=1), np.linalg.norm(z, "fro"), np.linalg.norm(t, axis=(0, 2), keepdims=True)
    [np.linalg.norm(v, p) for p in (0, 1, 3, np.inf, -np.inf)], [np.linalg.norm(m, p) for p in (1, -1, np.inf)]
    np.linalg.vector_norm(t, axis=(0, 1), ord=1), np.linalg.vector_norm(f, keepdims=True)
    np.where(b, m, 0), np.where(i, 1, 2.0), np.where(b[0], f, u[:7]), np.where(v > 0), np.flatnonzero(i)
    np.transpose(np.nonzero(t > 0)).copy(), np.trace(t, 1, 1, 2), np.trace(i, dtype=float)
    np.concatenate([np.ones((5, 3, 1, 7)), np.ones((5, 3, 3, 7), order="F")], 2), np.concatenate([f[:, :4], f[:, :0]], 1)
    np.broadcast_to(v[:2], (5, 6, 4, 2)).sum(1, keepdims=True), np.broadcast_to(v, (3, 11)).cumsum(0)
    np.clip(m, -1, 1), np.clip(u, -5, 300), np.clip(i, None, v[:7]), np.clip(m, min=0), np.clip(m, 0, 1, out=m)
    np.take(m, k), np.take(f, k, 1), np.take(v, u, mode="wrap"), np.take(m, i, 0, mode="clip")
    np.copyto(m, v[:7]); np.copyto(i, 3, where=b); np.copyto(hv, w * 2); np.copyto(f, m, where=b[0]); m, i, hv, f
    np.isclose(m, f), np.isclose(n, n, equal_nan=True), np.isclose(i, 2, atol=1), np.isclose(1 / i, np.inf)
    np.allclose(m, m + 1e-9), np.allclose(v, w), np.array_equal(n, n), np.array_equal(n, n, True), np.array_equal(m, v)
    np.select([m > 1, b], [m, 2], -1), np.select([b], [f]), np.select([v > 0, v < 0], [1, -1])
    np.round(m), np.round(m * 99, -1), np.around(f, 2), np.round(i), np.round(m, 1, out=m)
    np.nan_to_num(n), np.nan_to_num(1 / i, posinf=9), np.nan_to_num(n, False, 4) is n, n
    np.polyval([1, 2, 3], m), np.polyval(v[:4], f), np.polyval([2, 1], i), np.angle(z), np.angle(m, True)
    np.gradient(v), np.gradient(f, 0.5), np.gradient(i, 2, 3, edge_order=2), np.gradient(t, axis=1)
    np.gradient(v, w.cumsum()), np.gradient(m, w[:5].cumsum(), range(7), edge_order=2)
    np.trapezoid(v), np.trapezoid(m, dx=0.1, axis=0), np.trapezoid(m, w[:7]), np.trapezoid(i, m)
    [np.convolve(v, w[:c], mode) for c in (3, 4) for mode in ("full", "same", "valid")], np.convolve([1, 2], u)
    np.correlate(v, w[:4], "same"), np.correlate(z.ravel(), z[0], "full"), np.correlate(u, u[:2])
    np.outer(v, k), np.outer(f, [1, 2]), np.cross(t, v[:3]), np.cross(t.T, t.T[:, :1], axis=0), np.cross(i[:, :3], f[:, :3])
    np.einsum("ij,ij->i", m, f), np.einsum("ii", sq), np.einsum("...k,...k", t, t), np.dot(i, i.T), np.dot(t, v[:3])
    np.concatenate([m, i]), np.concatenate([f, f], 1), np.concatenate([m, v], None), np.append(v, 1), np.append(m, f, 0)
    np.stack([v, w], -1), np.hstack([v, 1]), np.vstack([m, v[:7]]), np.column_stack([v, w]), np.dstack([m, f])
    np.roll(m, 3), np.roll(f, (1, -9), (0, 1)), np.diff(m), np.diff(b, 2, 0), np.diff(v, prepend=0, append=w)
    [np.pad(m, (1, 2), mode) for mode in ("constant", "edge", "wrap", "reflect", "symmetric")]
    np.pad(f, ((0, 1), (2, 0)), constant_values=((1, 2), (3, 4)))
    np.searchsorted(w.cumsum(), m * 5), np.searchsorted(range(5), i, "right"), np.interp(m, w.cumsum() - 4, v, 0, 9)
    np.bincount(u), np.bincount(u % 3, u * 0.5, 9), np.histogram(m), np.histogram(v, [-1, 0, 2], weights=w, density=True)
    np.lib.stride_tricks.sliding_window_view(v, 3).mean(-1), np.lib.stride_tricks.sliding_window_view(m, (2, 3)).max((2, 3))
""")
def test_fuses(program):
    check_fused(program)


@programs("""
    np.flip(t), np.flipud(m), np.rot90(m), np.moveaxis(t, 0, -1), np.rollaxis(t, 2), np.expand_dims(v, (0, 2)), np.flip(o)
    np.split(t, 2), np.array_split(v, 3), np.hsplit(m, k[:1]), np.unstack(m), np.diagonal(t, 1, 2, 0), np.split(v, [20])
    np.atleast_2d(v), np.atleast_1d(v) is v, np.atleast_3d(v, m), np.atleast_1d(m.sum()), np.broadcast_arrays(m, v[:7])[0]
    np.broadcast_to(v, (2, 11)), np.lib.stride_tricks.sliding_window_view(m, 2, 0), np.real(z), np.imag(z), np.diag(sq)
    x, y = np.split(v, [4]); x += 1; np.flip(y)[0] = 0; np.ravel(m)[1] = 0; np.trim_zeros(w)[0] = 0; v, m, w
    np.einsum("ii->i", sq)[:] = 0; np.lib.stride_tricks.as_strided(v, (3, 2), (16, 8))[1] = 0; sq, v
    x = np.lib.stride_tricks.as_strided(v, (3, 2), (8, 8), writeable=False); v[1] = 0; x
    np.fill_diagonal(sq, 0); np.putmask(m, b, 1); np.place(i, b, [1, 2]); np.put(v, k, 0); sq, m, i, v
    np.put_along_axis(m, m.argmax(1)[:, None], 0, 1); np.dot(sq, sq, np.empty((6, 6))); np.cumsum(v, 0, None, w); m, w
    np.negative.at(v, k); np.fft.fft(z, out=z); np.median(m, 0, w[:7]); np.nan_to_num(hn, False); v, z, w, hn
    np.asmatrix(m)[0] = 1; np.asarray(v)[0] = 1; np.array(w)[0] = 1; np.asarray(i, float)[0] = 1; m, v, w, i
    np.shape(m), np.size(m, 0), np.ndim(m), np.result_type(f, 1.0).name, np.iscomplexobj(z), np.shares_memory(m, m[0])
""")
def test_views_and_writes(program):
    check(program)


@programs("""
    np.sort(m), np.unique(i, return_counts=True), np.median(m), np.percentile(m, [10, 90], 0), np.corrcoef(m)
    np.linalg.solve(sq, v[:6]), np.linalg.eigh(sq @ sq.T).eigenvalues, np.linalg.norm(m, 2), np.fft.rfft2(m), np.emath.sqrt(v)
    np.r_[v, 1, 0:3], np.c_[v, w], np.r_["0,2", v, w], np.ogrid[:3, :12], np.mgrid[:12], np.mgrid[:2, :2], m[np.s_[1:]]
    np.block([[m, f], [i, b]]), np.kron(k, v), np.insert(v, 1, 0), np.delete(m, k[:2], 0), np.add.reduceat(v, [0, 4])
    np.apply_along_axis(np.sum, 0, m), np.fromfunction(np.add, (3, 4)), np.piecewise(v, [v > 0], [np.sqrt, 0])
    np.polyfit(w, v, 2), np.poly1d([1, 2])(v), np.polynomial.Polynomial(k)(v), np.polyval(np.poly1d([1, 2]), v)
    np.fromiter(v, float), np.frombuffer(bytes(96)), np.concatenate(m), np.stack(t), np.sum([v, w]), np.vstack(list(m))
    [x for _, x in np.ndenumerate(m)], [float(x) for x in np.nditer(v)], np.broadcast(m, o).shape, np.float32(v)
    np.repeat(v, u[:11] % 3), np.tile(v, 0), np.tile(m, 1), np.tril(v), np.eye(0), np.indices((2, 9), sparse=True)
    np.round(z, 1), np.round(i, -1), np.round(m.sum(), 2), np.nan_to_num(z), np.convolve(v, [np.inf, 1]), np.correlate(k, v)
    np.pad(v, 20, "wrap"), np.pad(m, 1, "mean"), np.interp(m, v, w, period=2), np.histogram(m, "auto"), np.roll(v, 0)
    e.sum(0), e.mean(0), e.max(1), e.cumsum(), np.nansum(e), np.nanmean(e), np.linalg.norm(e), np.diff(e), np.isclose(e, 1)
    o.sum(), o.mean(), o.argmax(), np.cumsum(o), np.clip(o, 0, 1), np.nansum(o), np.nanmean(o), np.isclose(o, 2.5), np.ptp(o)
    np.nanvar(o), np.polyval(k, o), np.angle(o), np.select([o > 0], [o]), np.allclose(o, o), np.outer(o, o), np.take(v, 1)
    m.sum(0, out=f[0]), np.var(m, mean=m.mean(keepdims=True)), np.nanvar(n, correction=1), m.mean(dtype=int), z.argmax()
    np.zeros(12, like=v), np.array([1], like=v), np.arange(stop=12), np.zeros(shape=12), np.sum(a=m), np.flip(m=m)
    np.zeros(12, None, None), np.zeros(12, order="f"), np.zeros_like(v, str), np.ones_like(m, shape=2), np.ravel(f, "f")
    np.testing.assert_allclose(m * 2, hm * 2), np.testing.assert_array_equal(m, m), np.array2string(v, precision=2)
""")
def test_unusual_arguments_and_fallbacks(program):
    check(program)


@programs("""
    np.zeros(-1)
    np.zeros(2.5)
    np.zeros((2**40, 2**40))
    np.ones((1,) * 65)
    np.full(12, v)
    np.arange(0, 12, 0)
    np.linspace(0, 1, -1)
    np.array([v, k])
    np.asarray(m, "f4", copy=False)
    np.asarray(m, "f4", copy=np.False_)
    np.eye(-4)
    np.tile(v, -1)
    np.repeat(v, -1)
    np.repeat(m, 2, 2)
    np.meshgrid(v, w, indexing="yx")
    m.sum(2)
    m.sum((0, 0))
    m.sum(1.0)
    m.sum(out=v)
    m.sum(colour=1)
    m.max(where=b)
    m[m > 99].max()
    e.argmax(0)
    m.cumsum(2)
    np.nanargmax(n, 1)
    np.nanmean(n, dtype=int)
    np.average(v, weights=w * 0)
    np.average(m, weights=v[:7])
    np.average(m, 0, v[:7])
    np.linalg.norm(v, "fro")
    np.linalg.norm(t, 2)
    np.ptp(b)
    np.where(b, m)
    np.where(b, m, v)
    np.take(m, k + 99)
    np.copyto(i, m)
    np.copyto(u, 300)
    np.copyto(v, m)
    np.isclose(m, v)
    np.select([m], [m])
    np.select([b, b], [m])
    np.gradient(m, 1, 2, 3)
    np.gradient(v, k)
    np.gradient(v, edge_order=3)
    np.convolve(m, v)
    np.convolve(v, [])
    np.convolve(v, k, "odd")
    np.cross(m, m)
    np.einsum("ij,jk", m, m)
    np.dot(m, m)
    np.concatenate([m, v])
    np.concatenate([m, m.T])
    np.stack([v, k])
    np.pad(m, -1)
    np.diff(m, -1)
    np.bincount(k)
    np.histogram(n)
    np.split(v, 2)
    np.squeeze(m, 0)
    np.broadcast_to(m, (7, 5))
    np.lib.stride_tricks.sliding_window_view(v, 12)
    np.add.at(v, k + 9, 1.0)
    x = []; x.append(x); np.array(x)
    x = [v]; x.append(x); np.concatenate(x)
""")
def test_errors(program):
    check_error(program)
