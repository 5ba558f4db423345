"""Denoise a synthetic melody with a decision-directed Wiener filter and track its pitch by autocorrelation."""

import numpy as np

rng = np.random.default_rng(1877)
rate, size, hop, n_notes = 16000, 1024, 256, 200
pitches = 440 * 2 ** ((rng.integers(52, 76, n_notes) - 69) / 12)
t = np.arange(rate // 2) / rate
harmonics = np.arange(1, 7)[:, None]
envelope = np.minimum(t / 0.02, 1) * np.exp(-5 * t)
notes = [envelope * (np.sin(2 * np.pi * f * harmonics * t) / harmonics).sum(axis=0) for f in pitches]
clean = np.concatenate([np.zeros(rate), *notes, np.zeros(rate)])
hiss = np.convolve(rng.normal(0, 0.15, clean.size), 0.6 ** np.arange(12), mode="same")
noisy = clean + hiss + 0.1 * np.sin(2 * np.pi * 50 * np.arange(clean.size) / rate)

window = np.hanning(size + 1)[:-1]
starts = np.arange(0, noisy.size - size + 1, hop)
spectra = np.fft.rfft(noisy[starts[:, None] + np.arange(size)] * window, axis=1)
power = np.abs(spectra) ** 2
noise_power = power[starts + size < rate].mean(axis=0)
previous = np.zeros_like(noise_power)
for frame in range(starts.size):
    posterior = power[frame] / noise_power
    prior = 0.95 * previous + 0.05 * np.maximum(posterior - 1, 0)
    gain = np.maximum(prior / (1 + prior), 0.06)
    previous = gain**2 * posterior
    spectra[frame] *= gain

restored = np.zeros_like(noisy)
for start, block in zip(starts, np.fft.irfft(spectra, axis=1)):
    restored[start : start + size] += block * window / 1.5

autocorr = np.fft.irfft(np.abs(spectra) ** 2, axis=1)
note, position = np.divmod(starts - rate, t.size)
rows = np.flatnonzero((note >= 0) & (note < n_notes) & (position < t.size // 2))
lag = 20 + autocorr[rows, 20:120].argmax(axis=1)
left, peak, right = (autocorr[rows, lag + shift] for shift in (-1, 0, 1))
estimate = rate / (lag + np.clip(0.5 * (left - right) / (left - 2 * peak + right), -1, 1))
cents = np.abs(1200 * np.log2(estimate / pitches[note[rows]]))
for name, audio in [("noisy", noisy), ("restored", restored)]:
    print(f"{name} SNR (dB): {10 * np.log10(np.sum(clean**2) / np.sum((audio - clean) ** 2)):.4f}")
print(f"frames in tune: {np.mean(cents < 50):.4f}, median error (cents): {np.median(cents):.4f}")
