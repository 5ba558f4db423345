"""A Lennard-Jones crystal by velocity Verlet, with a neighbour list from cells, renewed when atoms have moved."""

import itertools

import numpy as np

cells, density, cutoff, skin, dt = 8, 0.95, 2.5, 0.3, 0.004
count = 4 * cells**3
box = (count / density) ** (1 / 3)
basis = np.array([[0, 0, 0], [0.5, 0.5, 0], [0.5, 0, 0.5], [0, 0.5, 0.5]]) + 0.23
lattice = np.indices((cells,) * 3).reshape(3, -1).T
pos = (lattice[:, None, :] + basis).reshape(-1, 3) * box / cells
vel = np.random.default_rng(1).normal(size=(count, 3))
vel -= vel.mean(axis=0)
shift = 4 * (cutoff**-12 - cutoff**-6)


def neighbour_list(pos):
    m = int(box / (cutoff + skin))
    where = np.floor(pos / box * m).astype(int) % m
    cell = np.ravel_multi_index(where.T, (m, m, m))
    order = np.argsort(cell, kind="stable")
    occupancy = np.bincount(cell, minlength=m**3)
    start = np.cumsum(occupancy) - occupancy
    table = np.full((m**3, occupancy.max()), -1)
    table[cell[order], np.arange(count) - start[cell[order]]] = order
    first, second = [], []
    for offset in itertools.product((-1, 0, 1), repeat=3):
        others = table[np.ravel_multi_index(((where + offset) % m).T, (m, m, m))]
        i, slot = np.nonzero(others > np.arange(count)[:, None])
        j = others[i, slot]
        d = pos[i] - pos[j]
        d -= box * np.round(d / box)
        close = np.sum(d * d, axis=1) < (cutoff + skin) ** 2
        first.append(i[close])
        second.append(j[close])
    return np.concatenate(first), np.concatenate(second)


def forces(pos, i, j):
    d = pos[i] - pos[j]
    d -= box * np.round(d / box)
    r2 = np.einsum("ij,ij->i", d, d)
    inside = r2 < cutoff**2
    i, j, d, r2 = i[inside], j[inside], d[inside], r2[inside]
    s6 = 1 / r2**3
    pair = (24 * s6 * (2 * s6 - 1) / r2)[:, None] * d
    total = np.zeros_like(pos)
    for axis in range(3):
        total[:, axis] = np.bincount(i, pair[:, axis], count) - np.bincount(j, pair[:, axis], count)
    return total, np.sum(4 * s6 * (s6 - 1) - shift)


i, j = neighbour_list(pos)
anchor = pos.copy()
force, potential = forces(pos, i, j)
for step in range(1, 81):
    vel += 0.5 * dt * force
    pos += dt * vel
    if np.max(np.linalg.norm(pos - anchor, axis=1)) > skin / 2:
        i, j = neighbour_list(pos)
        anchor = pos.copy()
    force, potential = forces(pos, i, j)
    vel += 0.5 * dt * force
    if step % 20 == 0:
        kinetic = 0.5 * np.sum(vel**2)
        print(step, kinetic / count, potential / count, (kinetic + potential) / count)
