"""Price excess-of-loss reinsurance layers from simulated claim years and allocate tail capital to lines."""

import numpy as np

rng = np.random.default_rng(1688)
n_years, n_lines = 120_000, 4
frequency = np.array([22.0, 12.0, 6.0, 2.0])
log_mean, log_sd = np.array([-1.6, -1.0, -0.4, 0.6]), np.array([0.9, 1.1, 1.3, 1.4])
policy_limit = np.array([10.0, 25.0, 60.0, 150.0])
correlation = 0.35 + 0.65 * np.eye(n_lines)
shock = rng.standard_normal((n_years, n_lines)) @ np.linalg.cholesky(correlation).T
counts = rng.poisson(frequency * np.exp(0.3 * shock - 0.045))

cell = np.repeat(np.arange(counts.size), counts.ravel())
year, line = np.divmod(cell, n_lines)
claims = np.exp(log_mean[line] + log_sd[line] * rng.standard_normal(cell.size))
claims *= rng.normal(1.04, 0.02, n_years)[year] ** rng.gamma(2.0, 1.2, cell.size)
claims = np.minimum(claims, policy_limit[line])
gross = np.bincount(cell, weights=claims, minlength=counts.size).reshape(counts.shape)
total = gross.sum(axis=1)


def distorted_mean(losses, power=0.8):
    survival = np.linspace(1, 0, losses.size + 1) ** power
    return -np.diff(survival) @ np.sort(losses)


net = total.copy()
for retention, limit, reinstatements in [(2, 3, 5), (5, 5, 3), (10, 15, 2), (25, 35, 1), (60, 90, 1)]:
    hit = claims > retention
    ceded = np.zeros(n_years)
    np.add.at(ceded, year[hit], np.clip(claims[hit] - retention, 0, limit))
    ceded = np.minimum(ceded, (reinstatements + 1) * limit)
    reinstated = np.minimum(ceded / limit, reinstatements)
    premium = distorted_mean(ceded) / (1 + reinstated.mean())
    net += premium * (1 + reinstated) - ceded
    print(f"{limit} xs {retention}: expected loss {ceded.mean():.5f}, deposit premium {premium:.5f}")

tail = np.argpartition(total, -n_years // 100)[-n_years // 100 :]
capital = gross[tail].mean(axis=0) - gross.mean(axis=0)
print(f"99.5% VaR gross {np.quantile(total, 0.995):.3f}, net {np.quantile(net, 0.995):.3f}")
print("capital by line:", " ".join(f"{value:.4f}" for value in capital))
