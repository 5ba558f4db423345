"""Fit Arrhenius parameters of a four-step reaction network to batch reactor data by damped Gauss-Newton."""

import numpy as np

rng = np.random.default_rng(66)
# Species A, B, C, D, E; reactions A + B -> C, C -> A + B, C -> D, B + C -> E.
orders = np.array([[1, 1, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 1, 0, 0], [0, 1, 1, 0, 0]])
products = np.array([[0, 0, 1, 0, 0], [1, 1, 0, 0, 0], [0, 0, 0, 1, 0], [0, 0, 0, 0, 1]])
stoichiometry = (products - orders).astype(float)
temperatures = np.array([310.0, 325.0, 340.0])
feed = np.array([1.0, 1.4, 0.0, 0.0, 0.0])


def derivative(conc, k):
    return (k * np.prod(conc**orders, axis=1)) @ stoichiometry


def batch(params, temperature, steps=120, h=0.1):
    k = np.exp(params[:4] - params[4:] * 1e3 / 8.314 * (1 / temperature - 1 / 325))
    history = np.empty((steps, len(feed)))
    conc = feed
    for i in range(steps):
        k1 = derivative(conc, k)
        k2 = derivative(conc + h / 2 * k1, k)
        k3 = derivative(conc + h / 2 * k2, k)
        k4 = derivative(conc + h * k3, k)
        conc = conc + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        history[i] = conc
    return history


def predict(params):
    return np.concatenate([batch(params, temperature)[3::4].ravel() for temperature in temperatures])


truth = np.concatenate([np.log([0.9, 0.2, 0.3, 0.15]), [45, 70, 60, 38]])
clean = predict(truth)
measured = clean + rng.normal(0, 0.008, clean.size)
params = np.concatenate([np.log(np.full(4, 0.35)), np.full(4, 50.0)])
for damping in np.geomspace(0.1, 1e-6, 12):
    model = predict(params)
    jacobian = np.column_stack([(predict(params + step) - model) / 1e-5 for step in 1e-5 * np.eye(8)])
    normal = jacobian.T @ jacobian
    params += np.linalg.solve(normal + damping * np.diag(np.diag(normal)), jacobian.T @ (measured - model))

variance = np.sum((measured - predict(params)) ** 2) / (measured.size - params.size)
errors = np.sqrt(variance * np.diag(np.linalg.inv(normal)))
for i in range(4):
    print(f"step {i + 1}: k(325 K) {np.exp(params[i]):.5f}, Ea {params[4 + i]:.3f} +/- {errors[4 + i]:.4f} kJ/mol")
print(f"residual sd {np.sqrt(variance):.6f}, best yield of C at 330 K {batch(params, 330.0)[:, 2].max():.5f}")
