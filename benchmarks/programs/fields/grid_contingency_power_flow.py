"""Screen every single-line outage of a meshed transmission grid with Newton-Raphson AC power flow."""

import numpy as np

rng = np.random.default_rng(1965)
bus = np.arange(120).reshape(10, 12)
n = bus.size
src = np.concatenate([bus[:, :-1].ravel(), bus[:-1].ravel()])
dst = np.concatenate([bus[:, 1:].ravel(), bus[1:].ravel()])
series = 1 / (rng.uniform(0.03, 0.11, src.size) * (0.18 + 1j))
generators = np.union1d([0], rng.choice(n, 24, replace=False))
pq, non_slack = np.setdiff1d(np.arange(n), generators), np.arange(1, n)
injection = np.zeros(n, dtype=complex)
injection[pq] = -rng.uniform(0.1, 0.5, pq.size) * (1 + 0.33j)
injection[generators] = -injection.real.sum() / generators.size


def solve(in_service):
    y = series * in_service
    ybus = np.zeros((n, n), dtype=complex)
    ybus[src, dst] = ybus[dst, src] = -y
    np.fill_diagonal(ybus, 0.02j - ybus.sum(axis=1))
    magnitude, angle = np.full(n, 1.02), np.zeros(n)
    for _ in range(15):
        v = magnitude * np.exp(1j * angle)
        current = ybus @ v
        gap = v * current.conj() - injection
        mismatch = np.r_[gap.real[non_slack], gap.imag[pq]]
        if np.abs(mismatch).max() < 1e-9:
            return magnitude, np.abs(y * (v[src] - v[dst])), np.vdot(current, v).real
        d_angle = 1j * v[:, None] * np.conj(np.diag(current) - ybus * v)
        d_mag = v[:, None] * np.conj(ybus * (v / magnitude)) + np.diag(current.conj() * v / magnitude)
        top = [d_angle.real[np.ix_(non_slack, non_slack)], d_mag.real[np.ix_(non_slack, pq)]]
        bottom = [d_angle.imag[np.ix_(pq, non_slack)], d_mag.imag[np.ix_(pq, pq)]]
        step = np.linalg.solve(np.block([top, bottom]), -mismatch)
        angle[non_slack] += step[: n - 1]
        magnitude[pq] += step[n - 1 :]
    raise RuntimeError("power flow did not converge")


_, base_current, base_loss = solve(np.ones(src.size, dtype=bool))
rating = 1.3 * base_current + 0.15
cases = [solve(np.arange(src.size) != line) for line in range(src.size)]
voltages, currents, losses = (np.array(column) for column in zip(*cases))
loading = currents / rating
print(f"base losses (MW): {100 * base_loss:.4f}, worst outage: {100 * losses.max():.4f}")
print(f"lowest voltage (pu): {voltages.min():.5f}")
print(f"outages causing overload: {np.count_nonzero((loading > 1).any(axis=1))}")
print(f"highest loading: {loading.max():.4f}")
