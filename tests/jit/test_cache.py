"""Cached kernels are used while they are whole and up to date, and only then."""

import os
import runpy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import pytest

import hedgerow

SUMMING = """
import numpy as np
from hedgerow.jit import across
from hedgerow.jit import entry

@entry
def summed(row):
    total = 0.0
    for place in across(row):
        total += row[place]
    return total

print(summed(np.arange(24.0)))
"""


def run_summing(folder, cache):
    script = folder / "summing.py"
    if not script.exists():
        script.write_text(SUMMING)
    environment = os.environ | {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(cache)}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.stdout == "276.0\n", done.stderr
    return done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="the user's cache is found another way")
def test_a_read_only_install_compiles_once_and_says_so(tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # Unlike permissions, a file in the folder's place stops root too.
    assert "set NUMBA_CACHE_DIR" in run_summing(tmp_path, blocked)
    assert run_summing(tmp_path, tmp_path / "cache").count("compiling kernels") == 1
    assert run_summing(tmp_path, tmp_path / "cache") == ""


def test_processes_that_start_together_leave_one_whole_copy(tmp_path):
    (tmp_path / "summing.py").write_text(SUMMING)
    with ThreadPoolExecutor(3) as starts:
        list(starts.map(run_summing, [tmp_path] * 3, [tmp_path / "cache"] * 3))
    assert len(list(tmp_path.rglob("*.nbc"))) == 1
    assert run_summing(tmp_path, tmp_path / "cache") == ""


def _zeroed_in_the_middle(data):
    third = len(data) // 3
    return data[:third] + bytes(third) + data[2 * third :]


@pytest.mark.parametrize("suffix", [".nbc", ".nbi", ".crc"])
@pytest.mark.parametrize("damage", [lambda _: b"", lambda data: data[:-4], _zeroed_in_the_middle])
def test_a_damaged_file_is_compiled_again(tmp_path, monkeypatch, capsys, suffix, damage):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    (script := tmp_path / "summing.py").write_text(SUMMING)
    runpy.run_path(str(script), run_name="__main__")
    [file] = tmp_path.rglob(f"*{suffix}")
    file.write_bytes(damaged := damage(file.read_bytes()))
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out == "276.0\n" * 2
    assert file.read_bytes() != damaged


def test_an_edit_in_any_folder_of_the_package_is_noticed(tmp_path):
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(hedgerow.__file__).parent, tmp_path / "hedgerow", ignore=skipped)
    (helper := tmp_path / "hedgerow" / "renamed" / "helper.py").parent.mkdir()
    (script := tmp_path / "calling.py").write_text(
        "from hedgerow.jit import entry\nfrom hedgerow.renamed.helper import FACTOR\n"
        "print(entry(lambda x: x * FACTOR)(1))"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for factor in (2, 30):
        helper.write_text(f"FACTOR = {factor}")
        printed = subprocess.check_output([sys.executable, script], env=environment, text=True)
        assert printed == f"{factor}\n"
        assert len(list(tmp_path.rglob("*.nbc"))) == 1  # The outdated one is removed.
