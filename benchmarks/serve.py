"""The latency of `kgxai serve`, and whether it errs or loses feedback under load.

    python -m benchmarks.serve WORKSPACE [--clients 8] [--seconds 60]

It serves a copy of the workspace on loopback, as a process of its own.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import requests

import kgxai
from benchmarks.measure import hardware

# Of a client's turns under load, the share in which it also dislikes an item.
DISLIKING = 0.05


class Client:
    def __init__(self, url: str) -> None:
        self._url, self._session = url, requests.Session()
        self.times: dict[str, list[float]] = defaultdict(list)
        self.errors: list[str] = []

    def ask(self, label: str, method: str, route: str, **fields):
        start = time.perf_counter()
        given = {"json" if method == "POST" else "params": fields}
        answer = self._session.request(method, f"{self._url}/api/{route}", timeout=60, **given)
        self.times[label].append(time.perf_counter() - start)
        if not answer.ok:
            self.errors.append(answer.text)
        return answer.json()

    def top_ten(self, user: str, label: str = "top 10 with reasons") -> list[str]:
        return [row["item"] for row in self.ask(label, "GET", "explain", user=user, top=10)]


def alone(url: str, users: list[str]) -> Client:
    client = Client(url)
    for user in users:
        items = client.top_ten(user)
        client.ask("top 10", "GET", "recommend", user=user, top=10)
        client.ask("one item, verified", "GET", "explain", user=user, item=items[0], verify=True)
    for user in users[:100]:
        item = client.top_ten(user, "")[0]
        client.ask("dislike", "POST", "feedback", user=user, item=item)
        client.top_ten(user, "top 10 with reasons, after it")
        client.ask("undo", "DELETE", "feedback", user=user, item=item)
    return client


def under_load(url: str, users: list[str], end: float) -> tuple[Client, set[tuple[str, str]]]:
    client, kept, dice = Client(url), set(), random.Random(users[0])
    while time.monotonic() < end:
        items = client.top_ten(user := dice.choice(users))
        if items and dice.random() < DISLIKING:
            client.ask("dislike", "POST", "feedback", user=user, item=items[0])
            kept.add((user, items[0]))
    return client, kept


def show(title: str, clients: list[Client]) -> None:
    errors = [error for client in clients for error in client.errors]
    print(f"{title}: {len(errors)} errors", *errors[:3], sep="\n")
    for label in dict.fromkeys(label for client in clients for label in client.times if label):
        times = np.concatenate([client.times[label] for client in clients]) * 1000
        median, high, most = np.percentile(times, [50, 95, 100])
        print(
            f"  {label:30} {len(times):6,} requests  median {median:6.1f} ms  "
            f"p95 {high:6.1f} ms  most {most:6.0f} ms"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--users", type=int, default=1000, help="asked by one client alone")
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=60)
    given = parser.parse_args()
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        workspace = shutil.copytree(given.workspace, Path(scratch) / "workspace")
        (workspace / "feedback.parquet").unlink(missing_ok=True)
        users = list(kgxai.Models(workspace, device="cpu").graph.ids["user"].ids)
        random.Random(0).shuffle(users)
        command = [sys.executable, "-m", "kgxai", "serve", "--port=0", "--json", "-w", workspace]
        start = time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                served = json.loads(server.stdout.readline())
                url, seconds = served["url"], time.monotonic() - start
                print(f"{served['teacher']} and {served['by']} are ready in {seconds:.1f} s")
                show("One client", [alone(url, users[: given.users])])
                end, count = time.monotonic() + given.seconds, given.clients
                with ThreadPoolExecutor(count) as pool:
                    runs = list(
                        pool.map(lambda n: under_load(url, users[n::count], end), range(count))
                    )
                show(f"{count} clients for {given.seconds:g} s", [client for client, _ in runs])
            finally:
                server.kill()
        kept = set().union(*(pairs for _, pairs in runs))
        stored = {(d.user, d.item) for d in kgxai.list_feedback(workspace=workspace)}
        print(f"After SIGKILL, {len(kept - stored)} of {len(kept)} acknowledged dislikes are lost")


if __name__ == "__main__":
    main()
