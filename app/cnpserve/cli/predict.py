"""cnp predict: its flags. The work is in `predicting`, which is slower to import."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cnpserve.cli.loading import Loading
from cnpserve.cli.options import (
    By,
    Columns,
    Drivers,
    File,
    Modelling,
    Noise,
    split,
    with_flag_groups,
)
from cnpserve.cli.output import GEOJSON, GEOTIFF, PICTURES, TABLES, require_writable, say
from cnpserve.cli.places import Places
from cnpserve.core.aggregating import Aggregate
from cnpserve.core.requests import MOST_QUANTILES
from cnpserve.core.values import number
from cnpserve.errors import InvalidError
from cnpserve.extras import require_extra


def _levels(texts: list[str] | None) -> list[float] | None:
    levels = sorted({number(text, "--quantiles") for text in split(texts)})
    if len(levels) > MOST_QUANTILES or not all(0 < level < 1 for level in levels):
        raise InvalidError(
            f"--quantiles takes up to {MOST_QUANTILES} levels between 0 and 1, as in 0.1 0.9."
        )
    return levels or None


@with_flag_groups
def predict(
    file: File,
    columns: Columns,
    modelling: Modelling,
    places: Places,
    loading: Loading,
    by: By = None,
    noise: Noise = None,
    drivers: Drivers = None,
    interval: Annotated[float, Option(help="The share between lower and upper.")] = 0.9,
    quantiles: Annotated[list[str] | None, Option(help="Add these quantiles: 0.1 0.9.")] = None,
    above: Annotated[float | None, Option(help="Add the chance that y exceeds this.")] = None,
    latent: Annotated[
        bool, Option("--latent", help="Describe the function itself, without the noise.")
    ] = False,
    aggregate: Annotated[
        Aggregate | None, Option(help="One row for each series: its targets' sum or mean.")
    ] = None,
    output: Annotated[
        Path | None, Option(help=".csv, .tsv, .geojson or .tif. Default: standard output.")
    ] = None,
    plot: Annotated[Path | None, Option(help="Draw a picture: .png, .svg or .pdf.")] = None,
) -> None:
    """Predict from a file's points and write CSV or a map. It needs no server."""
    from cnpserve.analysis.answering import Question
    from cnpserve.cli.limits import Limit
    from cnpserve.cli.planning import with_untried_choices
    from cnpserve.cli.predicting import Job
    from cnpserve.cli.saving import Saver
    from cnpserve.parsing.doubts import WILD_VALUES

    loading.require_complete(several=bool(by))
    if not 0 < interval < 1:
        raise InvalidError("--interval must lie between 0 and 1, as in 0.9.")
    threshold = None if above is None else number(above, "--above")
    question = Question(interval, _levels(quantiles), threshold, latent, aggregate)
    if places.suggest and (aggregate or drivers):
        raise InvalidError(f"--suggest does not take --{'aggregate' if aggregate else 'drivers'}.")
    if aggregate and output and output.suffix.lower() in GEOJSON + GEOTIFF:
        raise InvalidError(f"--aggregate gives one row, and {output} is a map. Write a .csv.")
    for source in filter(None, [file, places.targets, places.inside]):
        require_writable(source, output, TABLES + GEOJSON + GEOTIFF)
        require_writable(source, plot, PICTURES)
    if plot:
        require_extra("plot", "--plot")

    modelling = places.implied(modelling)
    axes = 2 if places.crs or places.inside else modelling.axes()
    limited = tuple(Limit.of(text).subject for text in places.limit or ())
    reading = columns.reading(file, axes, by, noise, drivers, (WILD_VALUES,), axes == 1, limited)
    reading = with_untried_choices(reading, places, columns.dialect())
    modelling = modelling.settled(reading, bool(limited))
    if places.goal != "explore" or modelling.is_surface(len(reading.x_names)):
        # Among a few runs a model may take a slip of the pen for the peak, and send all there.
        for doubt in reading.warnings:
            if doubt.code == WILD_VALUES:
                say(f"warning: {doubt.message}")
    saver = Saver(output, reading, places, modelling)
    job = Job(reading, columns.dialect(), modelling, places, question)
    saver.require_room_for(job.targets)
    if loading.url:
        if reading.outcomes:
            raise InvalidError("With --url, --limit takes only sums of --x. Drop one of the two.")
        job.load(loading)
        if not (places.given or output or plot or quantiles or aggregate or above is not None):
            job.remarks.say()
            return
    results = job.answer(plotted=bool(plot))
    job.remarks.say()
    saver.save(results, question)
    if plot:
        job.plot(plot)
