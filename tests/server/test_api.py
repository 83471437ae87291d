"""The API against the command line, and against what goes wrong."""

import json
import shutil
import socket

import httpx2
import pandas as pd
import pytest
import torch

import kgxai
from tests.helpers import run

USER = "u001"
ODD = ["a/b?c=d&e#f", "<script>{{7*7}}</script>", "Zoë 100%", "007", "..", "a+b"]


@pytest.fixture(scope="module")
def home(trained, tmp_path_factory):
    return shutil.copytree(trained, tmp_path_factory.mktemp("served") / "workspace")


@pytest.fixture(scope="module")
def client(home, serving):
    with serving(home) as url, httpx2.Client(base_url=f"{url}/api", timeout=60) as client:
        yield client


@pytest.fixture
def api(client, home):
    (home / "feedback.parquet").unlink(missing_ok=True)
    return client


@pytest.fixture
def odd(tmp_path):
    """Each user has three items of a ring, and all go by IDs that URLs and pages find hard."""
    pairs = [(user, ODD[(n + step) % 6]) for n, user in enumerate(ODD) for step in range(3)]
    pd.DataFrame(pairs, columns=["user", "item"]).to_csv(tmp_path / "rows.csv", index=False)
    workspace = tmp_path / "workspace"
    kgxai.build_graph(tmp_path / "rows.csv", workspace=workspace, settings={"test": 0, "valid": 0})
    return workspace


def printed(home, *arguments):
    return json.loads(run(*arguments, "-w", str(home), "--device", "cpu", "--json").stdout)


def listed(api, top=20):
    return [row["item"] for row in api.get("recommend", params={"user": USER, "top": top}).json()]


def test_it_answers_as_the_command_line_does(api, home):
    item = listed(api)[0]
    for route, asked, command in [
        ("recommend", {}, ["recommend"]),
        ("explain", {"top": 5}, ["explain", "--top", "5"]),
        ("explain", {"item": item, "verify": True}, ["explain", "--item", item, "--verify"]),
    ]:
        answer = api.get(route, params={"user": USER, **asked}).json()
        assert answer == printed(home, *command, "--user", USER)
    preview = api.post("scrutinize", json={"user": USER, "item": item}).json()
    assert preview.pop("text").endswith(".")
    assert preview == printed(home, "scrutinize", "--user", USER, "--item", item, "--hide")
    assert kgxai.list_feedback(workspace=home) == []


def test_a_dislike_does_what_its_preview_showed_until_it_is_undone(api, home):
    before = listed(api)
    pair = {"user": USER, "item": before[1]}
    preview, stored = (api.post(route, json=pair) for route in ("scrutinize", "feedback"))
    assert (stored.status_code, stored.json()) == (201, preview.json() | {"stored": 1})
    after = [node["id"] for node in preview.json()["after"]]
    assert before[1] not in after
    assert listed(api) == after == [row.item for row in kgxai.recommend(USER, workspace=home)]

    again = api.post("feedback", json=pair | {"top": 50})
    assert (again.status_code, again.json()["stored"], again.json()["top"]) == (200, 1, 20)
    assert [d["item"] for d in api.get("feedback", params={"user": USER}).json()] == [before[1]]
    assert api.get("feedback", params={"user": "u002"}).json() == []

    assert api.delete("feedback", params=pair).json()[0]["item"] == before[1]
    assert listed(api) == before
    assert api.delete("feedback", params=pair).status_code == 404


def test_it_follows_the_feedback_of_the_command_line(api, home):
    before = listed(api)
    printed(home, "scrutinize", "--user", USER, "--item", before[0], "--hide", "--apply")
    assert before[0] not in listed(api)
    kgxai.undo_feedback(workspace=home)
    assert listed(api) == before


def test_a_dislike_that_is_not_stored_is_not_acknowledged(api, home):
    answer = api.post("feedback", json={"user": USER, "item": listed(api, 40)[-1]})
    assert answer.status_code == 409
    assert "40th" in answer.json()["error"]
    assert kgxai.list_feedback(workspace=home) == []


@pytest.mark.parametrize(
    ("method", "route", "body", "status", "cause"),
    [
        ("GET", "recommend?user=u00l", None, 404, "unknown user 'u00l'; the closest are 'u00"),
        ("GET", "history?user=nobody", None, 404, "unknown user"),
        ("GET", "feedback?user=nobody", None, 404, "unknown user"),
        ("GET", "explain?user=u001&item=nothing", None, 404, "unknown item"),
        ("GET", "explain?user=%00%ff", None, 404, "unknown user"),
        ("GET", "quotes?item=p001&aspect=nothing", None, 404, "unknown aspect"),
        ("POST", "feedback", '{"user": "u001", "item": 7}', 404, "unknown item '7'"),
        ("GET", "nowhere", None, 404, "there is no GET /api/nowhere"),
        ("PUT", "feedback", None, 405, "there is no PUT"),
        ("GET", "explain", None, 400, "give either a user"),
        ("GET", "explain?history=p001", None, 400, "cannot serve a visitor"),
        ("GET", "recommend", None, 422, "`user` in the query: Field required"),
        ("GET", "recommend?user=u001&top=101", None, 422, "`top`"),
        ("GET", "recommend?user=u001&top=0", None, 422, "`top`"),
        ("GET", "recommend?user=u001&tpo=3", None, 422, "`tpo`"),
        ("DELETE", "feedback?user=u001", None, 422, "`item`"),
        ("POST", "feedback", '{"user": "u001"', 422, "not JSON"),
        ("POST", "feedback", "[]", 422, "the body"),
        ("POST", "feedback", "", 422, "the body"),
        ("POST", "feedback", '{"user": "\\ud800", "item": "p001"}', 422, "`user`"),
        ("POST", "feedback", '{"user": "u001", "item": "p001", "top": NaN}', 422, "`top`"),
        ("POST", "feedback", '{"user": "u001", "item": "p001", "scope": "all"}', 422, "`scope`"),
        ("POST", "feedback", b'{"user": "\xff"}', 400, "can't decode"),
        pytest.param("POST", "feedback", "[" * 9000, 400, "recursion", id="deep"),
        pytest.param("POST", "feedback", " " * 20_000, 413, "16,384 bytes", id="long body"),
        pytest.param("POST", "feedback", [b" " * 9000] * 2, 413, "16,384 bytes", id="chunks"),
        pytest.param("GET", "users?q=" + "u" * 20_000, None, 414, "16,384 bytes", id="long URL"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(api, method, route, body, status, cause):
    answer = api.request(method, route, content=body, headers={"Content-Type": "application/json"})
    assert answer.status_code == status
    assert cause in answer.json()["error"]


def test_damaged_feedback_is_reported_and_not_ignored(api, home):
    (home / "feedback.parquet").write_bytes(b"torn")
    answer = api.get("recommend", params={"user": USER})
    assert answer.status_code == 503
    assert "damaged" in answer.json()["error"]


def test_the_schema_names_every_field_of_an_answer(api):
    schemas = api.get(api.base_url.join("/openapi.json")).json()["components"]["schemas"]
    (row,) = api.get("explain", params={"user": USER, "top": 1}).json()
    for name, answer in {
        "Health": api.get("health").json(),
        "Explanation": row,
        "PathReason": row["reasons"][0],
        "WordedRepair": api.post("scrutinize", json={"user": USER, "item": row["item"]}).json(),
    }.items():
        assert set(schemas[name]["properties"]) == set(answer)


def test_users_are_found_by_any_part_with_the_equal_one_first(serving, tmp_path):
    users = ["joanna", "Ann", "annie", "ann", "bob", "a.n"]
    rows = pd.DataFrame([(u, i) for u in users for i in (u, "all")], columns=["user", "item"])
    rows.to_csv(tmp_path / "rows.csv", index=False)
    kgxai.build_graph(
        tmp_path / "rows.csv", workspace=tmp_path / "w", settings={"test": 0, "valid": 0}
    )
    with serving(tmp_path / "w", teacher="ease", by="similar") as url:

        def found(text):
            return [u["id"] for u in httpx2.get(f"{url}/api/users", params={"q": text}).json()]

        assert found("ann") == ["ann", "Ann", "annie", "joanna"]
        assert found("A.N") == ["a.n"]
        assert len(found("")) == 6
        history = httpx2.get(f"{url}/api/history?user=bob").json()
        assert (history["interactions"], [i["id"] for i in history["items"]]) == (2, ["all", "bob"])


def test_any_id_can_be_asked_for_and_disliked(odd, serving):
    with serving(odd, teacher="ease", by="similar") as url, httpx2.Client(base_url=url) as api:
        for user in ODD:
            best = api.get("/api/explain", params={"user": user}).json()[0]
            assert best["user"] == user
            pair = {"user": user, "item": best["item"]}
            assert api.post("/api/feedback", json=pair).status_code == 201
            assert api.delete("/api/feedback", params=pair).json()[0]["item"] == best["item"]
        visit = api.get("/api/explain", params={"history": ODD[:2]}).json()
        assert {row["item"] for row in visit} == set(ODD[2:])
        assert visit[0]["user"] == "visitor"
        assert api.get("/api/explain?user=..").json()[0]["user"] == ".."  # whose row is 0


def test_a_teacher_that_cannot_be_masked_hides_a_disliked_item(odd, serving):
    with serving(odd, teacher="popularity", by="random") as url, httpx2.Client(base_url=url) as api:
        assert not api.get("/api/health").json()["maskable"]
        pair = {"user": "007", "item": api.get("/api/recommend?user=007").json()[0]["item"]}
        assert api.post("/api/feedback", json=pair | {"hide": False}).status_code == 400
        assert api.post("/api/feedback", json=pair).json()["outcome"] == "hidden"


def test_it_goes_on_with_its_models_and_says_so_when_they_are_replaced(odd, serving):
    with serving(odd, teacher="ease", by="similar") as url, httpx2.Client(base_url=url) as api:
        before = api.get("/api/explain?user=007").json()
        assert not api.get("/api/health").json()["stale"]
        kgxai.train("ease", workspace=odd, seed=1)
        assert api.get("/api/health").json()["stale"]
        kgxai.build_graph(workspace=odd, force=True)
        assert api.get("/api/explain?user=007").json() == before
        pair = {"user": "007", "item": before[0]["item"]}
        assert api.post("/api/feedback", json=pair).status_code == 201


def test_a_fault_in_the_users_own_teacher_is_logged_and_not_sent(odd, serving, caplog):
    class Remote:
        down = False

        def score(self, users):
            if self.down:
                raise ConnectionError("password=secret")
            return torch.arange(6.0).expand(len(users), 6)

    with serving(odd, teacher=(model := Remote()), by="similar") as url:
        model.down = True
        answer = httpx2.get(f"{url}/api/recommend?user=007")
    assert answer.status_code == 502
    assert "secret" not in answer.text
    assert "raised ConnectionError" in caplog.text


def test_a_client_that_stalls_cannot_keep_it_running(odd, serving, monkeypatch):
    monkeypatch.setattr("kgxai.server.listening._SECONDS_TO_FINISH", 0.1)
    head = "POST /api/feedback HTTP/1.1\nHost: localhost\nContent-Type: application/json\n"
    with socket.socket() as stalled:
        with serving(odd, teacher="ease", by="similar") as url:
            stalled.connect(("127.0.0.1", httpx2.URL(url).port))
            stalled.sendall(f"{head}Content-Length: 40\n\n{{".encode())
            assert httpx2.get(f"{url}/api/health").status_code == 200
        stalled.settimeout(10)
        assert not stalled.recv(100).startswith(b"HTTP/1.1 2")
