"""The light distribution, hedgerow-client, built from producer/pyproject.toml."""

import json
import subprocess
import sys
import tomllib
from importlib.metadata import distribution, distributions
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement

from support.helpers import ROOT, working

SENDS = """
import asyncio, json
from hedgerow_producer import AsyncProducer, Producer

def script(producer):
    yield producer.predict("r1", "a", 1.0)
    yield producer.predict("r1", "b", 3.0)
    yield producer.outcome("r1", 1.0)
    yield producer.void("r1")
    keys = {"series": ["n", "s"], "horizon": [1, 2]}
    yield producer.send_block([2, 2], ["a", "b"], [[4, 4], [6, 6]], [4, 6], **keys)
    yield producer.predictions("r3", {"a": 5.0, "b": 5.0})
    yield producer.wait(60)
    yield producer.forecast("r1", timeout=60)
    yield producer.receipt(2, series="s", timeout=60)

def show(results, forecasts):
    *_, learnt, forecast, receipt = results
    print(json.dumps([learnt, forecast.value, receipt.outcome, [f.round for _, f in forecasts]]))

async def main():
    async with AsyncProducer("async", sys.argv[1]) as producer:
        results = [await call for call in script(producer)]
        show(results, [each async for each in producer.forecasts(final=True)])

with Producer("sync", sys.argv[1]) as producer:
    show(list(script(producer)), producer.forecasts(final=True))
asyncio.run(main())
"""

IMPORTS = """
import importlib, importlib.util, pkgutil
import hedgerow, hedgerow_producer

for package in (hedgerow, hedgerow_producer):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
print([name for name in sys.argv[1:] if importlib.util.find_spec(name)])
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with the unpacked wheel, and links to the packages that it says it needs."""
    folder = tmp_path_factory.mktemp("client")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT / "producer", check=True)
    [wheel], site = folder.glob("*.whl"), folder / "site"
    with ZipFile(wheel) as archive:
        archive.extractall(site)
    link_requirements(*distributions(path=[str(site)]), site)
    return site


def link_requirements(package, site, extras=()):
    for wanted in map(Requirement, package.requires or ()):
        if not wanted.marker or any(wanted.marker.evaluate({"extra": x}) for x in ("", *extras)):
            found = distribution(wanted.name)
            for name in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
                if not (site / name).exists():
                    (site / name).symlink_to(found.locate_file(name))
            link_requirements(found, site, wanted.extras)


def run_alone(site, program, *arguments):
    """Runs a program that can import only the standard library and what is in `site`."""
    program = f"import sys; sys.path.append({str(site)!r})\n{program}"
    command = [sys.executable, "-I", "-S", "-c", program, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_it_sends_to_a_worker_and_reads_the_results(site, own_real_url):
    with working(own_real_url):
        done = run_alone(site, SENDS, own_real_url)
    assert done.returncode == 0, done.stderr
    expected = [True, 2.0, 6.0, ["r1", "2", "2", "r3"]]
    assert list(map(json.loads, done.stdout.splitlines())) == [expected, expected]


def test_every_module_in_it_imports_without_the_heavy_packages(site):
    done = run_alone(site, IMPORTS, "numba", "polars", "scipy", "rq", "httpx", "redis")
    assert done.stdout == "['redis']\n", done.stderr


def test_it_has_the_licence_and_is_marked_as_typed(site):
    [licence] = site.glob("hedgerow_client-*.dist-info/**/LICENSE")
    assert licence.read_text() == (ROOT / "LICENSE").read_text()
    marked = {path.parent.name for path in site.glob("hedgerow*/py.typed")}
    assert marked == {"hedgerow", "hedgerow_producer"}


@pytest.mark.parametrize("name", ["Mixture", "replay", "solve_game"])
def test_asking_it_for_the_library_says_what_to_install(site, name):
    error = run_alone(site, f"from hedgerow import {name}").stderr.splitlines()[-1]
    assert error.startswith(f"ImportError: hedgerow.{name} is not part of hedgerow-client")
    assert "install the full hedgerow" in error


def test_its_version_and_requirements_are_those_of_the_full_distribution():
    full, light = (
        tomllib.loads((folder / "pyproject.toml").read_text())
        for folder in (ROOT, ROOT / "producer")
    )
    assert light["build-system"] == full["build-system"]
    for field in ("version", "requires-python", "license"):
        assert light["project"][field] == full["project"][field]
    assert set(light["project"]["dependencies"]) <= set(full["project"]["dependencies"])
