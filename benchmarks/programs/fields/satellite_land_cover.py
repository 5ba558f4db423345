"""Gap-fill a cloudy NDVI image series, extract phenology and map land cover with a Gaussian classifier."""

import numpy as np

rng = np.random.default_rng(110)
side, n_classes = 440, 4
days = np.arange(5, 365, 10)
parcels = rng.choice(n_classes, (side // 20, side // 20), p=[0.3, 0.3, 0.25, 0.15])
cover = parcels.repeat(20, axis=0).repeat(20, axis=1)
# Base greenness, amplitude, peak day and season width of wheat, maize, woodland and pasture.
traits = np.array([[0.2, 0.5, 155, 45], [0.18, 0.55, 195, 42], [0.36, 0.42, 190, 80], [0.33, 0.33, 170, 75]])
pixels = traits[cover] + rng.normal(0, [0.04, 0.06, 14, 6], (side, side, 4))
base, amplitude, peak, width = np.moveaxis(pixels, -1, 0)

ndvi = np.empty((len(days), side, side), dtype=np.float32)
for i, day in enumerate(days):
    green = base + amplitude * np.exp(-0.5 * ((day - peak) / width) ** 2)
    red, nir = 0.2 * (1 - green), 0.2 * (1 + green)
    red += rng.normal(0, 0.012, red.shape)
    cloud = np.kron(rng.random((side // 40, side // 40)), np.ones((40, 40))) < 0.3
    ndvi[i] = np.where(cloud, np.nan, (nir - red) / (nir + red))

clear = ~np.isnan(ndvi)
filled = ndvi.copy()
for order in (range(1, len(days)), range(len(days) - 2, -1, -1)):
    for i in order:
        gaps = np.isnan(filled[i])
        filled[i][gaps] = filled[i - order.step][gaps]
angle = 2 * np.pi * days[:, None] / 365 * np.arange(1, 4)
harmonics = np.hstack([np.ones((len(days), 1)), np.cos(angle), np.sin(angle)])
coef = np.tensordot(np.linalg.pinv(harmonics), filled, axes=1)
smooth = np.tensordot(harmonics, coef, axes=1)
low, high = smooth.min(axis=0), smooth.max(axis=0)
green_up = days[np.argmax(smooth > 0.5 * (low + high), axis=0)]
features = np.dstack([*coef[:5], high - low, np.nanmedian(ndvi, axis=0)]).reshape(side * side, -1)

labels = cover.ravel()
surveyed = rng.random(labels.size) < 0.02
likelihood = np.empty((n_classes, labels.size))
for k in range(n_classes):
    sample = features[surveyed & (labels == k)]
    chol = np.linalg.cholesky(np.cov(sample, rowvar=False))
    whitened = np.linalg.solve(chol, (features - sample.mean(axis=0)).T)
    likelihood[k] = np.log(len(sample)) - np.log(np.diag(chol)).sum() - 0.5 * (whitened**2).sum(axis=0)
mapped = likelihood.argmax(axis=0)
confusion = np.bincount((labels * n_classes + mapped)[~surveyed], minlength=n_classes**2).reshape(n_classes, -1)
accuracy = np.trace(confusion) / confusion.sum()
chance = confusion.sum(axis=0) @ confusion.sum(axis=1) / confusion.sum() ** 2
print(f"clear share {clear.mean():.4f}, accuracy {accuracy:.4f}, kappa {(accuracy - chance) / (1 - chance):.4f}")
print("mean green-up day:", " ".join(f"{green_up[cover == k].mean():.2f}" for k in range(n_classes)))
