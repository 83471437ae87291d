"""Acknowledged feedback, under other writers and under SIGKILL."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2

import kgxai
from tests.helpers import run

CLIENTS = 4


def test_no_acknowledged_dislike_or_undo_is_lost_to_other_writers_or_to_a_kill(copied):
    # This teacher cannot be masked, so no search stands between one write and the next.
    options = ["--teacher", "popularity", "--by", "random", "-w", str(copied), "--device", "cpu"]
    command = [sys.executable, "-m", "kgxai", "serve", "--port", "0", "--json", *options]
    kept, undone = set(), set()

    def dislike_until_killed(url, first):
        with (
            httpx2.Client(base_url=f"{url}/api", timeout=60) as api,
            suppress(httpx2.TransportError),
        ):
            for turn in range(5000):
                user = f"u{first + CLIENTS * turn % 200:03}"
                item = api.get("recommend", params={"user": user}).json()[0]["item"]
                pair = {"user": user, "item": item}
                undone.discard((user, item))
                assert api.post("feedback", json=pair).status_code == 201
                if turn % 3:
                    kept.add((user, item))
                else:
                    assert api.delete("feedback", params=pair).status_code == 200
                    undone.add((user, item))

    with (
        subprocess.Popen(command, stdout=subprocess.PIPE) as server,
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        try:
            url = json.loads(server.stdout.readline())["url"]
            clients = [pool.submit(dislike_until_killed, url, n + 1) for n in range(CLIENTS)]
            rows = kgxai.recommend("u250", teacher="popularity", top=12, workspace=copied)
            for row in rows:
                pair = ["--user", row.user, "--item", row.item]
                assert run("scrutinize", *pair, "--hide", "--apply", *options).exit_code == 0
                kept.add((row.user, row.item))
        finally:
            server.kill()
        for client in clients:
            client.result()

    stored = kgxai.list_feedback(workspace=copied)
    pairs = {(dislike.user, dislike.item) for dislike in stored}
    assert len(kept) > len(rows)
    assert kept <= pairs
    assert not undone & pairs
    assert len({dislike.number for dislike in stored}) == len(pairs) == len(stored)
    kgxai.undo_feedback(workspace=copied)  # the lock died with the server
