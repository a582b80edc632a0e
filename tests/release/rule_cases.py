"""Awkward data that reaches each rule and route of the models in `RULE_CASES`.

A case draws from a generator of its own, so adding one changes no other.
"""

from typing import NamedTuple

import numpy as np

HOUR, DAY = 3600.0, 86400.0
START = 1704067200.0
"""Monday 1 January 2024, in UTC."""


class Case(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    targets: np.ndarray
    options: dict = {}  # noqa: RUF012
    noise: np.ndarray | None = None
    extras: tuple = ()
    """What else to record: `samples`, `z`, `latent` or `suggestion`."""
    made_by: str | None = None
    """An earlier version whose session this one takes over."""
    drivers: dict = {}  # noqa: RUF012
    """Each one's values at x, and then at the targets."""


EARLIER = {"curve@3": "curve@2", "surface@2": "surface@1", "field@3": "field@2"}
"""Each shares its routes with the version before it."""
RULE_CASES = {reference: {} for pair in EARLIER.items() for reference in pair}


def case_of(*references):
    def register(function):
        for reference in references:
            RULE_CASES[reference][function.__name__] = function
        return function

    return register


curve, third_curve = case_of("curve@2", "curve@3"), case_of("curve@3")
surface, field = case_of("surface@1", "surface@2"), case_of("field@2", "field@3")


def daily(rng, count, step=HOUR, start=START):
    x = start + step * np.arange(count)
    return x, 20 + 4 * np.sin(2 * np.pi * x / DAY) + rng.normal(0, 0.4, count)


def after(x, steps, step=HOUR):
    return x.max() + step * np.array(steps, float)


def forecast(x, y, steps=(1, 7, 30), **more):
    return Case(x, y, after(x, steps), **more)


def spoiled(rng, count, rows, value):
    x, y = daily(rng, count)
    y[rows] = value
    return Case(x, y, np.append(x[rows][-1], after(x, [1, 7])))


# curve: values that are left out


@curve
def wild_run(rng):
    return spoiled(rng, 150, [90, 91], [400, 420])


@curve
def one_far_reading_among_many(rng):
    return spoiled(rng, 400, [300], 70)


@curve
def common_far_value(rng):
    return spoiled(rng, 200, np.arange(10, 190, 15), -777)


@curve
def loggers_code(rng):
    x, y = daily(rng, 200)
    y = 30 * y
    y[10:190:15] = 999
    return forecast(x, y)


@curve
def new_level(rng):
    return spoiled(rng, 300, [-4, -3, -2, -1], [400, 401, 399, 402])


@curve
def ends_in_a_code(rng):
    return spoiled(rng, 300, [-4, -3, -2, -1], 500)


@curve
def wild_value_among_merged_cells(rng):
    return spoiled(rng, 5000, [700], 1e5)


@curve
def rare_large_rain(rng):
    x, y = daily(rng, 300)[0], np.zeros(300)
    y[20:290:14], y[150] = rng.uniform(0.2, 1, 20), 30
    return forecast(x, y)


@curve
def stray_clocks(rng):
    x, y = daily(rng, 200)
    return Case(np.r_[0.0, x, x[-1] + 400 * DAY], np.r_[20, y, 20], after(x, [-3.5, 1, 7]))


@curve
def resumed_after_an_outage(rng):
    x, y = daily(rng, 204)
    x[-4:] += 60 * DAY
    return forecast(x, y, (1, 7))


@curve
def stray_past_a_window(rng):
    x, y = daily(rng, 300)
    return Case(np.r_[x, x[-1] + 6 * DAY], np.r_[y, 25], after(x, [1, 7]), {"window": 5 * DAY})


# curve: limits and drifts


@curve
def rain(rng):
    x = daily(rng, 400)[0]
    return forecast(x, rng.exponential(2, 400) * (rng.random_sample(400) < 0.2), extras=("z",))


@curve
def ceiling(rng):
    x, y = daily(rng, 300)
    return forecast(x, np.minimum(y, 22.5), (1, 7, 18))


@curve
def meter(rng):
    x, y = daily(rng, 400)
    return forecast(x, (y * rng.exponential(1, 400)).cumsum(), (1, 7, 200))


@curve
def meter_that_was_reset(rng):
    x, y = daily(rng, 400)
    y = y.cumsum()
    y[250:] -= y[249]
    return forecast(x, y)


@curve
def seldom_moving_meter(rng):
    x = daily(rng, 600)[0]
    return forecast(x, (rng.exponential(1, 600) * (rng.random_sample(600) < 0.2)).cumsum())


@curve
def steady_trend(rng):
    x, y = daily(rng, 400)
    return forecast(x, y + 0.1 * np.arange(400) + 2e-5 * np.arange(400) ** 2, (1, 30, 300))


# curve: steps, clocks and cycles


@curve
def most_rows_lost(rng):
    x, y = daily(rng, 700)
    kept = rng.random_sample(700) < 0.4
    return forecast(x[kept], y[kept])


@curve
def jittered_clock(rng):
    x, y = daily(rng, 200)
    return forecast(x + rng.uniform(-100, 100, 200), y)


@curve
def random_times(rng):
    x, y = daily(rng, 3000, 360.0)
    kept = np.sort(rng.choice(3000, 200, replace=False))
    return forecast(x[kept] + rng.uniform(0, 360, 200), y[kept])


@curve
def few_random_times(rng):
    x = START + np.sort(rng.uniform(0, 30 * DAY, 40))
    return forecast(x, np.sin(2 * np.pi * x / DAY) + rng.normal(0, 0.5, 40))


@curve
def sparse_daily_cycle(rng):
    x = START + np.sort(rng.uniform(0, 90 * DAY, 20))
    return forecast(x, np.sin(2 * np.pi * x / DAY) + rng.normal(0, 0.1, 20))


@curve
def long_gap(rng):
    x, y = daily(rng, 400)
    kept = np.r_[:370, 395:400]
    return forecast(x[kept], y[kept])


@curve
def clocks_go_back(rng):
    x = 1729990800 + HOUR * np.arange(-300, 30)
    local = x + np.where(x < 1729990800, 2, 1) * HOUR
    y = 10 * (local % DAY // HOUR == 9) + np.sin(2 * np.pi * local / DAY) + rng.normal(0, 0.2, 330)
    return forecast(x, y, (1, 2, 3, 26), options={"timezone": "Europe/Paris"})


@curve
def seconds_from_zero(rng):
    return forecast(*daily(rng, 60, start=0.0))


@curve
def known_period(rng):
    x = np.arange(45.0)
    y = np.sin(2 * np.pi * x / 17) + rng.normal(0, 0.3, 45)
    return Case(x, y, after(x, [1, 9], 1), {"periods": [17.0]})


@curve
def days(rng):
    x = START + DAY * np.arange(60)
    return Case(x, 3 * (np.arange(60) % 7 > 4) + rng.normal(0, 1, 60), after(x, [1, 9], DAY))


@curve
def months(rng):
    x = np.arange("2018-01", "2023-03", dtype="datetime64[M]").astype("datetime64[s]").astype(float)
    y = np.sin(np.arange(len(x)) * np.pi / 6) + rng.normal(0, 0.2, len(x))
    return Case(x[:-3], y[:-3], x[-3:])


@curve
def office_hours(rng):
    x, y = daily(rng, 24 * 25)
    kept = (x % DAY >= 9 * HOUR) & (x % DAY <= 17 * HOUR) & ((x - START) // DAY % 7 < 5)
    return forecast(x[kept], y[kept], (-12, 2, 8, 18, 42))


# curve: who answers where


@curve
def near_and_far_ahead(rng):
    return forecast(*daily(rng, 100), (0.3, 1, 2.5, 140, 180, 900), extras=("samples", "z"))


@curve
def handing_over(rng):
    x = np.arange(200.0)
    return Case(x, np.sin(x / 9) + rng.normal(0, 0.05, 200), after(x, [250, 350], 1))


@curve
def minutes(rng):
    x, y = daily(rng, 4000, 60.0)
    return forecast(x, y, (0.1, 12, 30, 110))


@curve
def seconds(rng):
    x, y = daily(rng, 20_000, 10.0)
    return forecast(x, y, (0.1, 1.5, 2.5))


@curve
def several_readings_a_step(rng):
    x, y = daily(rng, 100)
    return forecast(x.repeat(3), y.repeat(3) + rng.normal(0, 2, 300))


@curve
def old_detail(rng):
    x, y = daily(rng, 12_000)
    return Case(x, y, np.r_[x[[500, 506, 8800, 9500, 11_000, 11_900]], x[-1] + 300 * DAY])


@curve
def lone_bump(rng):
    x = np.arange(20.0)
    y = np.sin(x / 4) + 0.8 * (x == 9) + rng.normal(0, 0.005, 20)
    return Case(x, y, np.array([8.5, 9, 12.5]), extras=("samples",))


@curve
def bursts(rng):
    x = (100 * np.arange(5)[:, None] + 0.1 * np.arange(8)).ravel()
    return Case(x, rng.normal(0, 2, 5).repeat(8) + rng.normal(0, 0.1, 40), np.array([50, 200.3]))


@curve
def replicates(rng):
    x = np.arange(5.0).repeat(4)
    return Case(x, rng.normal(0, 3, 5).repeat(4) + rng.normal(0, 0.01, 20), np.array([1, 2.1, 2.5]))


@curve
def nearly_straight(rng):
    x = np.arange(60.0)
    return Case(x, 5 * x + np.sin(x / 2) + rng.normal(0, 0.05, 60), np.array([-20, 10.5, 30.5]))


@curve
def exact_line(rng):
    x = np.arange(30.0)
    return Case(x, 3 - 2 * x, np.array([10.5, 31, 60]))


@curve
def taken_over(rng):
    x, y = daily(rng, 4000)
    return Case(x, y, np.append(x[100], after(x, [1, 7])), made_by="curve@1")


# curve: what version 3 adds


@third_curve
def many_glitches(rng):
    return spoiled(rng, 2500, np.sort(rng.choice(2490, 90, replace=False)), 85)


@third_curve
def only_zeros(rng):
    return forecast(START + HOUR * np.arange(24), np.zeros(24))


@third_curve
def a_likely_floor(rng):
    x, y = daily(rng, 48)
    return Case(x, np.maximum(y - 18, 0), x[:-1:4] + 1800)


@third_curve
def sunshine(rng):
    x, y = daily(rng, 400)
    return Case(x, np.maximum(y - 21, 0), np.append(x[-40:-16:2] + 1800, after(x, [1, 7])))


@third_curve
def just_taken_over(rng):
    return forecast(*daily(rng, 5000), made_by="curve@1")


@third_curve
def driven(rng):
    x, y = daily(rng, 806)
    heat, price = rng.normal(0, 0.3, 806).cumsum(), rng.normal(0, 1, 806)
    y = y * np.exp(0.2 * np.abs(heat) - 0.05 * price)
    heat[rng.random_sample(806) < 0.1] = np.nan
    heat[800:] = heat[np.isfinite(heat)].max() + np.array([-2, -1, 0, 1, 9, np.nan])
    drivers = {"heat": heat, "price": price}
    return Case(x[:800], y[:800], x[800:], {"drivers": list(drivers)}, drivers=drivers)


@third_curve
def first_holiday(rng):
    x, y = daily(rng, 24 * 22)
    y = y * np.where((x - START) // DAY % 7 < 5, 3, 1)
    return forecast(x, y, options={"holidays": ["2024-01-23"]})


# surface and field


def hills(rng, count, axes=2, noise=0.05):
    x = rng.random_sample((count + 3, axes))
    y = np.sin(5 * x[:, 0]) * np.cos(3 * x[:, 1]) + x[:, -1] + rng.normal(0, noise, len(x))
    return Case(x[3:], y[3:], x[:3])


both = case_of("surface@1", "surface@2", "field@2", "field@3")
second_surface, third_field = case_of("surface@2"), case_of("field@3")


@both
def stray_site(rng):
    case = hills(rng, 30)
    case.x[4] = 500
    return case


@both
def wild_and_odd_values(rng):
    case = hills(rng, 60)
    case.y[[4, 9]] = -9999, 14
    return case


@both
def peak_with_like_neighbours(rng):
    case = hills(rng, 60)
    case.x[4:6], case.y[4:6] = [[0.5, 0.5], [0.501, 0.5]], [200, 190]
    return case


@both
def stated_noise(rng):
    case, noise = hills(rng, 30), rng.uniform(0.02, 0.2, 30)
    noise[0] = 50
    return case._replace(noise=noise, extras=("latent",))


@both
def conflicting_repeats(rng):
    case = hills(rng, 30)
    case.x[1], case.y[1] = case.x[0], case.y[0] + 2
    return case._replace(noise=np.full(30, 0.01), targets=case.x[:1])


@both
def uneven_repeats(rng):
    x, y, targets, *_ = hills(rng, 20)
    x = x.repeat(4, 0)
    return Case(x, y.repeat(4) + rng.normal(0, 0.5, 80) * x[:, 0] ** 2, targets)


@both
def constant_y(rng):
    return hills(rng, 12)._replace(y=np.full(12, 7.5))


@both
def one_site(rng):
    return Case(np.ones((4, 2)), rng.normal(5, 1, 4), np.array([[1, 1], [2, 3.0]]))


@both
def constant_input(rng):
    case = hills(rng, 20)
    case.x[:, 1] = 0.5
    return case


@both
def far_targets(rng):
    return hills(rng, 30)._replace(targets=np.array([[1.1, 0.5], [2, 0.5], [9, 9]]))


@both
def far_targets_of_a_log(rng):
    case = far_targets(rng)
    return case._replace(y=np.exp(case.y), options={"transform": "log"})


@both
def skewed(rng):
    case = hills(rng, 40)
    return case._replace(y=np.exp(2 * case.y))


@surface
def skewed_inputs(rng):
    case = hills(rng, 40)
    return Case(np.exp(5 * case.x), case.y, np.exp(5 * case.targets))


@both
def search(rng):
    return hills(rng, 15)._replace(targets=rng.random_sample((6, 2)), extras=("suggestion",))


@both
def patches(rng):
    return hills(rng, 700)


@surface
def merged_samples(rng):
    return hills(rng, 8000, 5, noise=0)


@field
def merged_means(rng):
    return hills(rng, 40_000, noise=0.5)


@field
def long_and_narrow(rng):
    case = hills(rng, 25)
    return case._replace(x=case.x * [6, 1], targets=np.r_[case.targets * [6, 1], [[3, 1.8]]])


@field
def half_the_globe(rng):
    x, y, targets, *_ = hills(rng, 30)
    box = np.array([120, 70])
    return Case(x * box + [120, 0], y, targets * box + [120, 0], {"coordinates": "lonlat"})


@field
def field_taken_over(rng):
    return hills(rng, 100)._replace(made_by="field@1")


@second_surface
def failed_runs(rng):
    case = hills(rng, 30)
    case.y[[4, 9, 20]] = 30, 50, 90
    return case


@second_surface
def stations_by_days(rng):
    day = np.arange(150).repeat(5)
    x = np.column_stack([np.tile(rng.random_sample((5, 2)), (150, 1)), day])
    y = rng.normal(size=150)[day] + x[:, 0] + rng.normal(0, 0.05, len(x))
    hidden = np.arange(len(x)) % 251 == 7
    return Case(x[~hidden], y[~hidden], x[hidden])


@second_surface
def stations_with_levels(rng):
    day, station = (each.ravel() for each in np.mgrid[:30, :14])
    x = np.column_stack([rng.random_sample((14, 2))[station], day])
    y = rng.normal(size=30)[day] + rng.normal(size=14)[station] + rng.normal(0, 0.1, len(x))
    hidden = (station == 13) | (np.arange(len(x)) == 100)
    return Case(x[~hidden], y[~hidden], x[[100, 111, 419]])


@third_field
def dry_ground(rng):
    case = hills(rng, 50)
    return case._replace(y=(case.y - 0.5).clip(0), extras=("latent", "samples"))


@third_field
def skewed_noise(rng):
    case = hills(rng, 60, noise=0.7)
    return case._replace(y=np.exp(case.y))


@third_field
def heights(rng):
    x, y, targets, *_ = hills(rng, 50)
    height = rng.normal(size=53)
    y = y + height[:50]
    height[[3, 8, 52]] = np.nan
    return Case(x, y, targets, {"drivers": ["height"]}, drivers={"height": height})
