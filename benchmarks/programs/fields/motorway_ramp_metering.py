"""Cell transmission model of a motorway rush hour, comparing ramp metering set points over many demand days."""

import numpy as np

rng = np.random.default_rng(22)
n_days, n_cells, dx, dt = 60, 240, 0.15, 4 / 3600
free_speed, wave_speed, lane_capacity = 110.0, 20.0, 2000.0
lanes = np.full(n_cells, 3.0)
lanes[205:220] = 2.5
capacity = lane_capacity * lanes
critical = capacity / free_speed
jam = critical + capacity / wave_speed
on_ramps = np.arange(20, 201, 30)
exit_share = np.zeros(n_cells)
exit_share[on_ramps - 8] = 0.1
main_peak = rng.normal(4700, 300, n_days)
ramp_peak = rng.gamma(25, 26, (n_days, len(on_ramps)))


def rush_hour(set_point):
    density = np.zeros((n_days, n_cells))
    queue, entry_queue = np.zeros_like(ramp_peak), np.zeros(n_days)
    rate = np.full_like(ramp_peak, 1500.0)
    hours, waiting, km = np.zeros((3, n_days))
    for step in range(round(4 / dt)):
        profile = 0.35 + 0.65 * np.exp(-(((step * dt - 1.6) / 0.9) ** 2))
        sending = np.minimum(free_speed * density, capacity)
        receiving = np.minimum(wave_speed * (jam - density), capacity)
        if set_point is not None and step % 15 == 0:
            error = set_point * critical[on_ramps + 2] - density[:, on_ramps + 2]
            rate = np.clip(rate + 15 * error, 200, 1500)
        merging = np.minimum(np.minimum(profile * ramp_peak + queue / dt, rate), 0.3 * receiving[:, on_ramps])
        receiving[:, on_ramps] -= merging
        entering = np.minimum(profile * main_peak + entry_queue / dt, receiving[:, 0])
        outflow = sending.copy()
        outflow[:, :-1] = np.minimum(sending[:, :-1], receiving[:, 1:] / (1 - exit_share[:-1]))
        inflow = np.column_stack([entering, (outflow * (1 - exit_share))[:, :-1]])
        inflow[:, on_ramps] += merging
        density += dt / dx * (inflow - outflow)
        queue += dt * (profile * ramp_peak - merging)
        entry_queue += dt * (profile * main_peak - entering)
        hours += dt * dx * density.sum(axis=1)
        waiting += dt * (queue.sum(axis=1) + entry_queue)
        km += dt * dx * outflow.sum(axis=1)
    return km / hours, hours + waiting


for set_point in (None, 1.0, 0.85):
    speed, total = rush_hour(set_point)
    median, bad_day = np.percentile(total, [50, 90])
    print(f"set point {set_point}: {speed.mean():.2f} km/h, vehicle hours median {median:.1f}, p90 {bad_day:.1f}")
