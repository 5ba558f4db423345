"""Incompressible flow in a square cavity with a moving lid, by Chorin's projection on a staggered grid.

Ordinary NumPy code: with `import numpy as np` it prints the same, and takes longer.
"""

import argparse
import sys
import time

import lazyarr as np

# The horizontal velocity on the vertical centre line at Re = 100: Ghia, Ghia and Shin (1982), table I.
REFERENCE_Y = [0.0547, 0.1719, 0.2813, 0.4531, 0.6172, 0.7344, 0.8516, 0.9531]
REFERENCE_U = [-0.03717, -0.10150, -0.15662, -0.21090, -0.13641, 0.00332, 0.23151, 0.68717]


class Cavity:
    """`u` lives on the vertical faces and `v` on the horizontal ones, each with a layer of ghost cells."""

    def __init__(self, cells, reynolds):
        self.h = 1.0 / cells
        self.viscosity = 1.0 / reynolds
        self.dt = 0.9 * min(0.25 * self.h**2 / self.viscosity, 2 * self.viscosity, self.h)
        self.u = np.zeros((cells + 1, cells + 2))
        self.v = np.zeros((cells + 2, cells + 1))
        self.pressure = np.zeros((cells + 2, cells + 2))
        self.time = 0.0

    def apply_walls(self):
        u, v = self.u, self.v
        u[:, 0] = -u[:, 1]
        u[:, -1] = 2.0 - u[:, -2]
        v[0, :] = -v[1, :]
        v[-1, :] = -v[-2, :]

    def laplacian(self, f):
        return (f[2:, 1:-1] + f[:-2, 1:-1] + f[1:-1, 2:] + f[1:-1, :-2] - 4 * f[1:-1, 1:-1]) / self.h**2

    def advect_and_diffuse(self):
        u, v, h = self.u, self.v, self.h
        uu = (0.5 * (u[1:, 1:-1] + u[:-1, 1:-1])) ** 2
        vv = (0.5 * (v[1:-1, 1:] + v[1:-1, :-1])) ** 2
        uv = 0.25 * (u[:, 1:] + u[:, :-1]) * (v[1:, :] + v[:-1, :])
        du = self.viscosity * self.laplacian(u) - (np.diff(uu, axis=0) + np.diff(uv[1:-1, :], axis=1)) / h
        dv = self.viscosity * self.laplacian(v) - (np.diff(vv, axis=1) + np.diff(uv[:, 1:-1], axis=0)) / h
        u[1:-1, 1:-1] += self.dt * du
        v[1:-1, 1:-1] += self.dt * dv

    def divergence(self):
        return (np.diff(self.u[:, 1:-1], axis=0) + np.diff(self.v[1:-1, :], axis=1)) / self.h

    def project(self, sweeps):
        """Damped Jacobi sweeps from the last step's pressure, which is nearly right already."""
        p = self.pressure
        source = self.divergence() * (self.h**2 / self.dt)
        for _ in range(sweeps):
            around = p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2]
            p[1:-1, 1:-1] = 0.2 * p[1:-1, 1:-1] + 0.2 * (around - source)
            p[0, :] = p[1, :]
            p[-1, :] = p[-2, :]
            p[:, 0] = p[:, 1]
            p[:, -1] = p[:, -2]
        self.u[1:-1, 1:-1] -= self.dt / self.h * np.diff(p[1:-1, 1:-1], axis=0)
        self.v[1:-1, 1:-1] -= self.dt / self.h * np.diff(p[1:-1, 1:-1], axis=1)

    def step(self, sweeps):
        self.apply_walls()
        self.advect_and_diffuse()
        self.project(sweeps)
        self.time += self.dt

    def at_centres(self):
        return 0.5 * (self.u[1:, 1:-1] + self.u[:-1, 1:-1]), 0.5 * (self.v[1:-1, 1:] + self.v[1:-1, :-1])

    def kinetic_energy(self):
        u, v = self.at_centres()
        return 0.5 * np.mean(u**2 + v**2)


def report(cavity):
    u, v = cavity.at_centres()
    cells = len(u)
    y = (np.arange(cells) + 0.5) * cavity.h
    stream = np.cumsum(u, axis=1) * cavity.h
    i, j = np.unravel_index(np.argmin(stream), stream.shape)
    vorticity = np.gradient(v, cavity.h, axis=0) - np.gradient(u, cavity.h, axis=1)
    print(f"vortex at ({y[i]:.3f}, {y[j]:.3f}): stream function {stream[i, j]:.5f}, vorticity {vorticity[i, j]:.4f}")
    centre_line = np.interp(REFERENCE_Y, y, cavity.u[cells // 2, 1:-1])
    print("height, velocity now, and in the steady state at Re = 100")
    print(np.round(np.column_stack([REFERENCE_Y, centre_line, REFERENCE_U]), 4))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=512)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--sweeps", type=int, default=20)
    parser.add_argument("--reynolds", type=float, default=100.0)
    options = parser.parse_args()

    start = time.perf_counter()
    cavity = Cavity(options.cells, options.reynolds)
    for step in range(1, options.steps + 1):
        cavity.step(options.sweeps)
        if step % max(options.steps // 4, 1) == 0:
            error = np.abs(cavity.divergence()).max()
            print(f"t = {cavity.time:.4f}  energy {cavity.kinetic_energy():.6e}  largest divergence {error:.3e}")
    report(cavity)
    print(f"{time.perf_counter() - start:.2f} s with {np.__name__}", file=sys.stderr)


if __name__ == "__main__":
    main()
