"""Scan the bond length of a dimerised hydrogen chain with restricted Hartree-Fock and MP2 in an STO-3G basis."""

import numpy as np

rng = np.random.default_rng(1927)
n, occ = 8, 4
alpha = np.tile([3.42525091, 0.62391373, 0.16885540], n)
coef = np.tile([0.15432897, 0.53532814, 0.44463454], n) * (2 * alpha / np.pi) ** 0.75
contract = np.repeat(np.eye(n), 3, axis=0) * coef[:, None]
grid = np.linspace(0, 6, 6001)
nodes, weights = np.polynomial.legendre.leggauss(48)
table = 0.5 * np.exp(-(np.outer(grid, nodes) ** 2)) @ weights


def boys(t):
    x = np.sqrt(t)
    return np.where(x < 6, np.interp(x, grid, table), np.sqrt(np.pi) / 2 / np.maximum(x, 6))


def energies(atoms):
    z = np.repeat(atoms, 3)
    p = np.add.outer(alpha, alpha)
    mu, r2 = np.outer(alpha, alpha) / p, np.subtract.outer(z, z) ** 2
    centre, k = np.add.outer(alpha * z, alpha * z) / p, np.exp(-mu * r2)
    s = (np.pi / p) ** 1.5 * k
    attraction = -2 * np.pi / p * k * boys(p[..., None] * (centre[..., None] - atoms) ** 2).sum(axis=2)
    core = contract.T @ (mu * (3 - 2 * mu * r2) * s + attraction) @ contract
    pq, p_sum = np.multiply.outer(p, p), np.add.outer(p, p)
    eri = 2 * np.pi**2.5 / (pq * np.sqrt(p_sum)) * np.multiply.outer(k, k)
    eri *= boys(pq / p_sum * np.subtract.outer(centre, centre) ** 2)
    for _ in range(4):
        eri = np.tensordot(eri, contract, axes=(0, 0))
    values, vectors = np.linalg.eigh(contract.T @ s @ contract)
    x, density = vectors / np.sqrt(values), np.zeros((n, n))
    for _ in range(40):
        fock = core + np.einsum("ijkl,kl->ij", eri, density) - 0.5 * np.einsum("ikjl,kl->ij", eri, density)
        levels, c = np.linalg.eigh(x.T @ fock @ x)
        filled, empty = np.hsplit(x @ c, [occ])
        density = 0.3 * density + 1.4 * filled @ filled.T
    nuclear = np.sum(1 / np.abs(np.subtract.outer(atoms, atoms))[np.triu_indices(n, 1)])
    mo = np.einsum("pqrs,pi,qa,rj,sb->iajb", eri, filled, empty, filled, empty, optimize=True)
    gap = levels[:occ, None] - levels[occ:]
    mp2 = np.sum(mo * (2 * mo - mo.swapaxes(1, 3)) / np.add.outer(gap, gap))
    return 0.5 * np.sum(density * (core + fock)) + nuclear, mp2, -gap.max()


bonds = np.linspace(1.1, 1.8, 36)
sites = 4.6 * np.arange(occ) + rng.normal(0, 0.05, occ)
hf, correlation, gaps = np.array([energies(np.add.outer(sites, [0, bond]).ravel()) for bond in bonds]).T
best = np.argmin(hf + correlation)
print(f"equilibrium bond (bohr): {bonds[best]:.4f}, HOMO-LUMO gap: {gaps[best]:.5f}")
print(f"Hartree-Fock energy: {hf[best]:.6f}, MP2 correction: {correlation[best]:.6f}")
