import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from kgxai.workflows.experiments.store import source_code
from tests.helpers import BRIEF

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_all_of_kgxai_and_nothing_else_and_runs_from_another_folder(tmp_path):
    clutter = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "*workspace")
    source = shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=clutter)
    # This builds the sdist first and the wheel from that, so both are tested.
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True, cwd=tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
        wheel.extractall(tmp_path / "site")
    modules = {
        (Path(folder) / name).relative_to(source).as_posix()
        for folder, _, names in os.walk(source / "kgxai", followlinks=True)
        for name in names
    }
    assert shipped == modules

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    located = python("-c", "import kgxai.cli; print(kgxai.cli.__file__)")
    assert located.startswith(str(tmp_path / "site"))
    # A driver that runs from a clone accepts workers that have its wheel.
    hashing = f"from {source_code.__module__} import source_code; print(source_code())"
    assert python("-c", hashing).strip() == source_code()
    brief = [f"--set={name}={value}" for name, value in BRIEF.items()]
    python("-m", "kgxai", "build-graph")
    python("-m", "kgxai", "distill", "--teacher", "pgpr", "--student", "kprn", *brief)
    assert "places lost" in python("-m", "kgxai", "scrutinize")
