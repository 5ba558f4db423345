"""The methods and attributes of arrays, their views and their writes, against NumPy's."""

# ruff: noqa: E501  (A program is one line.)

import numpy as np

import lazyarr as la
from tests.frontend.harness import check, check_error, programs


def test_every_attribute_of_numpys_array_exists():
    x = la.arange(6.0).reshape(2, 3)
    missing = [name for name in dir(np.ndarray) if not name.startswith("_") and not hasattr(x, name)]
    assert missing == [name for name in missing if not hasattr(np.ones((2, 3)), name)]


@programs("""
    m.shape, m.ndim, m.size, m.nbytes, m.itemsize, m.strides, f.strides, m[::-1, ::2].strides, len(m), z.real.strides
    m.base is None, m[1:].base is m, m[1:][1:].base is m, m.T.flags.owndata, (m + 1).flags.owndata
    m.flags["C"], f.flags["F_CONTIGUOUS"], m.flags.carray, m.flags.num, m.T.flags.fnc, repr(m.flags)
    m.T, t.mT, t.transpose(1, 0, 2), t.transpose((2, 0, 1)), t.swapaxes(0, 2), t[:, :1].squeeze()
    m.reshape(7, 5), m.reshape(-1), f.reshape(7, 5), f.reshape((7, 5), order="F"), f.reshape(35, order="A")
    m.ravel(), f.ravel("K"), m.flatten("F"), m[::-1].ravel("K"), t[:, ::2].flatten(), o.ravel(), e.ravel()
    m.copy(), f.copy(), f.copy("K"), m.copy("F"), copy.copy(f), copy.deepcopy([f])
    m.astype("f4"), f.astype(int, order="C"), m.astype(float, copy=False) is m, i.astype(str), z.astype(bool)
    m.item(3), m.item(1, 2), o.item(), v.tolist(), m.tobytes("F"), float(o), int(o), bool(o), complex(o)
    repr(m), str(i), repr(z), repr(e), repr(o), f"{o:.3f}", repr(b), str(m[::2].T), format(v)
    list(v), list(m), [*reversed(v)], 3 in k, 99 in k, sorted(v), max(v), sum(m)
    m.clip(0), m.clip(max=0), m.round(1), m.conj(), z.conjugate(), sq.trace(), m.diagonal(), m.repeat(2, 0)
    m.argsort(), v.argpartition(3)[3], m.compress([1, 0, 1], 0), (k % 2).choose([1, 2]), m.take([0, 4]), v.nonzero()
    v.dot(w), np.sort(v).searchsorted(0.1), m.byteswap().byteswap(), z.getfield("f8", 8)
    m.shape = 7, 5; m[0] = 1; m
    x = m[1:]; x.shape = -1; x[0] = 5; m, x
    v.dtype = "i8"; v
    v.resize(14, refcheck=False); m.resize(7, 5); v, m
    m.flat[3], m.T.flat[-2], m.flat[2:20:3], m.flat[[1, 2]], len(m.flat), list(f.flat), np.array(f.flat).tolist(), m.flat == 0
    m.flat[::8] = 0; f.T.flat[3] = 1; v.flat = 2; m, f, v
    x = m.flat; next(x); next(x); x.index, x.coords, x.base is m, x.copy()
    z.real[0] = 1; z.imag[:, 1] *= 2; x = z.real; z += 1; z, x, m.real, m.imag
    z.real = 3; z.imag = v[:4]; z
    x = v.view("i8"); x[0] = 0; y = v * 2; v[1] = 0; x[2] = 0; v, x, y
    x = z.view(float); x *= 2; z, m.view(), m.view(np.ndarray), u[:12].view("u4"), m.view(np.recarray)
    m.fill(3); v[::2].fill(v[1]); i.fill(2.7); m, v, i
    v.sort(); m[:, ::2].sort(axis=0); w.partition(3); i.put([0, 8], [77, 78]); v, m, w[3], i
    m.setflags(write=False); x = m[1:]; x.flags.writeable, m + 1, x
    m.flags.writeable = False; m.flags.writeable = True; m[0] = 1; m
    np.ndarray((2, 3), "i4").shape, np.ndarray(3, buffer=bytes(24)), np.ndarray((2, 2), float, v, 8)
    x = np.ndarray(3, buffer=v); x[0] = 9; v
    bytes(v.data), v.ctypes.shape[0], pickle.loads(pickle.dumps((f, m[::2], m.sum(), np.add(v, w))))
    z.dtype = ">c16"; z.imag = 1; z.imag, z.real.dtype == ">f8"
""")
def test_attributes_and_methods(program):
    check(program)


@programs("""
    m[1], m[-1, 2], m[1:4, ::-2], m[..., 0], m[None, :, None], m[()], m[...], o[()], o[...], o[None], m[9:], t[1, ..., 2]
    m[onp.int8(1)], m[k[0]], m[k.max()], m[: k.max()], m[np.array(1)], m[True], m[False], m[np.array(1), 2]
    m[[0, 2]], m[:, [1, 1]], m[[0, 1], [2, 3]], m[k][:, k], m[hk], hm[k], m[[]], m[range(2)], v[u % 11]
    t[[0, 1], :, [1, 2]], t[:, [0, 1], [1, 2]], t[0, :, [1, 2]], t[[[0], [1]], [1, 2]], t[..., k % 3], f[k], f[:, k]
    m[b], m[b[:, 0]], m[:, b[0]], m[b[:, 0], 1:], m[hb], m[m > 99], v[[True] * 11], t[t[..., 0] > 0], m[np.ix_(k, k)]
    x = v[v > 99]; x[x > 1].any(), x.sum(), x + 1, x[:2], np.concatenate([x, v]), x.shape
    c = b[:, 0]; x = m[c]; x.ndim, x.mean(0), x.max(), (x - v[:7]).std((0, 1)), x.sum(1), x.shape, f[c], m[c & False].sum(0)
    c = b[:, 0]; m[c] += v[:7]; t[t[..., 0] > 0] *= 2; f[c] = i[c]; i[c] = i[:, :1][c]; m, t, f, i, m[c] + v[:5][c][:, None]
    x = m[b]; m[:] = 0; x[0] = 1; x, m, x.base is None
    m[1] = 0; m[:, 2] = v[:5]; m[::-1, 0] = range(5); m[2, 3] = o; m[3:] = [[1] * 7]; m
    m[k] = 1; m[:, k] = v[:9]; v[k] += 1; i[[0, 1], [2, 3]] = 2.9; m, v, i
    m[b] = 0; i[b] += 3; f[b] = f[b] * 2; t[t[..., 0] > 0] = v[:3]; m, i, f, t
    m[b] = np.arange(b.sum()); i[:, b[0]] = 1; v[v > 99] = []; m, i, v
    m[1:] = m[:-1]; v[::-1] = v; sq += sq.T; w[1:] *= w[:-1]; m, v, sq, w
    v[0], v[1] = v[1], v[0]; m[[0, 1]] = m[[1, 0]]; v, m
    o[()] = 1; x = o[...]; x += 1; o
    e[:] = 1; e += 2; m[2:2] = 1; m[[]] = 1; e, m
    i[0] = 2.9; b[0] = 0.5; u[:2] = np.array([256, 257]); v[0] = "3"; v[1] = None; i, b, u, v
    v[0] = v.sum(); v[1:3] = v.max(); m[0, 0] = m.mean(); v, m
    hm[0] = v[:7]; hv += w; np.add(v, w, out=hw); hm, hv, hw
    x = np.empty(2, object); x[0] = v; x[1] = [1]; x[0], x[1]
    x = np.lib.stride_tricks.sliding_window_view(v, 2, writeable=True); x[onp.arange(20).reshape(10, 2) == 7] = 9; v
    v[np.array([[0, 1, 2], [1, 2, 0]] * 2).T] = np.arange(12.0).reshape(4, 3).T; v[(i % 3).T] = m.T; v
""")
def test_indexing(program):
    check(program)


@programs("""
    m + 1, 2 - i, i / 2, i // 3, i % 3, m**2, 2**m, i**3, w**0.5, w**-1, -m, +m, abs(z), ~b, i << 1, divmod(i, 4)
    m + f, f * 2.0, f * onp.float64(2), u + 1, u * onp.int8(1), b + b, b * 2, i * 1j, f + True, m.T + f.T, f[:, :1] * m
    m == 0, m != None, m < hm, u > 300, u == -1, m == "a", [1] * 11 + v, hv * v, v[:, None] - w, o + o, e * 2
    m @ v[:7], v @ w, hm @ m.T, t @ t.mT, i @ i.T, b @ b.T, [1, 2, 3] @ z
    x = sq; sq @= sq; sq is x, sq
    m += 1; m[1:] -= v[:7]; i //= 2; u += 200; b ^= True; f **= 2; f *= m; o += 1; m, i, u, b, f, o
    np.add(m, 1, out=f), np.add(m, 1, m), np.sin(v, out=(w,)), np.add(1, 2, out=o), np.add(v[:7], 1, out=m)
    np.add(m, 1, out=m, where=b), np.divide(1, i, out=np.zeros((5, 7)), where=i != 0), np.add(v, 1, v, where=False)
    np.add(i, 1, dtype="f4"), np.add(m, 1, out=i, casting="unsafe"), np.add(f, 1, order="C"), np.add(m, 1, order="F")
    np.modf(m), np.frexp(v), np.divmod(v, 2, v, w), np.modf(v, out=(None, w)), np.add(v, w, signature="ff->f")
    np.add(1, 2), np.sqrt(4), np.sqrt([4]), np.maximum(o, 1), np.sin(o), np.exp(e), np.add(hv, hw), np.isnan(True)
    onp.sin(m), onp.add(hm, m), onp.sum(m), onp.concatenate([v, hv]), onp.add.reduce(m), onp.float64(2) * v
    v * onp.ma.array(hw, mask=hw > 1), onp.ma.array(hw) + v, sq * onp.matrix(hsq), np.add(v, onp.ma.array(hw))
    np.add.nin, np.add.identity, np.sin.__name__, isinstance(np.sin, np.ufunc), isinstance(onp.sin, np.ufunc)
    pickle.loads(pickle.dumps((np.sin, np.sum, np.linalg.inv, np.array))) == (np.sin, np.sum, np.linalg.inv, np.array)
    np.add(m, 1.0, casting="equiv"), np.add(m, m, casting="equiv")
""")
def test_operators_and_ufuncs(program):
    check(program)


@programs("""
    s = m.sum(); s + 1, 1 / s, s * s, -s, abs(s), s**2, s > 0, s * m, hm * s, v[0] - s, v[0] < s, divmod(s, 2), s // 1
    s = w.max(); f"{s:.2f}", str(s), repr(s), round(s), round(s, 1), int(s), float(s), math.floor(s), "%g" % s
    s = i.sum(); hash(s), s in {int(s)}, [0, 1][s % 2], list(range(k.max())), "ab" * k.max(), s << 1, hex(s)
    s = m.sum(); s.shape, s.ndim, s.dtype.name, s.item(), s.real, s.imag, s.T, s.astype("f4"), s[()], s[None], s.copy()
    s = m.sum(); float(s); s.astype(int), s.reshape(1), s.round(1), s.sum(), s.clip(0, 1), s.real, np.sqrt(abs(s))
    s = z.sum(); s.real, s.imag, s.conjugate(), complex(s), abs(s)
    s = b.any(); bool(s), ~s, s & False, s + s, str(s), np.where(s, 1, 2)
    s = f.sum(); s + 1.0, s + m.sum(), np.isscalar(s), np.ndim(s), np.array(s), np.array([s, s]), s.is_integer()
    s = m.sum(); x = hv; x += s; x is hv, hv, np.full(3, s), np.zeros(k.max()), np.linspace(0, s, 3), np.float32(s)
    m.max().astype(str), i.max().astype("m8[s]"), m.max().astype(">f4"), m.max().astype("f4", copy=0)
    with np.errstate(all="raise"): s = m.max().astype(int)\\ns
    m.max().all(dtype=bool), m.max().any(None, bool)
""")
def test_lazy_scalars(program):
    check(program)


@programs("""
    m[5]
    m[0, 0, 0]
    m[..., ...]
    m[1.0]
    m[1.0:]
    m["a"]
    m[v]
    m[::0]
    m[b.T]
    m[[0, 1], [0, 1, 2]]
    m[k + 9]
    m[10**30]
    m[np.array([])]
    m[k + 9] = 1; 0
    m[0] = v; 0
    m[0, 0] = v; 0
    m[b] = v[:2]; 0
    u[0] = 256; 0
    i[0] = math.nan; 0
    v[0] = 1j; 0
    v[:] = "a"; 0
    del v[0]; 0
    x = m + v; 0
    x = b - b; 0
    x = m & 1; 0
    x = u + 300; 0
    x = i**-1; 0
    x = m @ m; 0
    x = m + "a"; 0
    i += 0.5; 0
    v += m[:, :1]; 0
    m @= m.T; 0
    np.add(m, 1, out=v)
    np.add(m, 1, out=[0])
    np.add(m, 1, where=m)
    np.add(m)
    np.add(m, 1, colour=1)
    np.add(m, 1, casting="odd")
    np.broadcast_to(v, (2, 11))[0] = 1; 0
    m.diagonal()[0] = 1; 0
    m.imag[0] = 1; 0
    m.setflags(write=False); m += 1; 0
    m.setflags(write=False); m[0].sort()
    m.T.shape = 35; 0
    m.shape = 36; 0
    m.reshape(6, -1)
    m.reshape(35, order="K")
    m.transpose(0, 0)
    m.astype(int, casting="safe")
    m.view("c16")
    m[1:].resize(99)
    v.mT
    bool(m)
    float(m)
    hash(m)
    len(o)
    iter(o)
    len(m.sum())
    [0][m.sum()]
    s = m.sum(); s[()] = 1; 0
    m.nothing
    m.flat[35]
    x = k.astype("i1"); x[1] = (i * i).sum() + 300; x
    k[1] = n.sum(); k
    np.add(m, 1, casting="equiv")
    v[onp.timedelta64(1, "s")]
    m[onp.timedelta64(1, "s"), [0]] = 0; m
    m.flags.writeable = False; m[1:].flags.writeable = True; m
""")
def test_errors(program):
    check_error(program)


@programs("""
    x = np.array(["b", "a"]); x.sort(); x + "c", x == "a", np.char.upper(x), np.strings.str_len(x), x[0], np.unique(x)
    x = np.arange("2020-01", "2020-05", dtype="M8[M]"); x + 1, np.diff(x), x.max(), x[x > x[0]], x.astype("M8[D]")
    x = np.zeros(11, "i4,f8"); x["f1"] = v; x["f0"] += 1; x[0] = 1, 2; x[1]["f0"] = 5; x, x["f1"] * w, x[["f0"]].shape
    x = np.array([1, None, "a"]); x[:1] * 2, x == None, x.tolist(), v.astype(object).sum(), copy.deepcopy(x)
    x = v.astype(np.longdouble); x * 2, x.sum(), x + v, v * np.longdouble(2)
    x = v.astype(">f8"); x[0] = 1; x += 1; x, x * 2, x.sum(), x[k], x.argmax(), np.where(x > 0, x, 0), np.cumsum(x)
    d = onp.timedelta64(3, "D"); np.arange(d), np.arange(d, 4 * d, d), np.tile(d, 2), np.outer(k, d)
""")
def test_dtypes_without_kernels(program):
    check(program)
