"""Train a perceptron with two hidden layers on minibatches, with dropout, weight decay and Adam."""

import itertools

import numpy as np

rng = np.random.default_rng(0)
n, sizes, batch = 12_800, [200, 256, 128, 10], 128
y = rng.integers(0, 10, n)
X = rng.normal(0, 0.15, (10, sizes[0]))[y] + rng.standard_normal((n, sizes[0]))
X = (X - X.mean(axis=0)) / X.std(axis=0)

params = {}
for i, (a, b) in enumerate(itertools.pairwise(sizes)):
    params[f"W{i}"] = rng.standard_normal((a, b)) * np.sqrt(2 / a)
    params[f"b{i}"] = np.zeros(b)
m = {name: np.zeros_like(p) for name, p in params.items()}
v = {name: np.zeros_like(p) for name, p in params.items()}


def forward(x, keep=1.0):
    h1 = np.maximum(0, x @ params["W0"] + params["b0"]) * keep
    h2 = np.maximum(0, h1 @ params["W1"] + params["b1"])
    logits = h2 @ params["W2"] + params["b2"]
    e = np.exp(logits - logits.max(axis=1, keepdims=True))
    return h1, h2, e / e.sum(axis=1, keepdims=True)


step = 0
for _ in range(8):
    order = rng.permutation(n)
    losses = []
    for start in range(0, n, batch):
        rows = order[start : start + batch]
        x, target = X[rows], y[rows]
        keep = (rng.random((batch, sizes[1])) > 0.2) / 0.8
        h1, h2, p = forward(x, keep)
        losses.append(-np.log(p[np.arange(batch), target]).mean())
        p[np.arange(batch), target] -= 1
        d3 = p / batch
        d2 = d3 @ params["W2"].T * (h2 > 0)
        d1 = d2 @ params["W1"].T * (h1 > 0) * keep
        grads = {"W2": h2.T @ d3, "b2": d3.sum(0), "W1": h1.T @ d2, "b1": d2.sum(0), "W0": x.T @ d1, "b0": d1.sum(0)}
        step += 1
        for name, g in grads.items():
            g = g + 1e-4 * params[name]
            m[name] = 0.9 * m[name] + 0.1 * g
            v[name] = 0.999 * v[name] + 0.001 * g**2
            params[name] -= 3e-4 * (m[name] / (1 - 0.9**step)) / (np.sqrt(v[name] / (1 - 0.999**step)) + 1e-8)
    accuracy = (forward(X)[2].argmax(axis=1) == y).mean()
    print(f"{np.mean(losses):.5f} {accuracy:.5f}")
