"""Sequence jobs through a flow shop with the NEH heuristic and iterated greedy improvement."""

import numpy as np

rng = np.random.default_rng(77)
n_jobs, n_machines = 120, 15
minutes = rng.integers(1, 100, (n_jobs, n_machines))


def completion(p):
    done = np.zeros((len(p) + 1, n_machines + 1), dtype=int)
    for m in range(n_machines):
        work = np.cumsum(p[:, m])
        done[1:, m + 1] = work + np.maximum.accumulate(done[1:, m] - work + p[:, m])
    return done[:, 1:]


def insert_best(order, job):
    heads = completion(minutes[order])
    tails = completion(minutes[order][::-1, ::-1])[::-1, ::-1]
    work = np.cumsum(minutes[job])
    finish = work + np.maximum.accumulate(heads - work + minutes[job], axis=1)
    spans = (finish + tails).max(axis=1)
    position = spans.argmin()
    return np.insert(order, position, job), spans[position]


order = np.array([], dtype=int)
for job in np.argsort(-minutes.sum(axis=1), kind="stable"):
    order, span = insert_best(order, job)
print("NEH makespan:", span)

best, best_span = order.copy(), span
for _ in range(900):
    removed = rng.choice(n_jobs, 5, replace=False)
    trial = np.delete(order, removed)
    for job in order[removed]:
        trial, trial_span = insert_best(trial, job)
    if trial_span <= span or rng.random() < np.exp((span - trial_span) / 2.5):
        order, span = trial, trial_span
    if span < best_span:
        best, best_span = order.copy(), span

before = np.cumsum(minutes, axis=1) - minutes
after = minutes.sum(axis=1, keepdims=True) - before - minutes
bound = np.max(before.min(axis=0) + minutes.sum(axis=0) + after.min(axis=0))
print("improved makespan:", best_span, "lower bound:", bound)
print(f"mean completion time: {completion(minutes[best])[1:, -1].mean():.2f}")
print(f"machine utilisation: {minutes.sum() / (n_machines * best_span):.5f}")
