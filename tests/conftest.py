import gc
import os
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from playwright.sync_api import sync_playwright

import kgxai
from kgxai.data.shop import generate_shop

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_sessionfinish():
    gc.unfreeze()  # `explain` froze this process's objects, and Triton would list them as leaks


@pytest.fixture(autouse=True)
def state(tmp_path_factory, monkeypatch):
    """Keep the permissions to import a teacher out of the developer's own state folder."""
    folder = tmp_path_factory.getbasetemp() / "state"
    monkeypatch.setattr("kgxai.workflows.importing.user_state_path", lambda name: folder)


@pytest.fixture
def threads():
    """Set the thread count for one test."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def shop():
    return generate_shop()


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A workspace with the shop, PGPR and KPRN. Tests must not change it."""
    workspace = tmp_path_factory.mktemp("trained")
    kgxai.build_graph(workspace=workspace)
    quick = {"epochs": 3, "pgpr.epochs": 2, "pgpr.episodes": 8192, "pgpr.hidden": "128,64"}
    kgxai.distill("pgpr", "kprn", workspace=workspace, settings=quick, device="cpu")
    return workspace


@pytest.fixture(scope="session")
def models(trained):
    return kgxai.Models(trained, device="cpu")


@pytest.fixture(scope="session")
def everything(trained, tmp_path_factory):
    """`trained`, to which tests may add models with their default settings."""
    workspace = shutil.copytree(trained, tmp_path_factory.mktemp("everything") / "workspace")
    kgxai.train("kprn-vanilla", workspace=workspace, settings={"epochs": 1})
    kgxai.distill("pgpr", probes=20, workspace=workspace, settings={"probed_users": 100})
    kgxai.distill("cafe", "kprn", workspace=workspace, settings={"epochs": 2})
    return workspace


@pytest.fixture(scope="session")
def zoo(everything):
    return kgxai.Models(everything, device="cpu")


@pytest.fixture
def copied(trained, tmp_path):
    """A copy of `trained` that a test may change."""
    return shutil.copytree(trained, tmp_path / "copied")


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("KGXAI_DATA", "unset"))
    if not folder.is_dir():
        pytest.skip("set KGXAI_DATA to the folder of public datasets")
    return folder


@pytest.fixture(scope="session")
def browser():
    found = shutil.which("chromium")
    if not found and not os.environ.get("KGXAI_REQUIRE_BROWSER"):
        pytest.skip("install Chromium to test the pages")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found or "chromium", args=quiet)


@pytest.fixture
def page(browser):
    """A browser tab. `page.problems` collects its console's errors, `page.asked` its requests."""
    with browser.new_context(viewport={"width": 1200, "height": 900}) as context:
        tab = context.new_page()
        tab.problems, tab.asked = [], []
        tab.on("console", lambda m: m.type in ("error", "warning") and tab.problems.append(m.text))
        tab.on("pageerror", lambda error: tab.problems.append(str(error)))
        tab.on("request", lambda request: tab.asked.append(request.url))
        yield tab
