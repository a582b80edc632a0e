"""A visitor to the playground, in headless Chromium."""

import base64
import io
import json
import os
import re
import subprocess
import time

import numpy as np
import pandas
from PIL import Image
from playwright.sync_api import expect

from support import needs

MARKUP = "<img src=x onerror=alert(1)>'"
DESKTOP = {"viewport": {"width": 1100, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 720}, "has_touch": True, "is_mobile": True}
PATIENCE_MS = 60_000


class Visit:
    """Each action waits until the page is at rest."""

    def __init__(self, context, service, tab):
        self.service, self.faults, self.replies = service, [], []
        self.page = context.new_page()
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.page.on("request", self._require_local)
        self.page.on("response", lambda reply: self.replies.append(reply))
        self.page.goto(f"{service.url}/#tab-{tab}")
        self.settle()

    def _require_local(self, request):
        if not request.url.startswith((self.service.url, "data:", "blob:")):
            self.faults.append(request)

    def settle(self):
        self.page.wait_for_selector("body[aria-busy=false]", timeout=PATIENCE_MS)

    def reload(self):
        self.page.reload()
        self.settle()

    def click(self, selector, **arguments):
        self.page.click(selector, **arguments)
        self.settle()

    def choose(self, selector, label):
        self.page.select_option(selector, label=label)
        self.settle()

    def type(self, selector, text):
        self.page.fill(selector, text)
        self.page.press(selector, "Tab")
        self.settle()

    def open(self, selector, name, content):
        data = content.encode() if isinstance(content, str) else content
        self.page.set_input_files(selector, {"name": name, "mimeType": "", "buffer": data})
        self.settle()

    def drop(self, selector, name, text):
        script = """([text, name]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([text], name));
            return transfer;
        }"""
        transfer = self.page.evaluate_handle(script, [text, name])
        self.page.dispatch_event(selector, "drop", {"dataTransfer": transfer})
        self.settle()

    def at(self, selector, across, down):
        """The place on the screen that lies these shares across and down an element."""
        self.page.locator(selector).scroll_into_view_if_needed()
        box = self.page.locator(selector).bounding_box()
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def draw(self, selector, strokes):
        for first, *rest in strokes:
            self.page.mouse.move(*self.at(selector, *first))
            self.page.mouse.down()
            for place in rest:
                self.page.mouse.move(*self.at(selector, *place))
            self.page.mouse.up()
        self.settle()

    def swipe(self, selector, places):
        """One quick stroke of a finger. It does not wait, so that a tap can follow at once."""
        screen, start = self.page.context.new_cdp_session(self.page), time.time()
        touches = [[dict(zip("xy", self.at(selector, *place), strict=True))] for place in places]
        kinds = ["touchStart", *["touchMove"] * (len(places) - 1), "touchEnd"]
        for index, (kind, points) in enumerate(zip(kinds, [*touches, []], strict=True)):
            event = {"type": kind, "touchPoints": points, "timestamp": start + index / 100}
            screen.send("Input.dispatchTouchEvent", event)

    def boxes(self, selector):
        """Where each of these elements is on the screen."""
        script = "all => all.map(each => each.getBoundingClientRect().toJSON())"
        return pandas.DataFrame(self.page.locator(selector).evaluate_all(script))

    def go_back_to(self, menu, title):
        found = self.page.locator(f"{menu} option", has_text=title).first
        self.page.select_option(menu, found.get_attribute("value"))
        expect(self.page.locator(menu)).to_have_value("")
        self.settle()

    def text(self, selector):
        return self.page.inner_text(selector)

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def pixels(self, canvas):
        """[rows, columns, 3] in 0..1."""
        url = self.page.locator(canvas).evaluate("canvas => canvas.toDataURL()")
        image = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
        return np.asarray(image.convert("RGB")) / 255

    def download(self, button):
        with self.page.expect_download(timeout=PATIENCE_MS) as started:
            self.page.click(button)
        self.settle()
        return started.value.path()

    def table(self, button):
        return pandas.read_csv(self.download(button), encoding="utf-8-sig")

    def last_reply(self, route):
        return next(reply for reply in reversed(self.replies) if re.search(route, reply.url))

    def held(self):
        """How many points the service holds in the session that the page last asked."""
        path = re.search(r"/v1/sessions/[^/]+", self.last_reply("/sessions/.*/predictions").url)[0]
        return self.service.http.get(path).json()["count"]

    def paste(self, script=None, **variables):
        """Runs the curl box in a shell, and gives the reply to each command."""
        needs("curl")
        printed = subprocess.check_output(
            ["sh", "-e"],
            input=script or self.text("#curl"),
            text=True,
            env=os.environ | {"no_proxy": "*"} | variables,
        )
        replies, decoder = [], json.JSONDecoder()
        while printed:
            reply, end = decoder.raw_decode(printed)
            assert "detail" not in reply, reply
            replies.append(reply)
            printed = printed[end:].lstrip()
        return replies

    def assert_pasting_repeats(self, field):
        """The curl box gives the page's last prediction, and leaves the page's session alone."""
        shown = self.last_reply("/predictions").json()
        for _ in range(2):
            *_, pasted = (reply for reply in self.paste() if field in reply)
            assert pasted["count"] == shown["count"] == self.held()
            np.testing.assert_allclose(pasted[field], shown[field], rtol=1e-4, atol=1e-4)

    def assert_in_view(self, *selectors):
        for selector in selectors:
            expect(self.page.locator(selector).first).to_be_in_viewport(ratio=0.99)
        width = self.page.viewport_size["width"]
        assert self.page.evaluate("document.documentElement.scrollWidth") <= width
