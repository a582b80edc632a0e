"""How to switch off each rule and route of the pinned models, and the case that must notice."""

from math import inf

import numpy as np

from cnpserve.core.families.series.layout import Layout
from cnpserve.core.families.surface.measurements import as_repeats
from cnpserve.core.families.surface.partition import keys_of


def giving(value):
    return lambda *_: value


def argument(index):
    return lambda *given: given[index]


def under(package, *switches):
    return [(case, f"{package}.{target}", value) for case, target, value in switches]


SWITCHES = under(
    "families.frozen.series2",
    ("wild_run", "outliers.RANGES", inf),
    ("one_far_reading_among_many", "outliers.SINGLE_RANGES", 10),
    ("common_far_value", "outliers.CODE_RANGES", inf),
    ("loggers_code", "outliers.LOGGER_CODES", ()),
    ("new_level", "outliers.NEW_LEVEL", inf),
    ("ends_in_a_code", "outliers._is_code", giving(False)),
    ("rare_large_rain", "outliers.SPARSE_RANGES", 3),
    ("wild_value_among_merged_cells", "outliers.far_cells", giving(None)),
    ("rain", "limits._is_limit", giving(False)),
    ("rain", "limits.RARE_SHARE", 0),
    ("ceiling", "limits.PILE", inf),
    ("ceiling", "limits.CLOSEST_SHARE", 0),
    ("meter", "forecasting.running_total", giving(None)),
    ("meter", "drift.RATE_DOUBT", 0),
    ("meter_that_was_reset", "drift.MOST_RESETS", 0),
    ("seldom_moving_meter", "drift.FEWEST_CHANGES", inf),
    ("steady_trend", "forecasting.steady_trend", giving(None)),
)
SWITCHES += under(
    "families.series",
    ("lone_bump", "bumps.lone_bump", giving(None)),
    ("stray_past_a_window", "layout._within_window", lambda x, _: (0, len(x))),
    ("most_rows_lost", "forecasting.LEAST_FILLED", 0.6),
    ("random_times", "outlook.FEWEST_UNEVEN", inf),
    ("few_random_times", "outlook.FEWEST_UNEVEN", 0),
    ("sparse_daily_cycle", "smoothing.Smoother._missed_season", giving(None)),
    ("sparse_daily_cycle", "posterior.varies_in_phase", giving(False)),
    ("long_gap", "filling.SHORTEST_GAP", inf),
    ("known_period", "outlook.periods_in_steps", giving([])),
    ("months", "forecasting.WEEK", inf),
    ("office_hours", "phases.unseen", lambda *given: np.zeros(len(given[-1]))),
    ("office_hours", "posterior.UNSEEN_SPREAD", 0),
    ("near_and_far_ahead", "outlook.FIRST_STEP", 1e-9),
    ("handing_over", "outlook.widened", argument(0)),
    ("near_and_far_ahead", "forecasting.SHORTEST_REACH", 1024),
    ("near_and_far_ahead", "quantiles.TAIL_GROWTH", 1e-9),
    ("near_and_far_ahead", "outlook.Outlook.scores", lambda _, x, n, r: r.normal(size=(n, len(x)))),
    ("minutes", "outlook.Outlook._hourly_forecast", giving(None)),
    ("seconds", "outlook.FINE_REACH", inf),
    ("several_readings_a_step", "forecasting.widened", argument(0)),
    ("old_detail", "posterior.SeriesPosterior._with_profiles", argument(2)),
    ("old_detail", "interpolation.Interpolation.blurred", lambda _, x: np.zeros(len(x), bool)),
    ("old_detail", "interpolation._STRIDE", 4096),
    ("old_detail", "interpolation._ALL", -1),
    ("old_detail", "layout.OLD_CELLS", 256),
    ("bursts", "interpolation._burst_starts", giving(None)),
    ("replicates", "interpolation.REPLICATED", inf),
    ("nearly_straight", "smoothing.NEARLY_STRAIGHT", 0),
    ("exact_line", "outlook.is_exact", giving(False)),
    ("exact_line", "smoothing.closed_form", giving(None)),
    ("taken_over", "upgrading.Layout", lambda **_: Layout()),
) + under(
    "families.surface",
    ("stray_site", "screening._STRAY_EXTENTS", inf),
    ("stated_noise", "posterior.SurfacePosterior._stated_noise", 0.0),
    ("conflicting_repeats", "screening._CONFLICT", inf),
    ("uneven_repeats", "solving._GUESS_FREEDOM", 1e9),
    ("constant_y", "posterior.notice", lambda _, message: {"code": "", "message": message}),
    ("one_site", "posterior.SurfacePosterior._unseen", lambda _, x: 0 * x),
    ("constant_input", "posterior.SurfacePosterior._unseen", lambda _, x: 0 * x),
    ("far_targets", "posterior.FAR", 1e9),
    ("far_targets", "posterior.REACH", 1e9),
    ("far_targets_of_a_log", "posterior._LOG_REACH", 3.0),
    ("far_targets_of_a_log", "posterior._LOG_SPREADS", inf),
    ("skewed", "scaling._SKEW_MARGIN", 1e3),
    ("skewed_inputs", "scaling._KNOT_WIDTH", 1e3),
    ("skewed", "fitting._MOST_STEPS", 0),
    ("search", "posterior.SurfacePosterior._explores", giving(True)),
    ("patches", "surfaces.patches.cover", giving([])),
    ("patches", "measurements._ALL_KERNELS_UP_TO", inf),
    ("patches", "fitting._STAGES", (1000, 1000)),
    ("patches", "measurements._GROUP_SIZE", 0),
    ("merged_samples", "measurements.as_samples", as_repeats),
    ("merged_means", "measurements.as_means", giving(None)),
    ("merged_means", "posterior.CROWDED", inf),
    ("long_and_narrow", "posterior._SAME_UNITS", 1),
    ("half_the_globe", "posterior.WIDEST_DEGREES", inf),
    ("half_the_globe", "posterior.SurfacePosterior._project_around", giving(None)),
    ("field_taken_over", "upgrading.keys_of", lambda x, noise: keys_of(x.round(1), noise)),
    ("failed_runs", "failures.IN_EXPERIMENTS", 1e-300),
    ("stations_by_days", "short_lengths._LONGEST", 0),
    ("stations_with_levels", "stations.MOST_STATIONS", 0),
    ("dry_ground", "posterior.SurfacePosterior._limits", giving(np.array([-inf, inf]))),
    ("dry_ground", "posterior._LEAST_FREEDOM", 1e9),
    ("skewed_noise", "skewing._MOST_SMEARING", 0),
    ("heights", "driven.DrivenPosterior._with_doubt", argument(1)),
)
SWITCHES += under(
    "families.frozen.surface1",
    ("wild_and_odd_values", "outliers.outliers", lambda x, _: np.zeros((2, len(x)), bool)),
    ("peak_with_like_neighbours", "outliers._SUPPORT", inf),
)
SWITCHES += under(
    "timeline",
    ("stray_clocks", "strays.EXTENTS", inf),
    ("stray_clocks", "strays._ends_in_strays", giving(False)),
    ("resumed_after_an_outage", "strays.RESUMED", inf),
    ("jittered_clock", "spacing.ON_STEP", 1e-6),
    ("clocks_go_back", "clock.local", argument(0)),
    ("seconds_from_zero", "clock.counts_seconds", giving(False)),
    ("days", "cycles.cycles_in_steps", giving([])),
    ("months", "cycles.cycles_in_steps", giving([])),
)
SWITCHES += under(
    "families.series",
    ("many_glitches", "screening.MOST_LOOKS", 1),
    ("many_glitches", "inputs.DOUBTED", 1),
    ("only_zeros", "screened.ScreenedPosterior._is_constant", giving(False)),
    ("a_likely_floor", "screening.Screened.limited", argument(1)),
    ("just_taken_over", "screened.ScreenedPosterior._handing_over", giving(None)),
    ("driven", "drivers.influence.POWERS", (1,)),
    ("driven", "drivers.influence.BEYOND_DOUBT", 0),
    ("driven", "drivers.terms.BENDS", (0.5,)),
    ("driven", "drivers.regression.CARRIED_SHARES", (1.0,)),
    ("driven", "drivers.checking.FAR_OUTSIDE", inf),
    ("first_holiday", "drivers.influence.LIKE_SUNDAY", 0.5),
)
