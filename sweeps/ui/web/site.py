"""The routes of `sweep dashboard`: the reports under /report, and the real Optuna dashboard for all the rest."""

import secrets
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

import bottle
import optuna_dashboard
from bottle import HTTPResponse, request

from sweeps.api import steering
from sweeps.core import strict_json
from sweeps.core.errors import SpecError, SweepError
from sweeps.jobs.secrets import masked
from sweeps.store.combined import CombinedStudies, SharedFollower
from sweeps.store.folder import read_definition
from sweeps.store.journal import READ_ONLY
from sweeps.ui.report.page import render, static
from sweeps.ui.status_view import read_status
from sweeps.ui.web.live import LiveReport

_NO_KEY = "The buttons need the address that `sweep dashboard` printed, with its key."


class Site:
    def __init__(self, find_folders: Callable[[], Sequence[Path]]) -> None:
        self.token = secrets.token_urlsafe(24)
        self._find_folders = find_folders
        self._lock = threading.RLock()
        self._followers: list[SharedFollower] = []  # by study id, which a sweep keeps
        self._reports: dict[int, LiveReport] = {}
        self._optuna: tuple[list[int | None], Any] | None = None  # with the editions that it shows
        self._app = app = bottle.Bottle()
        app.install(_answering)
        app.get("/report<:re:/?>")(self._index)
        app.get("/report.js")(lambda: _response(static("dashboard.js"), "text/javascript"))
        app.get("/report-index.js")(lambda: _response(static("key.js") + static("index.js"), "text/javascript"))
        app.get("/report.json")(self._links)
        app.get("/report/<name>")(lambda name: bottle.redirect(_address(name)))
        app.get("/report/<name>/")(self._page)
        app.get("/report/<name>/report.html")(self._download)
        app.get("/report/<name>/changes")(self._changes)
        app.get("/report/<name>/trials/<number:int>")(lambda name, number: self._named(name).details(number))
        app.get("/report/<name>/logs/<number:int>")(lambda name, number: self._named(name).log(number))
        app.post("/report/<name>/<action:re:add|stop>")(self._steer)
        app.get("/dashboard<:re:(/.*)?>")(self._dashboard)
        app.get("/api/studies/<study:int>/param_importances")(self._importance)
        app.get("<:re:.*>")(self._pass_on)
        app.route("<:re:.*>", ["POST", "PUT", "PATCH", "DELETE"])(lambda: _refusal(403, READ_ONLY))

    def answer(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        return self._app(environ, start_response)

    def first_pages(self) -> tuple[str, str]:
        """Of the Optuna dashboard, and of the report."""
        first, *others = self._discover()
        return ("/dashboard", "/report/") if others else ("/dashboard/studies/0", _address(first.folder.name))

    def _discover(self) -> list[SharedFollower]:
        with self._lock:
            known = {follower.folder for follower in self._followers}
            for folder in map(Path.absolute, self._find_folders()):
                if folder not in known:
                    with suppress(SpecError):
                        read_definition(folder)
                        self._followers.append(SharedFollower(folder))
            return list(self._followers)

    def _study_of(self, name: str) -> int:
        names = [follower.folder.name for follower in self._discover()]
        if name not in names:
            raise _refusal(404, f"There is no sweep called {name!r}.")
        return names.index(name)

    def _report(self, study: int) -> LiveReport:
        edition = self._followers[study].latest()[0]
        with self._lock:
            if study not in self._reports or self._reports[study].edition < edition:
                self._reports[study] = LiveReport(self._followers[study])
            return self._reports[study]

    def _named(self, name: str) -> LiveReport:
        return self._report(self._study_of(name))

    def _index(self) -> HTTPResponse:
        sweeps = []
        for follower in self._discover():
            with suppress(SpecError):
                folder = follower.folder
                sweeps.append((folder.name, _address(folder.name), read_status(folder, folder.parent)))
        return _response(render("index.html", sweeps=sweeps), "text/html")

    def _page(self, name: str) -> HTTPResponse:
        study = self._study_of(name)
        return _response(self._report(study).page(f"/dashboard/studies/{study}"), "text/html")

    def _download(self, name: str) -> HTTPResponse:
        return _response(self._named(name).saved_page(), "text/html", Content_Disposition="attachment")

    def _changes(self, name: str) -> dict[str, Any]:
        rows, findings = (request.query.get(key, -1, type=int) for key in ("rows", "findings"))
        return self._named(name).changes(request.query.id, rows, findings) | {"steers": self._has_token()}

    def _has_token(self) -> bool:
        given = request.environ.get("HTTP_X_SWEEP_TOKEN", "")
        return secrets.compare_digest(given.encode(), self.token.encode())

    def _steer(self, name: str, action: str) -> dict[str, Any]:
        if not self._has_token():
            raise _refusal(403, _NO_KEY)
        folder, asked = self._followers[self._study_of(name)].folder, request.json
        if not isinstance(asked, dict):
            raise SpecError("The request must be a JSON object.")
        if action == "add":
            return {"message": steering.add(folder, asked)}
        return {"message": steering.stop(folder, asked.get("trial"), drain=bool(asked.get("drain")))}

    def _editions(self) -> list[int | None]:
        """None for a sweep that cannot be read just now."""
        editions: list[int | None] = []
        for follower in self._discover():
            try:
                editions.append(follower.latest()[0])
            except SpecError:
                editions.append(None)
        return editions

    def _links(self) -> dict[str, Any]:
        """For the script that is added to the Optuna dashboard."""
        pairs = zip(self._editions(), self._followers, strict=False)
        return {"studies": [{"edition": edition, "report": _address(one.folder.name)} for edition, one in pairs]}

    def _dashboard(self) -> HTTPResponse:
        page = files(optuna_dashboard).joinpath("index.html").read_text(encoding="utf-8")
        original = self._pass_on()
        if hasattr(original.body, "close"):
            original.body.close()
        policy = {name: value for name, value in original.headerlist if name == "Content-Security-Policy"}
        return _response(page.replace("</body>", '<script src="/report.js"></script></body>'), "text/html", **policy)

    def _importance(self, study: int) -> Any:
        """The report's, so that the two pages agree. Optuna answers where the report has none."""
        findings = self._report(study).findings()
        if findings.sweep.other_objectives or not findings.importance:
            return self._pass_on()
        shares = [{"name": key, "importance": share, "distribution": ""} for key, share in findings.importance.items()]
        return {"param_importances": [shares]}

    def _pass_on(self) -> HTTPResponse:
        """The dashboard keeps what it has read, so an edit or a new sweep takes a new one."""
        editions, response = self._editions(), HTTPResponse()
        with self._lock:
            if self._optuna is None or self._optuna[0] != editions:
                studies = CombinedStudies(list(self._followers), self._best, lambda one: partial(masked, one.sweep))
                self._optuna = editions, optuna_dashboard.wsgi(studies, studies)
            app = self._optuna[1]

        def start_response(status: str, headers: list[tuple[str, str]], *_: Any) -> None:
            response.status = status
            response.headers.update(headers)

        environ = {key: value for key, value in request.environ.items() if not key.startswith(("bottle.", "route."))}
        environ["PATH_INFO"] = request.environ["bottle.raw_path"]
        response.body = app(environ, start_response)
        return response

    def _best(self, study: int) -> int | None:
        chosen = self._report(study).findings().chosen
        return chosen.trial if chosen else None


def _address(name: str) -> str:
    return f"/report/{quote(name, safe='')}/"


def _response(text: str, kind: str, status: int = 200, **headers: str) -> HTTPResponse:
    headers |= {"Content-Type": f"{kind}; charset=utf-8", "Cache-Control": "no-store"}
    return HTTPResponse(text.encode(errors="replace"), status, headers)


def _refusal(status: int, reason: str) -> HTTPResponse:
    return _response(strict_json.dumps({"reason": reason}), "application/json", status)


def _answering(route: Callable[..., Any]) -> Callable[..., Any]:
    def answer(**arguments: Any) -> Any:
        try:
            found = route(**arguments)
        except (SpecError, SweepError) as error:
            return _refusal(409, str(error))
        except IndexError:
            return _refusal(404, "There is no such trial or study.")
        return _response(strict_json.dumps(found), "application/json") if isinstance(found, dict) else found

    return answer
