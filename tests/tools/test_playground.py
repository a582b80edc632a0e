"""The playground, as its users meet it. Screenshots are left in each test's temporary folder."""

import io
import re
import time

import numpy as np
import pandas
import pytest
from PIL import Image, ImageDraw
from playground_visit import DESKTOP, MARKUP, PHONE, Visit
from playwright.sync_api import expect, sync_playwright

from benchmarks.processes import Service
from support import ROOT, STROKES, add, cnp, needs

CO2 = ROOT / "examples" / "co2.csv"
SURVEY = ROOT / "examples" / "survey.csv"
PLOT = "#plot .border"
SEVEN = [[(0.2, 0.22), (0.8, 0.22), (0.42, 0.82)]]


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    path = needs("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*quiet, "--disable-gpu"])


@pytest.fixture
def visit(browser, sqlite_service, tmp_path):
    visits = []

    def begin(tab, screen=DESKTOP, service=sqlite_service, beside=None):
        """With `beside`, in another tab of that visitor's browser."""
        context = beside.page.context if beside else browser.new_context(**screen)
        visits.append(Visit(context, service, tab))
        return visits[-1]

    yield begin
    for each in visits:
        each.page.screenshot(path=tmp_path / "page.png")
    for each in visits:
        each.page.context.close()
        assert not each.faults


def numbers_in(text):
    return [float(each.replace(",", "")) for each in re.findall(r"-?\d[\d,]*\.?\d*", text)]


def csv(**columns):
    return pandas.DataFrame(columns).to_csv(index=False)


def picked(user, tab):
    return user.texts(f"#{tab} .columns option:checked")


def lies_inside(user, inner, outer):
    [box], parts = (user.boxes(each).to_dict("records") for each in (outer, inner))
    return bool(parts) and all(
        part[low] >= box[low] - 1 and part[high] <= box[high] + 1
        for part in parts
        for low, high in (("left", "right"), ("top", "bottom"))
    )


def test_clicks_edit_a_sketch_which_curl_repeats_and_a_reload_keeps(visit):
    user = visit("curve")
    user.click("#curve-clear")
    lines, axis = [], user.boxes("#plot .y-tick")
    for place in [(0.2, 0.05), (0.5, 0.95), (0.7, 0.5)]:
        user.draw(PLOT, [[place]])
        lines.append(user.page.get_attribute("#plot .mean", "d"))
        assert user.boxes("#plot .y-tick").equals(axis)
    assert len(set(lines)) == user.held() == 3
    assert "rough guess" in user.text("#curve-warnings")
    assert "_" not in user.text("#curve-warnings")
    for label in ("#plot .x-tick >> nth=1", "#plot .y-tick >> nth=1"):
        user.click(label)
    assert user.held() == 3

    *_, across, down = numbers_in(user.page.get_attribute("#plot .dots", "d").replace(",", " "))[
        :-1
    ]
    user.click(PLOT, position={"x": across, "y": down})
    user.assert_pasting_repeats("mean")
    assert user.held() == 2
    user.reload()
    assert user.page.get_attribute("#plot .mean", "d") == lines[1]
    user.click("#curve-samples")
    assert user.page.locator("#plot .sample").count() == 3


def test_a_lost_reply_or_a_lost_network_leaves_page_and_session_agreeing(visit):
    user = visit("curve", PHONE)
    page, before, keys = user.page, user.held(), []

    def lose_the_first_reply(route):
        keys.append(route.request.headers["idempotency-key"])
        reply = route.fetch()
        route.fulfill(response=reply) if len(keys) > 1 else route.abort()

    page.route("**/context", lose_the_first_reply)
    user.draw(PLOT, [[(0.1, 0.1)]])
    assert keys == [keys[0]] * 2
    assert user.held() == before + 1

    held_back = []
    page.route("**/context", lambda route: held_back.append(route))
    page.touchscreen.tap(*user.at(PLOT, 0.3, 0.1))
    expect(page.locator("#busy")).to_be_visible()
    held_back[0].fetch()  # It arrives, and then the network goes before its reply does.
    page.context.set_offline(True)
    held_back[0].abort()
    user.settle()
    page.unroute_all()
    user.draw(PLOT, [[(0.5, 0.1)]])
    assert "not up to date" in user.text("#error")
    user.assert_in_view("#error", "#retry", "#curve.stale #plot")

    page.context.set_offline(False)
    expect(page.locator("#error")).to_be_hidden(timeout=60_000)
    user.settle()
    assert numbers_in(user.text("#curve-status")) == [user.held()] == [before + 3]

    expired = re.search(r"/v1/sessions/[^/]+", user.last_reply("/predictions").url)[0]
    user.service.http.delete(expired)
    user.draw(PLOT, [[(0.5, 0.9)]])
    assert user.held() == before + 4


def test_a_file_can_be_read_off_forecast_zoomed_and_downloaded(visit):
    user = visit("curve")
    user.drop("#curve", MARKUP, CO2.read_text())
    assert user.text("#curve-status") == f"2,225 points from {MARKUP}"
    assert "59" in user.text("#curve .note")
    user.draw(PLOT, [[(0.5, 0.1)]])
    assert user.held() == 2225
    date, values = user.text("#curve .readout").removeprefix("At ").split(": ", 1)
    mean, _, lower, upper, measured = numbers_in(values)
    record = pandas.read_csv(CO2, index_col="date", parse_dates=True)["ppm"]
    assert measured == record[pandas.Timestamp(date)]
    assert lower < mean < upper
    assert abs(mean - measured) < 1.5

    user.type("[name=ahead]", "10")
    assert lies_inside(user, "#plot .band", PLOT)
    assert user.texts("#plot .x-tick")[:3] == ["1960", "1965", "1970"]
    forecast = user.table("#curve-download")
    times = pandas.to_datetime(forecast["date"])
    assert times.equals(pandas.Series(pandas.date_range("2002-01-05", "2011-12-24", freq="7D")))
    assert 380 < forecast["ppm mean"].iloc[-1] < 400
    user.assert_pasting_repeats("mean")

    user.draw(PLOT, [[(0.5, 0.5), (0.53, 0.5)]])
    assert all(
        re.fullmatch(r"(Jan|Apr|Jul|Oct) 198\d", each) for each in user.texts("#plot .x-tick")
    )
    user.reload()
    assert user.page.input_value("[name=ahead]") == "10"
    assert user.held() == 2225


def test_files_are_read_as_the_command_line_reads_them(visit, tmp_path):
    user = visit("curve")
    days = pandas.date_range("2023-01-01", periods=60)
    people = 65_000_000 + 1000 * np.arange(60) + np.arange(60) % 3 * 400
    frame = pandas.DataFrame({"day": days.strftime("%Y%m%d"), "=1+1": people, "other": 1.5})
    frame.loc[[20, 30, 40], "=1+1"] = -999
    frame.to_csv(file := tmp_path / "export.csv")
    user.page.set_input_files("#file", file)
    user.settle()
    user.choose("#curve select[aria-label=x]", "day")
    user.choose("#curve select[aria-label=y]", "=1+1")
    user.click("text=-999 means no value")
    assert user.held() == 57
    assert all(re.fullmatch(r"65,0\d\d,000", each) for each in user.texts("#plot .y-tick"))
    assert lies_inside(user, "#plot text", "#plot")
    assert user.texts("#plot .x-tick")[:2] == ["2 Jan", "9 Jan"]  # Mondays.

    user.type("[name=ahead]", "5")
    shown = user.table("#curve-download")
    printed = cnp("predict", file, "--x=day", "--y==1+1", "--missing=-999", "--ahead=5d").stdout
    expected = pandas.read_csv(io.StringIO(printed))
    assert shown.columns[1] == "'=1+1 mean"
    assert list(pandas.to_datetime(shown["day"])) == list(
        pandas.date_range("2023-03-02", periods=5)
    )
    np.testing.assert_allclose(shown.iloc[:, 1:], expected[["mean", "lower", "upper"]], atol=10)

    user.click("#curve-clear")
    assert user.text("#curve-status") == "0 points"
    user.page.set_input_files("#file", file)
    expect(user.page.locator("#curve .name")).to_contain_text("export.csv")


def test_a_doubtful_file_asks_its_question_in_view_and_costs_no_work(visit):
    user = visit("curve", PHONE)
    user.page.touchscreen.tap(*user.at(PLOT, 0.5, 0.1))
    user.settle()
    before = user.text("#curve-status")
    user.open("#file", "a.csv", "d,y\n" + "".join(f"0{n}/02/2024,{n % 3}\n" for n in range(1, 9)))
    user.assert_in_view("#curve .refusal")
    for gone in ("#plot", "#curve-download", "#curl"):
        expect(user.page.locator(gone)).to_be_hidden()
    user.click("text=The day comes first")
    user.page.touchscreen.tap(*user.at(PLOT, 0.01, 0.5))
    assert user.text("#curve .readout").startswith("At 1 Feb 2024: ")
    user.assert_in_view("#plot", "#curve .readout")

    hours = "".join(f"2025-01-01T{hour:02}:00+05:30,{hour % 5}\n" for hour in range(24))
    user.open("#file", "b.csv", f"time,{MARKUP}\n{hours}")
    assert user.texts("#plot .x-tick")[:2] == ["1 Jan", "06:00"]
    assert user.texts("#plot .y-title") == [MARKUP]
    assert user.table("#curve-download")["time"][0] == "2025-01-02T00:00:00+05:30"
    user.reload()
    user.go_back_to("#curve-earlier", before)
    assert (user.text("#curve-status"), user.held()) == (before, numbers_in(before)[0])


def test_a_long_file_is_sent_whole_and_its_commands_come_as_a_script(visit):
    user = visit("curve")
    user.open("#file", "long.csv", "x,y\n" + "".join(f"{x},{x // 999}\n" for x in range(50_001)))
    assert user.text("#curl").strip() == "sh cnpserve-playground.sh"
    assert "Zoom in" in user.text("#curve-warnings")
    *_, pasted = user.paste(user.download("#curl-download").read_text())
    assert pasted["count"] == user.held() == 50_001


def test_a_dropped_survey_gives_a_map_and_the_next_sites(visit):
    user = visit("map", PHONE)
    user.drop("#map", "survey.csv", SURVEY.read_text())
    user.assert_in_view("#map-plot", "#map-legend")
    assert user.page.locator("#map-plot .site").count() == 70
    assert user.texts("#map-plot .next") == list("12345")

    # The colour under a site follows its value, so the picture is neither flipped nor turned.
    survey = pandas.read_csv(SURVEY)
    lightness = user.page.evaluate("""async () => {
        const image = document.querySelector("#map-plot image");
        const loaded = Object.assign(new Image(), { src: image.href.baseVal });
        await loaded.decode();
        const pen = new OffscreenCanvas(500, 500).getContext("2d");
        pen.drawImage(loaded, 0, 0, image.width.baseVal.value, image.height.baseVal.value);
        const under = ({ cx, cy }) => pen.getImageData(cx.baseVal.value, cy.baseVal.value, 1, 1);
        return [...document.querySelectorAll(".site")].map((site) => under(site).data[1]);
    }""")
    assert np.corrcoef(lightness, survey["lead"])[0, 1] > 0.9
    user.page.touchscreen.tap(*user.at(f".site >> nth={survey['lead'].idxmax()}", 0.5, 0.5))
    east, north, mean, *_ = numbers_in(user.text("#map-readout"))
    np.testing.assert_allclose([east, north, mean], survey.loc[survey["lead"].idxmax()], 0.2, 15)
    user.assert_in_view("#map-readout", "#map-legend")

    sites = user.table("#map-save-sites")
    np.testing.assert_allclose(
        sites, np.reshape(numbers_in(user.text("#map-sites")), (5, 2)), atol=1
    )
    user.choose("[name=layer]", "the chance of passing a limit")
    assert user.texts("#map-legend span") == ["0%", "50%", "100%"]
    user.reload()
    user.assert_pasting_repeats("above")


def test_a_key_is_checked_at_once_and_shows_its_owners_watched_sessions(visit, tmp_path):
    with Service(tmp_path, api_keys="ann:s3cret") as service:
        service.http.headers["Authorization"] = "Bearer s3cret"
        now = time.time() // 60 * 60
        y = np.sin(np.arange(300) / 9) + np.random.default_rng(0).normal(0, 0.1, 300)
        for name, end, watch in (
            ("a-well", now, True),
            ("z-quiet", now - 1e6, True),
            ("b", now, False),
        ):
            service.http.put(f"/v1/sessions/{name}", json={"watch": watch, "tags": {"at": MARKUP}})
            add(
                service.http, f"/v1/sessions/{name}", list(end + 3600 * np.arange(-299, 1)), list(y)
            )

        user = visit("watched", PHONE, service)
        assert "needs an API key" in user.text("#error")
        for wrong in ("s3cre", "ключ"):
            user.page.fill("#key", wrong)
            user.page.press("#key", "Enter")
            user.settle()
            assert "not accepted" in user.text("#error")
            user.assert_in_view("#error", "#key-state")
        user.page.fill("#key", "s3cret")
        expect(user.page.locator("#key-state")).to_contain_text("Accepted", timeout=60_000)
        user.reload()

        assert user.texts("#watched-list strong") == ["z-quiet", "a-well"]
        states = [state.partition(": a reading")[0] for state in user.texts("#watched-list .state")]
        assert states == ["Silent", "At its last reading: OK", "OK"]
        assert f"at:{MARKUP}" in user.text("#watched-list")
        user.click("#watched-list >> text=a-well")
        user.assert_in_view("#watched-plot")
        assert user.text("#watched-title") == "a-well"
        assert lies_inside(user, "#watched-plot .dots", "#watched-plot")
        assert "s3cret" not in user.text("body")
        assert (
            user.paste(CNP_API_KEY="s3cret")[-1]["mean"]
            == user.last_reply("/predictions").json()["mean"]
        )

        for name in ("a-well", "z-quiet"):
            service.http.delete(f"/v1/sessions/{name}")
        user.click("text=Refresh")
        user.click("#watched-example")
        assert [state[:5] for state in user.texts("#watched-list .state")] == [
            "Stuck",
            "Shift",
            "OK",
        ]
        user.click("#watched-remove")
        assert [each["id"] for each in service.http.get("/v1/sessions").json()["sessions"]] == ["b"]
        user.page.fill("#key", "")
        expect(user.page.locator("#watched-status")).to_be_empty()
        user.reload()
        assert user.page.input_value("#key") == ""
        assert "needs an API key" in user.text("#error")


def test_suggested_pixels_bring_a_hidden_digit_into_focus(visit):
    user = visit("image", PHONE)
    guesses = [user.pixels("#mean")]
    for _ in range(10):
        user.page.click("#image-suggested")
    user.settle()
    assert user.held() == 10
    user.click("#image-suggested-many")
    user.click("#image-suggested-many")
    user.assert_in_view("#context", "#mean", "#image-suggested")
    guesses.append(user.pixels("#mean"))
    user.assert_pasting_repeats("mean")

    user.choose("#image-model", "digits-latent")
    user.reload()
    answer = user.last_reply("/predictions").json()
    assert (answer["model"]["name"], answer["count"]) == ("digits-latent", 50)
    user.click("[data-part=everything]")
    truth = user.pixels("#context")[6::12, 6::12]
    blind, informed = (np.mean((guess - truth) ** 2) for guess in guesses)
    assert informed < blind / 3


def test_a_drawn_seven_stays_a_seven_and_half_a_picture_is_completed(visit):
    user = visit("image")
    user.click("#image-draw")
    user.draw("#context", [*SEVEN, [(0.2, 0.7)]])
    assert user.pixels("#mean")[19, 5, 0] > 0.5
    user.click("[value=cover]")
    user.click("#image-draw")
    assert user.page.is_checked("[value=pen]") and user.pixels("#mean")[19, 5, 0] > 0.5
    user.click("text=Eraser")
    user.draw("#context", [[(0.2, 0.7)]])
    seven = Image.new("L", (280, 280))
    ImageDraw.Draw(seven).line((280 * np.array(SEVEN)).ravel().tolist(), 255, 26)
    likeness = np.corrcoef(np.ravel(seven.reduce(10)), user.pixels("#mean")[..., 0].ravel())
    assert likeness[0, 1] > 0.9
    assert user.pixels("#mean")[19, 5, 0] < 0.2

    user.choose("#image-model", "faces")
    user.open("#image-file", "notes.png", "not a picture")
    assert "notes.png is not a picture" in user.text("#error")
    photo = Image.new("RGB", (300, 200), (200, 150, 120))
    photo.paste((0, 255, 0), (0, 110, 300, 200))
    photo.save(file := io.BytesIO(), "JPEG")
    user.open("#image-file", "me.jpg", file.getvalue())
    assert user.held() == 512
    top, bottom = (half.mean((0, 1)) for half in np.split(user.pixels("#mean"), 2))
    np.testing.assert_allclose(255 * top, (200, 150, 120), atol=10)
    assert bottom[0] > bottom[1] > 0.2  # Skin, and so not the green that was hidden.
    user.choose("#image-model", "digits")
    assert user.pixels("#mean")[6, 14, 0] > 0.5
    user.click("#image-wipe")
    assert user.pixels("#mean")[6, 14, 0] < 0.2
    user.go_back_to("#image-earlier", "A drawing")
    assert user.pixels("#mean")[6, 14, 0] > 0.5


def test_characters_are_recognised_and_no_answer_outlives_its_drawing(visit):
    user = visit("characters", PHONE)
    user.click("#test")
    user.assert_in_view("#error")
    for label, name in [("cross", "cross"), (MARKUP, "zed"), ("box", "box")]:
        user.draw("#pad", STROKES[name])
        user.page.fill("#label", label)
        user.click("#teach")
    user.draw("#pad", [[(0.25, 0.3), (0.7, 0.25), (0.3, 0.75), (0.8, 0.7)]])
    user.click("#test")
    user.reload()
    assert user.texts("#guesses span")[0] == MARKUP
    assert user.page.locator("img").count() == 3
    user.assert_in_view("#pad", "#guesses")
    user.assert_pasting_repeats("probabilities")

    user.click("#wipe")
    user.click("#test")
    assert "Draw something" in user.text("#error")
    assert not user.texts("#guesses li")
    user.page.touchscreen.tap(*user.at("#pad", 0.5, 0.5))
    assert user.pixels("#pad")[138:142, 138:142].mean() < 0.1
    user.click("#taught button >> nth=0", click_count=2)
    assert user.texts("#taught button") == [MARKUP, "box"]
    user.click("#test")
    assert user.held() == 2


def test_a_second_browser_tab_has_its_own_work_and_a_quick_tap_teaches(visit):
    def teach(user, name):
        user.page.locator("#label").press_sequentially(name)
        button = user.at("#teach", 0.5, 0.5)
        user.swipe("#pad", [(0.1 * step, 0.1 * step) for step in range(1, 10)])
        user.page.touchscreen.tap(*button)
        expect(user.page.locator("#taught button").last).to_have_text(name)
        user.settle()

    first = visit("characters", PHONE)
    teach(first, "a")
    second = visit("characters", beside=first)
    teach(second, "b")
    teach(second, "c")
    first.page.bring_to_front()
    first.reload()
    assert first.texts("#taught button") == ["a"]
    teach(first, "d")
    for user, names in ((first, "ad"), (second, "abc")):
        user.reload()
        assert user.texts("#taught button") == list(names)
    second.go_back_to("#characters-earlier", "a, d")
    assert second.texts("#taught button") == list("ad")
    second.choose("#characters-earlier", "Forget all of these")
    expect(second.page.locator("#characters-earlier")).to_be_disabled()


def test_work_that_an_earlier_release_kept_is_taken_up(visit):
    user = visit("characters")
    user.page.evaluate("""async () => {
        const { keep, recall } = await import("./playground/page/storage.js");
        const points = [1, 2, 3].map((x) => ({ x, y: x }));
        keep("curve", { points, source: { file: "old.csv", names: ["a", "b"], timed: false } });
        keep("curve-settings", { ahead: "2", share: "0.5" });
        await recall("curve");
    }""")
    user.reload()
    user.page.goto(f"{user.service.url}/#tab-curve")
    expect(user.page.locator("#plot .band")).to_be_visible(timeout=60_000)
    assert user.text("#curve-status") == "3 points from old.csv"
    assert list(user.table("#curve-download")) == ["a", "b mean", "b lower 50%", "b upper 50%"]


def test_an_old_stretch_is_zoomed_by_finger_and_answered_from_its_own_points(visit):
    hours, rng = pandas.date_range("2024-01-01", periods=6000, freq="h"), np.random.default_rng(0)
    clear = np.maximum(0, 800 * np.sin((hours.hour - 6) * np.pi / 12))
    sun = pandas.Series((clear * rng.uniform(0.3, 1, 250).repeat(24)).round(), hours)
    user = visit("curve", PHONE)
    user.open("#file", "sun.csv", csv(time=hours, sun=sun))
    user.swipe(PLOT, [(0.05 + 0.04 * step, 0.5) for step in range(4)])
    expect(user.page.locator("#curve-download")).to_have_text("Download this stretch")
    shown = user.table("#curve-download")
    times = pandas.to_datetime(shown["time"])
    assert hours[200] < times.min() < times.max() < hours[1200]
    assert (times.diff()[1:] == pandas.Timedelta("1h")).all()
    assert np.abs(shown["sun mean"] - sun[times].to_numpy()).mean() < 15
    assert user.paste()[-2]["mean"] == user.last_reply("models/curve/predictions").json()["mean"]


def test_a_forecast_keeps_to_a_files_own_times_whatever_form_they_have(visit):
    user = visit("curve")
    hours = pandas.date_range("2025-03-03", periods=24 * 21, freq="h")
    hours = hours[(hours.hour >= 9) & (hours.hour < 18)].insert(0, pandas.Timestamp(0))
    user.open("#file", "shop.csv", csv(time=hours, sold=20 + hours.hour + hours.day % 3))
    assert user.texts("#plot .x-title") == ["time (2025)"]
    assert set(pandas.to_datetime(user.table("#curve-download")["time"]).dt.hour) == {*range(9, 18)}
    assert user.page.get_attribute("#plot .mean", "d").count("M") == 21 + 2
    assert "never measured" not in user.text("#curve-warnings")

    seconds = 1_746_057_600 + np.r_[0:300, 600 : 600 * 100 : 600]
    user.open("#file", "slower.csv", csv(ts=1000 * seconds, v=np.sin(seconds / 9000).round(3)))
    assert user.texts("#plot .x-title") == ["ts (2025, UTC)"]
    assert user.table("#curve-download")["ts"][0] == "2025-05-01T16:40:00+00:00"
    user.click("text=They are plain numbers")
    assert user.table("#curve-download")["ts"][0] == 1000 * (seconds[-1] + 600)
    user.click("#curve summary")
    user.type("#curve [name=timezone]", "Europe/Paris")
    assert user.table("#curve-download")["ts"][0] == "2025-05-01T18:40:00+02:00"

    months = pandas.date_range("2000", periods=12, freq="MS").strftime("%b")
    table = {"Year": range(2000, 2012)} | dict.fromkeys([*months, "Annual"], np.arange(12) % 5)
    user.open("#file", "years.csv", csv(**table))
    assert (picked(user, "curve"), user.held()) == (["month", "value"], 144)
    user.choose("#curve select[aria-label=y]", "Annual")
    user.choose("#curve select[aria-label=x]", "Year")
    assert user.held() == 12
    user.choose("#curve select[aria-label=y]", "automatic")
    assert user.held() == 144


def test_edits_outlast_another_reading_of_the_file(visit):
    user = visit("curve")
    hours = pandas.date_range("2025-03-03", periods=20, freq="h")
    user.open("#file", "a.csv", csv(time=hours, y=np.r_[9, np.arange(19) % 2]))
    user.click("[name=editing]")
    axis = user.texts("#plot text")
    user.draw(PLOT, [[(0.4, 0.3)]])
    across, down = numbers_in(user.page.get_attribute("#plot .dots", "d").replace(",", " "))[:2]
    user.click(PLOT, position={"x": across, "y": down})
    assert user.texts("#plot text") == axis

    def held():
        path = re.search(r"/v1/sessions/[^/]+", user.last_reply("/predictions").url)[0]
        return pandas.DataFrame(user.service.http.get(f"{path}/context").json())

    edited = held()
    assert len(edited) == 20 and 2 < edited["y"].max() < 9
    user.click("#curve summary")
    user.type("#curve [name=timezone]", "Asia/Toky")
    user.reload()
    user.type("#curve [name=timezone]", "Asia/Tokyo")
    np.testing.assert_allclose(held(), edited - [9 * 3600, 0, 0], rtol=0, atol=1e-3)


def test_a_forecast_takes_a_files_drivers_and_holidays_and_has_a_track_record(visit):
    days, rng = pandas.date_range("2024-03-01", periods=305), np.random.default_rng(0)
    price = rng.uniform(1, 3, len(days)).round(2)
    sold = np.where(days < "2024-12-22", 90 - 20 * price + rng.normal(size=len(days)), np.nan)
    price[100] = np.nan
    user = visit("curve", PHONE)
    user.open("#file", "shop.csv", csv(day=days, sold=sold, __proto__=price))
    user.choose("#curve select[aria-label=y]", "sold")
    assert user.boxes("#curve .columns select")["width"].min() > 100
    user.choose("#curve select[aria-label=Drivers]", "__proto__")
    user.page.fill("[name=holidays]", "Narnia")
    user.page.evaluate("scrollBy(0, document.activeElement.getBoundingClientRect().y - 670)")
    user.page.keyboard.press("Enter")
    user.settle()
    assert "Narnia" in user.text("#error")
    assert user.boxes("[name=holidays]")["bottom"][0] < user.boxes("#error")["top"][0]
    user.type("[name=holidays]", "2024-07-04, 2024-12-25")
    assert '"holidays":["2024-07-04","2024-12-25"]' in user.text("#curl")
    assert not user.text("#error-text")
    user.type("[name=holidays]", "US")
    shown = user.table("#curve-download")
    np.testing.assert_allclose(shown["sold mean"], 90 - 20 * price[-9:], atol=3)
    assert '"holidays":"US"' in user.text("#curl")
    assert shown["day"][0] == "2024-12-22"
    [warning] = user.texts("#curve-warnings li")
    assert "past rows" in warning

    user.click("[name=record]")
    record = user.last_reply("/backtests").json()
    np.testing.assert_allclose(
        numbers_in(user.text("#curve-record")),
        [12, record["mae"], record["baseline_mae"], 90, 100 * record["coverage"]],
        rtol=0.01,
    )
    assert user.page.locator("#plot .mean ~ .past-forecast").count() == 12
    assert "as they turned out" in user.text("#curve-record")
    user.assert_in_view("#curve-record")
    user.type("[name=ahead]", "400")
    assert "too short" in user.text("#curve-record")
    assert "forecast lacks some drivers" in user.text("#curve-warnings")


def test_a_map_has_north_up_its_true_shape_and_the_files_longitudes(visit):
    user, rng = visit("map"), np.random.default_rng(0)
    lon, lat = rng.uniform(172, 188, 30).round(2), rng.uniform(-20.5, -19.5, 30).round(2)
    user.open("#map-file", "a.csv", csv(t=lon - 170, decimalLatitude=lat, GPSLon=lon, u=lat))
    user.choose("[aria-label=Value]", "t")
    assert picked(user, "map") == ["GPSLon", "decimalLatitude", "t"]
    sites = user.boxes(".site")
    assert np.corrcoef(sites["top"], lat)[0, 1] < -0.99
    shape = np.cos(np.radians(20)) * np.ptp(lon) / np.ptp(lat)
    assert np.ptp(sites["left"]) / np.ptp(sites["top"]) == pytest.approx(shape, rel=0.02)
    assert lies_inside(user, ".next text", "#map-plot .border")
    east = user.table("#map-save")["GPSLon"]
    assert 171 < east.min() < 180 < east.max() < 189
    assert min(east for east, _ in user.last_reply("/suggestions").json()["x"]) > 171
    user.choose("[aria-label=Value]", "u")
    assert user.page.is_checked("[name=lonlat]")

    lon, lat = np.linspace(-179, 179, 30), rng.uniform(-60, 60, 30)
    user.open("#map-file", "world.csv", csv(POINT_Y=lat, POINT_X=lon, v=5 + np.sin(lat / 30)))
    assert "If these are degrees" in user.text("#map-warnings")
    user.click("[name=lonlat]")
    assert "If these are degrees" not in user.text("#map-warnings")
    assert np.abs(user.last_reply("grid=").json()["x"]).max() < 180
    octant = user.page.evaluate("""async () => {
        const { Grid } = await import("./playground/plots/grid.js");
        return new Grid([{ x: [0, 0] }, { x: [90, 90] }], true).evenly();
    }""")
    assert octant["area"] == pytest.approx(510.1e6 / 8, rel=1e-3)
    assert np.median(octant["x"], axis=0) == pytest.approx([45, 30], abs=0.1)


def test_a_map_keeps_above_zero_gives_a_total_and_does_not_outlive_its_file(visit):
    user, (east, north) = visit("map", PHONE), np.mgrid[0:101:20, 0:51:10].reshape(2, -1)
    user.page.route("**/suggestions", lambda route: route.fulfill(status=500), times=1)
    # Traces, since a pile of exact zeros would be a floor unasked.
    rain = np.maximum(0, east - 40) + (1 + north) / 1000
    user.open("#map-file", "a.csv", csv(e=east, n=north, rain=rain))
    user.click("#retry")
    assert min(user.last_reply("grid=").json()["lower"]) == 0
    user.click("#map [name=positive]")
    assert min(user.last_reply("grid=").json()["lower"]) < 0

    places = []
    for key in ("ArrowUp", "Shift+ArrowRight", "Shift+ArrowUp"):
        user.page.press("#map-plot", key)
        places.append(numbers_in(user.text("#map-readout"))[:3])
    assert np.sign(np.diff(places, axis=0))[:, :2].tolist() == [[1, 0], [0, 1]]
    assert places[1][2] == pytest.approx(places[1][0] - 40, abs=3)

    user.page.route("**/tables?*", lambda route: route.fulfill(status=500), times=1)
    user.open("#map-file", "b.csv", "a,b,c,d\n1,2,3,4\n5,6,7,8\n")
    for gone in ("#map-plot", "#map-save", "#curl"):
        expect(user.page.locator(gone)).to_be_hidden()
    user.click("#retry")
    user.assert_in_view("#map .refusal")
    user.go_back_to("#map-earlier", "a.csv")
    assert user.held() == 36 and not user.page.is_checked("#map [name=positive]")
    user.click("[name=total]")
    average, *_, area, total, _, low, high = numbers_in(user.text("#map-total"))
    assert "an amount per e" in user.text("#map-total")
    assert (average, area) == (pytest.approx(18, rel=0.1), 5000)
    assert low < total < high and total == pytest.approx(average * area, rel=0.01)


def test_a_back_filled_fleet_shows_each_fault_beside_its_usual_course(visit, sqlite_service):
    http, rng = sqlite_service.http, np.random.default_rng(0)
    x = time.time() // 3600 * 3600 + 3600 * np.arange(-724, -24)
    usual = 20 + 2 * np.sin(x * np.pi / 43200)
    y = {name: usual + rng.normal(0, 0.1, 700) for name in ("fine", "frozen", "warm")}
    y["frozen"][400:] = y["frozen"][400]
    y["warm"][-60:] += 6
    for name, values in y.items():
        http.put(f"/v1/sessions/fleet-{name}", json={"watch": True, "tags": {"site": "fleet"}})
        add(http, f"/v1/sessions/fleet-{name}", [0, *x], [20, *values])

    user = visit("watched")
    user.type("[name=tag]", "site=fleet")
    assert user.texts("#watched-list strong") == ["fleet-frozen", "fleet-warm", "fleet-fine"]
    states = user.texts("#watched-list .state")
    assert [state.split(": ")[1][:5] for state in states[1::2]] == ["Stuck", "Shift", "OK"]
    assert states[0].endswith("(UTC)") and user.text("#watched-status").endswith("(UTC)")
    user.click("#watched-list >> text=fleet-frozen")
    frame, alarm = (user.boxes(f"#watched-plot {s}").iloc[0] for s in (".border", ".alarm"))
    assert alarm["left"] - frame["left"] > frame["width"] / 5
    user.click("#watched-chart .zoom-whole")
    assert user.boxes("#watched-plot .alarm")["width"][0] > frame["width"] / 3

    user.choose("[name=state]", "shift")
    assert user.texts("#watched-list strong") == ["fleet-warm"]
    course = user.last_reply("/predictions").json()["mean"]
    assert np.abs(course[-60:] - usual[-60:]).max() < 1
    assert lies_inside(user, ".error-bar", "#watched-plot .border")
    user.choose("[name=state]", "any")
    user.type("[name=name]", "WARM")
    user.click("text=Accept the new level")
    assert user.texts("#watched-list .state")[1:] == ["At its last reading: OK"]
    user.click("text=Take back")
    assert "Shift" in user.text("#watched-list")
    for name in y:
        http.delete(f"/v1/sessions/fleet-{name}")


def test_scales_keep_to_the_calendar_and_to_round_numbers(visit):
    script = """async () => {
        const { Calendar, secondsOf } = await import("./playground/plots/calendar.js");
        const { numbers } = await import("./playground/plots/numbers.js");
        const paris = new Calendar("Europe/Paris");
        const times = (...ends) =>
            paris.ticks(ends.map(secondsOf), 5).map(({ value }) => paris.forFile(value));
        const labels = (...ends) => numbers.ticks(ends, 3).map(({ label }) => label);
        return [
            times("2025-03-29T23:30Z", "2025-03-30T02:30Z"),
            times("1963-08-31T00:00Z", "1964-08-31T00:00Z"),
            labels(-0.11, 0.11), labels(1e9, 1e9 + 1), labels(1e-9, 3e-9), labels(1e20, 3e20),
        ];
    }"""
    assert visit("map").page.evaluate(script) == [
        ["2025-03-30T01:00:00+01:00", "2025-03-30T03:00:00+02:00", "2025-03-30T04:00:00+02:00"],
        [f"{month}-01T00:00:00+01:00" for month in ("1963-10", "1964-01", "1964-04", "1964-07")],
        ["-0.1", "0.0", "0.1"],
        ["1,000,000,000.0", "1,000,000,000.5", "1,000,000,001.0"],
        ["1e-9", "2e-9", "3e-9"],
        ["1e+20", "2e+20", "3e+20"],
    ]
