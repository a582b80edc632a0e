"""cnp predict on maps: boundaries, and files that GDAL reads back."""

import json
from pathlib import Path

import numpy as np
import pandas
import pyogrio
import pyproj
import pytest
import rasterio
import rasterio.warp
import shapely
from PIL import Image

from cnpserve import CnpError
from support import ROOT

SURVEY = pandas.read_csv(ROOT / "examples/survey.csv")
UTM = SURVEY + np.array([500_000, 5_600_000, 0])
TRIANGLE = shapely.Polygon([(500_000, 5_600_000), (500_800, 5_600_000), (500_000, 5_600_600)])
TO_DEGREES = pyproj.Transformer.from_crs(32631, 4326, always_xy=True)
MAP = "--x east north --y lead --crs EPSG:32631"


def write_boundary(shape):
    Path("site.geojson").write_text(shapely.to_geojson(shape))


def sites(result):
    return np.array([list(row.values())[:2] for row in result.rows], float)


def across_the_dateline():
    longitude = (176 + SURVEY["east"] / 100 + 180) % 360 - 180
    return {"lon": longitude, "lat": SURVEY["north"] / 100, "lead": SURVEY["lead"]}


def test_a_geotiff_has_each_answer_at_its_own_place_and_none_outside_the_site(run):
    table, flags = UTM, f"{MAP} --inside site.geojson --grid 12 --above 50"
    write_boundary(shapely.transform(TRIANGLE, TO_DEGREES.transform, interleaved=False))
    rows = pandas.DataFrame(run("predict", table, flags).rows, dtype=float)
    run("predict", table, f"{flags} --output map.tif --plot map.png")
    with rasterio.open("map.tif") as raster:
        assert raster.crs.to_epsg() == 32631
        assert raster.descriptions == ("mean", "variance", "lower", "upper", "above")
        np.testing.assert_allclose(list(raster.sample(rows.to_numpy()[:, :2])), rows.iloc[:, 2:])
        assert raster.read(1, masked=True).count() == len(rows) < 80
    assert Image.open("map.png").width > 3 * Image.open("map.png").height


def test_suggestions_lie_inside_the_site_and_gdal_reads_them_in_degrees(run):
    write_boundary(TRIANGLE)
    run("predict", UTM, f"{MAP} --inside site.geojson --suggest 8 --output next.geojson")
    layer, _, geometry, fields = pyogrio.raw.read("next.geojson")
    east, north = fields[:2]
    assert layer["crs"] == "EPSG:4326" and list(layer["fields"][:3]) == ["east", "north", "mean"]
    assert len(east) == 8 and shapely.contains_xy(TRIANGLE, east, north).all()
    found = shapely.get_coordinates(shapely.from_wkb(geometry))
    np.testing.assert_allclose(found.T, TO_DEGREES.transform(east, north), atol=1e-9)


def test_targets_are_taken_by_name_and_are_the_candidates_of_a_search(run):
    Path("roads.csv").write_text("name,north,east\na,10,700\nb,300,20\nc,590,400\n")
    flags, roads = "--x east north --targets roads.csv", [[700, 10], [20, 300], [400, 590]]
    assert sites(run("predict", SURVEY, flags)).tolist() == roads
    assert all(
        site in roads for site in sites(run("predict", SURVEY, f"{flags} --suggest 2")).tolist()
    )


def test_a_grid_or_a_search_keeps_to_its_bounds(run):
    for way in ("--grid 3", "--suggest 3"):
        found = sites(run("predict", SURVEY, f"--x east north --bounds -50,0 600,700 {way}"))
        assert ((found >= [-50, 600]) & (found <= [0, 700])).all()


def test_a_grid_across_the_dateline_has_true_longitudes_and_one_raster(run):
    found = sites(run("predict", across_the_dateline(), "--coordinates lonlat --grid 3"))
    assert np.unique(found[:, 0].round()).tolist() == [-180, -176, 176]
    run("predict", across_the_dateline(), "--crs EPSG:4326 --grid 9 --output map.tif")
    with rasterio.open("map.tif") as raster:
        assert 175 < raster.bounds.left < raster.bounds.right < 185


def test_a_transect_has_each_target_once(run):
    assert len(run("predict", SURVEY.assign(north=5), "--x east north --grid 3").rows) == 3


def test_axes_that_seem_swapped_draw_a_warning(run):
    table = (SURVEY / 100).set_axis(["Latitude", "Longitude", "lead"], axis=1)
    assert "longitude first" in run("predict", table, "--coordinates lonlat --at 1,1").stderr
    swapped = run("predict", UTM, "--x north east --crs EPSG:32631 --grid 1")
    assert "outside the area" in swapped.stderr


def test_a_grid_of_targets_with_a_driver_is_a_geotiff_in_any_order_and_with_holes(run):
    rng = np.random.default_rng(0)
    table = UTM.assign(height=rng.random(len(UTM))).eval("lead = 10 * height + east / 1000")
    cells = rng.permutation(np.delete(np.mgrid[:8, :6].reshape(2, -1).T, [0, 9, 10], 0))
    places = (cells * [100 / 3, 90] + [500_100, 5_600_050]).round(1)
    grid = pandas.DataFrame(places, columns=["east", "north"]).assign(height=rng.random(45))
    grid.to_csv("grid.csv", index=False)
    flags = f"{MAP} --drivers height --targets grid.csv --output map.tif"
    run("predict", table, f"{flags} --plot map.png")
    with rasterio.open("map.tif") as raster:
        assert raster.shape == (6, 8) and raster.read(1, masked=True).count() == 45
        found = np.array(list(raster.sample(places)))[:, 0]
    np.testing.assert_allclose(found, 10 * grid["height"] + grid["east"] / 1000, atol=0.1)
    table.to_csv("grid.csv", index=False)
    with pytest.raises(CnpError, match="even steps"):
        run("predict", table, flags)


def test_a_sites_mean_is_that_of_its_map_inside_the_boundary(run):
    write_boundary(TRIANGLE)
    flags = f"{MAP} --inside site.geojson --grid 12"
    means = [float(row["mean"]) for row in run("predict", UTM, flags).rows]
    (row,) = run("predict", UTM, f"{flags} --aggregate mean").rows
    assert int(row["targets"]) == len(means) < 80
    assert float(row["lower"]) < float(row["mean"]) == pytest.approx(np.mean(means))


def test_rain_is_unlikely_where_every_gauge_is_dry(run):
    table = pandas.read_csv(ROOT / "tests/tools/files/dry-ground.csv")
    found = run("predict", table, "--x e n --y rain --at 95,10 --above 0 --y-min 0")
    assert float(found.rows[0]["above"]) < 0.1


def test_a_map_without_a_crs_draws_a_warning(run):
    assert "--crs" in run("predict", SURVEY, "--x east north --grid 2 --output map.tif").stderr


@pytest.mark.parametrize(
    ("boundary", "flags", "words"),
    [
        (shapely.to_geojson(shapely.box(3, 50, 4, 51)), "", "Give the data's --crs"),
        (shapely.to_geojson(shapely.Point(3, 50)), "", "no polygon"),
        (json.dumps([1]), "", "not GeoJSON"),
        (shapely.to_geojson(TRIANGLE), "--crs EPSG:1", "not a known CRS"),
        (shapely.to_geojson(TRIANGLE), "--at 1,2", "No target lies inside"),
        (shapely.to_geojson(TRIANGLE), "--suggest 1 --output o.tif", "one grid"),
    ],
)
def test_a_map_that_cannot_be_made_says_why(run, boundary, flags, words):
    Path("site.geojson").write_text(boundary)
    with pytest.raises(CnpError, match=words):
        run("predict", UTM, f"--x east north --inside site.geojson {flags}")


def test_a_system_whose_axes_point_south_and_west_lands_in_the_right_place(run):
    table, flags = pandas.read_csv(ROOT / "tests/tools/files/krovak.csv"), "--y z --crs EPSG:5513"
    prague = shapely.box(14.43, 50.1, 14.47, 50.13)
    run("predict", table, f"--x e n {flags} --grid 4 --output o.geojson")
    _, _, geometry, fields = pyogrio.raw.read("o.geojson")
    points = shapely.from_wkb(geometry)
    assert shapely.contains(prague, points).all()

    run("predict", table, f"--x e n {flags} --grid 4 --output o.tif")
    with rasterio.open("o.tif") as raster:
        places = rasterio.warp.transform(
            "EPSG:4326", raster.crs, *shapely.get_coordinates(points).T
        )
        np.testing.assert_allclose(
            np.ravel(list(raster.sample(np.transpose(places), 1))), fields[2]
        )

    write_boundary(prague)
    assert (
        "leaves out" not in run("predict", table, f"--x e n {flags} --inside site.geojson").stderr
    )
    assert "outside the area" in run("predict", table, f"--x n e {flags} --grid 1").stderr


@pytest.mark.parametrize("flags", ["--coordinates lonlat", ""])
def test_a_stray_point_does_not_set_the_grid(run, flags):
    table = pandas.read_csv(ROOT / "tests/tools/files/no-gps-fix.csv")
    result = run("predict", table, f"--x lon lat --y mm --grid 2 {flags}")
    assert np.unique(sites(result)[:, 0].round(2)).tolist() == [6.68, 6.70]
    assert "stray_points" in result.stderr


def test_a_stray_time_does_not_set_the_grid(run):
    result = run("predict", {"t": [0, *range(10**6, 10**6 + 40)], "y": range(41)}, "--grid 2")
    assert [row["t"] for row in result.rows] == ["1000000", "1000039"]
    assert "stray_points" in result.stderr


def test_zeros_under_a_logarithm_are_not_advised_to_be_left_out(run):
    table = {"east": range(4), "north": [0, 2, 1, 3], "lead": [3, 0, 0, 8]}
    with pytest.raises(CnpError, match=r"line 3 has 0\. .*raise the answer.*--y-min 0"):
        run("predict", table, "--x east north --y lead --transform log")
