"""Return to training in a worker-firm panel: pooled, fixed-effects and 2SLS estimates with clustered errors."""

import numpy as np

rng = np.random.default_rng(77)
n_workers, n_firms, n_years = 50_000, 1200, 10
ability = rng.normal(0, 0.35, n_workers)
premium = rng.normal(0, 0.2, n_firms)
moves = rng.random((n_workers, n_years)) < 0.22
spell_start = np.maximum.accumulate(np.where(moves, np.arange(n_years), 0), axis=1)
employer = np.take_along_axis(rng.integers(n_firms, size=moves.shape), spell_start, axis=1)
worker, year = np.nonzero(rng.random(moves.shape) < 0.85)
firm = employer[worker, year]
tenure = year - spell_start[worker, year]
n = len(worker)

subsidy = (rng.random((n_firms, n_years)) < 0.3)[firm, year].astype(float)
shock = rng.normal(0, 0.15, n)
training = np.maximum(0, 1 + 0.6 * subsidy + ability[worker] + 1.5 * shock + rng.normal(0, 0.5, n))
log_wage = 2.8 + 0.06 * training + 0.03 * tenure - 0.002 * tenure**2 + 0.015 * year
log_wage += ability[worker] + premium[firm] + shock
data = np.column_stack([log_wage, training, tenure, tenure**2, subsidy])


def absorb(column, factors):
    column = column.copy()
    sizes = [np.maximum(np.bincount(ids), 1) for ids in factors]
    for _ in range(200):
        before = column.copy()
        for ids, size in zip(factors, sizes):
            column -= (np.bincount(ids, weights=column) / size)[ids]
        if np.max(np.abs(column - before)) < 1e-8:
            break
    return column


def regress(y, x, instruments=None):
    fitted = x if instruments is None else instruments @ np.linalg.lstsq(instruments, x, rcond=None)[0]
    bread = np.linalg.inv(fitted.T @ x)
    coef = bread @ (fitted.T @ y)
    scores = np.zeros((n_firms, x.shape[1]))
    np.add.at(scores, firm, fitted * (y - x @ coef)[:, None])
    covariance = n_firms / (n_firms - 1) * bread @ scores.T @ scores @ bread.T
    return coef[0], np.sqrt(covariance[0, 0])


within = np.column_stack([absorb(column, (worker, firm, year)) for column in data.T])
estimates = {
    "pooled": regress(log_wage, np.column_stack([data[:, 1:4], np.ones(n)])),
    "fixed effects": regress(within[:, 0], within[:, 1:4]),
    "first stage": regress(within[:, 1], within[:, [4, 2, 3]]),
    "2SLS": regress(within[:, 0], within[:, 1:4], within[:, 2:]),
}
for name, (coef, error) in estimates.items():
    print(f"{name:>14}: {coef:.6f} (se {error:.4e})")
print(f"wage variance absorbed {1 - within[:, 0].var() / log_wage.var():.5f} over {n} observations")
