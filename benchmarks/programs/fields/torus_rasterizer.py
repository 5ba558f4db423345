"""Render a turntable of a bumpy torus with a z-buffered triangle rasterizer and Blinn-Phong shading."""

import numpy as np

rng = np.random.default_rng(3)
SIZE, NU, NV = 480, 72, 32
u, v = np.meshgrid(np.arange(NU) * 2 * np.pi / NU, np.arange(NV) * 2 * np.pi / NV, indexing="ij")
tube = 0.38 + 0.05 * np.sin(6 * u) + rng.normal(0, 0.004, u.shape)
ring = 1 + tube * np.cos(v)
vertices = np.stack([ring * np.cos(u), ring * np.sin(u), tube * np.sin(v)], axis=-1).reshape(-1, 3)
ids = np.arange(NU * NV).reshape(NU, NV)
quads = np.stack([ids, np.roll(ids, -1, 0), np.roll(ids, (-1, -1), (0, 1)), np.roll(ids, -1, 1)], -1).reshape(-1, 4)
faces = np.vstack([quads[:, [0, 1, 2]], quads[:, [0, 2, 3]]])


def unit(a):
    return a / np.linalg.norm(a, axis=-1, keepdims=True)


corners = vertices[faces]
normals = np.zeros_like(vertices)
np.add.at(normals, faces, np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])[:, None])
normals = unit(normals)
light = unit(np.array([0.4, 0.6, 0.7]))
halfway = unit(light + np.array([0, 0, 1]))

for tilt in np.linspace(0.2, 1.4, 6):
    c, s = np.cos(tilt), np.sin(tilt)
    rotation = np.array([[1, 0, 0], [0, c, -s], [0, s, c]])
    eye, turned = vertices @ rotation.T, normals @ rotation.T
    inv_depth = 1 / (4.5 - eye[:, 2])
    screen = SIZE * (0.5 + 1.3 * eye[:, :2] * inv_depth[:, None])
    zbuffer = np.zeros((SIZE, SIZE))
    gbuffer = np.zeros((SIZE, SIZE, 3))
    for face in faces:
        (ax, ay), (bx, by), (cx, cy) = tri = screen[face]
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if area <= 1e-9:
            continue
        x0, y0 = np.clip(np.floor(tri.min(axis=0)), 0, SIZE).astype(int)
        x1, y1 = np.clip(np.ceil(tri.max(axis=0)), 0, SIZE).astype(int)
        px, py = np.arange(x0, x1) + 0.5, np.arange(y0, y1)[:, None] + 0.5
        w0 = ((bx - px) * (cy - py) - (by - py) * (cx - px)) / area
        w1 = ((cx - px) * (ay - py) - (cy - py) * (ax - px)) / area
        weights = np.dstack([w0, w1, 1 - w0 - w1]) * inv_depth[face]
        nearness = weights.sum(axis=2)
        visible = (weights >= 0).all(axis=2) & (nearness > zbuffer[y0:y1, x0:x1])
        zbuffer[y0:y1, x0:x1][visible] = nearness[visible]
        gbuffer[y0:y1, x0:x1][visible] = weights[visible] @ turned[face]
    covered = zbuffer > 0
    n = unit(gbuffer[covered])
    colour = np.outer(0.08 + np.maximum(n @ light, 0), [0.8, 0.35, 0.15])
    colour += 0.5 * np.maximum(n @ halfway, 0)[:, None] ** 40
    pixels = (255 * np.clip(colour, 0, 1) ** (1 / 2.2)).astype(np.uint8)
    print(f"tilt {tilt:.2f}: coverage {covered.mean():.5f}, mean RGB {np.round(pixels.mean(axis=0), 2)}")
