"""Age-structured SEIR epidemic across commuting towns, with and without locally triggered school closures."""

import numpy as np

rng = np.random.default_rng(11)
n_towns, days, dt = 350, 300, 0.1
age_share = np.array([0.06, 0.15, 0.13, 0.20, 0.26, 0.13, 0.07])
severity = np.array([0.004, 0.001, 0.005, 0.012, 0.035, 0.09, 0.18])
size = rng.lognormal(10, 1, n_towns)
pop = size[:, None] * rng.dirichlet(200 * age_share, n_towns)
xy = rng.uniform(0, 400, (n_towns, 2))
distance = np.linalg.norm(xy[:, None] - xy[None, :], axis=-1)
gravity = size / (5 + distance) ** 2.5
np.fill_diagonal(gravity, 0)
travel = 0.92 * np.eye(n_towns) + 0.08 * gravity / gravity.sum(axis=1, keepdims=True)

groups = np.arange(len(age_share))
community = (8 + 14 * np.exp(-np.abs(np.subtract.outer(groups, groups)))) * age_share
school = np.diag([2.0, 6.0, 2.0, 0, 0, 0, 0])
sigma, gamma, r0 = 1 / 3, 1 / 5, 2.1
beta = r0 * gamma / np.abs(np.linalg.eigvals(community + school)).max()


def simulate(trigger):
    exposed, infectious = np.zeros_like(pop), np.zeros_like(pop)
    exposed[np.argsort(size)[-3:], 3] = 20
    susceptible = pop - exposed
    admissions = np.zeros((days, n_towns))
    closed_days = np.zeros(n_towns)
    for day in range(days):
        closure = 1 - np.exp(-infectious.sum(axis=1) / size / trigger)
        closed_days += closure
        for _ in range(round(1 / dt)):
            prevalence = travel @ (infectious / pop)
            force = beta * (prevalence @ community.T + (1 - closure)[:, None] * (prevalence @ school))
            infections = susceptible * -np.expm1(-force * dt)
            onsets = sigma * dt * exposed
            susceptible -= infections
            exposed += infections - onsets
            infectious += onsets - gamma * dt * infectious
            admissions[day] += onsets @ severity
    return 1 - susceptible.sum() / pop.sum(), admissions, np.average(closed_days, weights=size)


for trigger in (np.inf, 0.02, 0.005, 0.001):
    attack, admissions, lost = simulate(trigger)
    print(f"trigger {trigger}: attack rate {attack:.5f}, peak admissions {admissions.sum(axis=1).max():.1f}")
    print(f"  mean peak day {admissions.argmax(axis=0).mean():.2f}, school days lost {lost:.3f}")
