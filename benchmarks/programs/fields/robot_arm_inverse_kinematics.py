"""Follow a welding seam with a six-joint arm using damped least-squares inverse kinematics."""

import numpy as np

rng = np.random.default_rng(1961)
offset = np.array([0.16, 0.0, 0.0, 0.13, 0.10, 0.10])
length = np.array([0.0, -0.42, -0.39, 0.0, 0.0, 0.0])
twist = np.radians([90, 0, 0, 90, -90, 0])


def forward(joints):
    frames = [np.eye(4)]
    for theta, d, a, alpha in zip(joints, offset, length, twist):
        ct, st, ca, sa = np.cos(theta), np.sin(theta), np.cos(alpha), np.sin(alpha)
        link = [[ct, -st * ca, st * sa, a * ct], [st, ct * ca, -ct * sa, a * st], [0, sa, ca, d], [0, 0, 0, 1]]
        frames.append(frames[-1] @ np.array(link))
    frames = np.array(frames)
    axes, origins = frames[:-1, :3, 2], frames[:-1, :3, 3]
    jacobian = np.vstack([np.cross(axes, frames[-1, :3, 3] - origins).T, axes.T])
    return frames[-1], jacobian


q = np.array([0.2, -1.2, 1.5, -1.87, -1.57, 0.3])
home, _ = forward(q)
s, dt = np.linspace(0, 60, 2400, retstep=True)
phase = 2 * np.pi * s / 30
seam = home[:3, 3] + np.column_stack([0.12 * np.sin(phase), 0.2 * np.sin(2 * phase), 0.05 * (np.cos(phase) - 1)])
seam += rng.normal(0, 5e-5, seam.shape)
wrench = np.array([5.0, 0.0, -40.0, 0.0, 0.5, 0.0])

path, dexterity, torques = [], [], []
for target in seam:
    for _ in range(20):
        pose, jac = forward(q)
        turn = 0.5 * np.cross(pose[:3, :3].T, home[:3, :3].T).sum(axis=0)
        error = np.concatenate([target - pose[:3, 3], turn])
        if np.linalg.norm(error) < 1e-7:
            break
        q = q + jac.T @ np.linalg.solve(jac @ jac.T + 1e-4 * np.eye(6), error)
    singular = np.linalg.svd(jac, compute_uv=False)
    path.append(q)
    dexterity.append(singular[-1] / singular[0])
    torques.append(jac.T @ wrench)

speed = np.gradient(np.array(path), dt, axis=0)
print(f"total joint travel (rad): {np.abs(np.diff(path, axis=0)).sum():.4f}")
print(f"peak joint speed (rad/s): {np.abs(speed).max():.5f}")
print(f"worst dexterity: {min(dexterity):.6f}")
print(f"peak torque (N m): {np.abs(torques).max():.4f}")
