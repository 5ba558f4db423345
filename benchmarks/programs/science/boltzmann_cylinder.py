"""D2Q9 lattice Boltzmann flow past a cylinder, with bounce-back and the drag by momentum exchange."""

import numpy as np

nx, ny, tau, inflow = 300, 100, 0.7, 0.06
c = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1], [1, 1], [-1, 1], [-1, -1], [1, -1]])
w = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)
opposite = [0, 3, 4, 1, 2, 7, 8, 5, 6]
X, Y = np.meshgrid(np.arange(nx), np.arange(ny), indexing="ij")
solid = (X - nx // 4) ** 2 + (Y - ny // 2 - 2) ** 2 < 12**2


def equilibrium(rho, ux, uy):
    feq = np.empty((9, *rho.shape))
    speed2 = ux**2 + uy**2
    for q in range(9):
        cu = c[q, 0] * ux + c[q, 1] * uy
        feq[q] = w[q] * rho * (1 + 3 * cu + 4.5 * cu**2 - 1.5 * speed2)
    return feq


f = equilibrium(np.ones((nx, ny)), np.full((nx, ny), inflow), np.zeros((nx, ny)))
inlet = f[:, 0, :].copy()
drag = []
for step in range(200):
    rho = f.sum(axis=0)
    ux = np.tensordot(c[:, 0], f, axes=1) / rho
    uy = np.tensordot(c[:, 1], f, axes=1) / rho
    post = f - (f - equilibrium(rho, ux, uy)) / tau
    for q in range(9):
        post[q, solid] = f[opposite[q], solid]
    if step % 20 == 0:
        drag.append(2 * np.sum(c[:, 0, None] * f[:, solid]))
    for q in range(9):
        f[q] = np.roll(post[q], tuple(c[q]), axis=(0, 1))
    f[:, 0, :] = inlet
    f[:, -1, :] = f[:, -2, :]

ux[solid] = 0
uy[solid] = 0
vorticity = np.gradient(uy, axis=0) - np.gradient(ux, axis=1)
print(rho.mean(), ux.max(), np.sum(vorticity**2), np.mean(drag[-5:]))
