"""Linear triangles on a distorted mesh: assemble a variable-coefficient Poisson problem, solve it by Jacobi CG."""

import numpy as np

n = 180
s, t = np.meshgrid(np.linspace(0, 1, n + 1), np.linspace(0, 1, n + 1))
bump = 0.05 * np.sin(2 * np.pi * s) * np.sin(2 * np.pi * t)
nodes = np.column_stack([(s + bump).ravel(), (t + bump).ravel()])
count = len(nodes)
ids = np.arange(count).reshape(n + 1, n + 1)
sw, se, nw, ne = ids[:-1, :-1].ravel(), ids[:-1, 1:].ravel(), ids[1:, :-1].ravel(), ids[1:, 1:].ravel()
triangles = np.vstack([np.column_stack([sw, se, ne]), np.column_stack([sw, ne, nw])])
fixed = np.zeros(count, dtype=bool)
fixed[np.unique(np.concatenate([ids[0], ids[-1], ids[:, 0], ids[:, -1]]))] = True

corners = nodes[triangles]
jacobian = np.stack([corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]], axis=2)
area = 0.5 * np.abs(np.linalg.det(jacobian))
reference = np.array([[-1.0, -1.0], [1.0, 0.0], [0.0, 1.0]])
gradients = reference @ np.linalg.inv(jacobian)
centre = corners.mean(axis=1)
conductivity = 1 + 4 * np.exp(-30 * np.sum((centre - 0.5) ** 2, axis=1))
local = np.einsum("e,eik,ejk->eij", conductivity * area, gradients, gradients)

rows = np.repeat(triangles, 3, axis=1).ravel()
cols = np.tile(triangles, (1, 3)).ravel()
keys, slot = np.unique(rows * count + cols, return_inverse=True)
values = np.bincount(slot, weights=local.ravel())
rows, cols = keys // count, keys % count
values[fixed[rows] | fixed[cols]] = 0.0
values[fixed[rows] & (rows == cols)] = 1.0
diagonal = values[rows == cols]

load = np.zeros(count)
source = 10 * np.sin(np.pi * centre[:, 0]) * np.cos(centre[:, 1])
np.add.at(load, triangles, (source * area / 3)[:, None])
load[fixed] = 0.0


def matvec(x):
    return np.bincount(rows, weights=values * x[cols], minlength=count)


u = np.zeros(count)
r = load - matvec(u)
z = r / diagonal
d = z.copy()
rz = r @ z
for _ in range(5000):
    q = matvec(d)
    alpha = rz / (d @ q)
    u += alpha * d
    r -= alpha * q
    if np.linalg.norm(r) < 1e-7 * np.linalg.norm(load):
        break
    z = r / diagonal
    rz, previous = r @ z, rz
    d = z + (rz / previous) * d

flux = -conductivity[:, None] * np.einsum("ei,eik->ek", u[triangles], gradients)
print(u.max(), u @ load, np.sum(area * np.linalg.norm(flux, axis=1)))
