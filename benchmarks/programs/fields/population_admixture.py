"""Quality-filter SNP genotypes, then estimate Fst, principal components and ancestry proportions by EM."""

import numpy as np

rng = np.random.default_rng(1859)
n_people, n_snps, k, drift = 360, 3000, 3, 0.12
ancestral = rng.uniform(0.03, 0.97, n_snps)
shape = (1 - drift) / drift
true_freq = rng.beta(ancestral * shape, (1 - ancestral) * shape, (k, n_snps))
true_q = rng.dirichlet(np.full(k, 0.3), n_people)
geno = rng.binomial(2, np.clip(true_q @ true_freq, 0, 1)).astype(np.int8)
geno[rng.random(geno.shape) < rng.beta(1, 40, n_snps)] = -1

called = geno >= 0
freq = np.where(called, geno, 0).sum(axis=0) / (2 * called.sum(axis=0))
keep = (called.mean(axis=0) > 0.9321) & (np.minimum(freq, 1 - freq) > 0.0503)
geno, called, freq = geno[:, keep], called[:, keep], freq[keep]

z = np.where(called, (geno - 2 * freq) / np.sqrt(2 * freq * (1 - freq)), 0.0)
eigenvalues = np.linalg.eigvalsh(z @ z.T / z.shape[1])[::-1]

alt = np.where(called, geno, 0).astype(float)
ref = np.where(called, 2 - geno, 0).astype(float)
q = rng.dirichlet(np.ones(k), n_people)
f = np.clip(freq + rng.normal(0, 0.05, (k, freq.size)), 0.01, 0.99)
for _ in range(120):
    p = q @ f
    a, b = alt / p, ref / (1 - p)
    alt_counts, ref_counts = f * (q.T @ a), (1 - f) * (q.T @ b)
    q = q * (a @ f.T + b @ (1 - f).T)
    q /= q.sum(axis=1, keepdims=True)
    f = np.clip(alt_counts / (alt_counts + ref_counts), 1e-5, 1 - 1e-5)

p = q @ f
loglik = np.sum(alt * np.log(p) + ref * np.log1p(-p))
match = np.corrcoef(true_q.T, q.T)[:k, k:].argmax(axis=1)
i, j = np.triu_indices(k, 1)
fst = ((f[i] - f[j]) ** 2).sum(axis=1) / (f[i] * (1 - f[j]) + f[j] * (1 - f[i])).sum(axis=1)
print(f"SNPs kept: {keep.sum()}")
print(f"leading eigenvalues: {eigenvalues[0]:.4f} {eigenvalues[1]:.4f}")
print(f"log likelihood: {loglik:.1f}")
print(f"ancestry RMSE: {np.sqrt(np.mean((q[:, match] - true_q) ** 2)):.6f}")
print(f"mean pairwise Fst: {fst.mean():.6f}")
