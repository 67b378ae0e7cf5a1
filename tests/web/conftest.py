import http.client
import json
import os
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.web.browser import find_chromium, launch
from tests.web.replayed import replay

expect.set_options(timeout=60_000)


@pytest.fixture(scope="package")
def browser():
    if not find_chromium():
        assert os.environ.get("CI") != "true", "CI must have Chromium on PATH"
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def page(browser):
    """Fails the test on any error in the console, and on any request to somewhere else."""
    context = browser.new_context(viewport={"width": 1300, "height": 900})
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    context.set_default_timeout(90_000)
    page, own = context.new_page(), ("file:", "http://127.0.0.1:", "data:", "blob:")
    page.errors = []
    page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
    page.on("pageerror", lambda error: page.errors.append(error.stack))
    page.on("request", lambda request: request.url.startswith(own) or page.errors.append(request.url))
    yield page
    errors = list(page.errors)
    context.close()
    assert errors == []


class Dashboard:
    def __init__(self, results, printed, told):
        self.results, self.printed = results, printed
        self.host, self.token = urlsplit(printed).netloc, told.partition("#token=")[2].strip()

    def report(self, name, key=True):
        return f"http://{self.host}/report/{name}/" + (f"#token={self.token}" if key else "")

    def ask(self, path, body=None, method=None, **headers):
        connection = http.client.HTTPConnection(self.host, timeout=200)
        headers = {"Content-Type": "application/json"} | {name.replace("_", "-"): one for name, one in headers.items()}
        connection.request(method or ("GET" if body is None else "POST"), path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read().decode()

    def study_id(self, name):
        studies = json.loads(self.ask("/api/studies")[1])["study_summaries"]
        return next(one["study_id"] for one in studies if one["study_name"] == name)

    def study(self, name, path=""):
        return json.loads(self.ask(f"/api/studies/{self.study_id(name)}{path}")[1])


@pytest.fixture(scope="package")
def dashboard(tmp_path_factory):
    """One `sweep dashboard` for all tests, so each test's sweep is also one that started after it."""
    results = tmp_path_factory.mktemp("results")
    replay(results / "first", trials=1)
    command = [sys.executable, "-m", "sweeps", "dashboard", "--port", "0", "--results", str(results)]
    with (results / "stderr").open("w+") as errors:
        server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True)
        try:
            found = Dashboard(results, server.stdout.readline().strip(), "")
            assert found.host.startswith("127.0.0.1:"), (results / "stderr").read_text()
            found.ask("/report.json")  # both lines are printed before it answers
            yield Dashboard(results, found.printed, (results / "stderr").read_text())
        finally:
            server.terminate()
            server.communicate()
    assert "Traceback" not in (results / "stderr").read_text()
