"""Pulse compression, clutter cancellation and two-dimensional CFAR detection for a simulated surveillance radar."""

import numpy as np

rng = np.random.default_rng(55)
n_pulses, n_gates, n_chirp, n_targets = 128, 4096, 128, 40
t = np.arange(n_chirp) - n_chirp / 2
chirp = np.exp(1j * np.pi * 0.8 * t**2 / n_chirp)
matched = np.conj(np.fft.fft(chirp * np.hamming(n_chirp), n_gates))
pulses = np.arange(n_pulses + 1)


def complex_noise(*shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)


def box_sum(image, rows, cols):
    padded = np.pad(image, ((rows + 1, rows), (cols + 1, cols)), mode="wrap")
    table = padded.cumsum(axis=0).cumsum(axis=1)
    h, w = 2 * rows + 1, 2 * cols + 1
    return table[h:, w:] - table[:-h, w:] - table[h:, :-w] + table[:-h, :-w]


ground = 30 * complex_noise(n_gates) * np.exp(-np.arange(n_gates) / 900)
clutter = np.fft.ifft(np.fft.fft(ground) * np.fft.fft(chirp, n_gates))
n_training = 9 * 25 - 5 * 7
factor = n_training * (1e-6 ** (-1 / n_training) - 1)
found, strengths, false_alarms = [], [], 0
for _ in range(14):
    gates = rng.integers(50, n_gates - 2 * n_chirp, n_targets)
    doppler = rng.uniform(0.08, 0.92, n_targets)
    amplitudes = 0.09 * complex_noise(n_targets)
    echo = clutter + complex_noise(n_pulses + 1, n_gates)
    for gate, shift, amplitude in zip(gates, doppler, amplitudes):
        echo[:, gate : gate + n_chirp] += amplitude * np.outer(np.exp(2j * np.pi * shift * pulses), chirp)
    compressed = np.fft.ifft(np.fft.fft(np.diff(echo, axis=0), axis=1) * matched, axis=1)
    power = np.abs(np.fft.fft(compressed * np.hanning(n_pulses)[:, None], axis=0)) ** 2
    background = (box_sum(power, 4, 12) - box_sum(power, 2, 3)) / n_training
    hits = power > factor * background
    for axis in (0, 1):
        hits &= (power > np.roll(power, 1, axis)) & (power > np.roll(power, -1, axis))
    bins, cells = np.nonzero(hits)
    close = (np.abs(cells[:, None] - gates) <= 2) & (np.abs(bins[:, None] - doppler * n_pulses) <= 2)
    found.append(close.any(axis=0))
    false_alarms += np.count_nonzero(~close.any(axis=1))
    strengths.extend(10 * np.log10(power[hits] / background[hits]))

print(f"detection probability {np.mean(found):.4f}, false alarms {false_alarms}")
print(f"plot strength: median {np.median(strengths):.3f} dB, best {max(strengths):.3f} dB")
