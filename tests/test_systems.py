"""What differs between Linux, macOS and Windows, and between the drives that labs use."""

import os
import shlex
import subprocess
import sys
import time
from unittest.mock import Mock

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featurestore import outputs, text
from featurestore.errors import FeatureStoreError
from featurestore.folders import local, stamps
from tests.lab import noise, wait_until

KILLED_IN_MID_WORK = """
import os, time
from featurestore.parallel import executor
with executor(1) as pool:
    pool.map("id", lambda _: [os.getpid()], [[0]], lambda _, ids: print(*ids), processes=True)
    pool.map("wait", lambda _: time.sleep(100), [[0]], print, processes=True)
"""


def test_a_worker_ends_when_its_parent_is_killed():
    command = [sys.executable, "-u", "-c", KILLED_IN_MID_WORK]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        parent.kill()

        def ended():
            try:
                return worker.status() == psutil.STATUS_ZOMBIE
            except psutil.NoSuchProcess:
                return True

        assert wait_until(ended, 30)


@pytest.mark.parametrize("in_its_place", [lambda status: 0, lambda status: status.st_mtime_ns])
def test_swapped_names_are_noticed_on_a_drive_with_no_time_of_change(
    lab, monkeypatch, in_its_place
):
    monkeypatch.setattr(stamps, "_change_time", lambda path, status: in_its_place(status))
    lab.record("a.wav", "b.wav")
    for path in lab.audio.iterdir():
        os.utime(path, (10**9, 10**9))
    lab.built()
    for old, new in ("ac", "ba", "cb"):
        (lab.audio / f"{old}.wav").rename(lab.audio / f"{new}.wav")
    assert lab.counts() == (0, 2, 0)
    lab.assert_right(["a.wav", "b.wav"])


def test_a_file_on_such_a_drive_is_read_once_its_clock_has_moved_on(lab, monkeypatch):
    monkeypatch.setattr(stamps, "_change_time", lambda path, status: 0)
    monkeypatch.setattr(time, "sleep", slept := Mock())
    stamps.outlast_clock_tick(stamps.stamp_of(str(lab.record("a.wav", samples=noise("a")))))
    assert 0.5 < slept.call_args.args[0] <= 2


@pytest.mark.parametrize("refusals", [2, 100])
def test_windows_waits_for_an_open_file_and_then_names_the_cause(tmp_path, monkeypatch, refusals):
    replace, left = os.replace, iter(range(refusals))

    def refusing(source, target):
        if next(left, None) is not None:
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    def write():
        with outputs.replacing(table) as staged:
            staged.write_bytes(b"new")

    for module in (local, outputs):
        monkeypatch.setattr(module, "WINDOWS", True)
    monkeypatch.setattr(os, "replace", refusing)
    monkeypatch.setattr(time, "sleep", Mock())
    (table := tmp_path / "calls.csv").write_bytes(b"old")
    if refusals == 2:
        write()
    else:
        with pytest.raises(FeatureStoreError, match="calls.csv.*Close any program"):
            write()
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [
        b"new" if refusals == 2 else b"old"
    ]


@given(st.text("a /\\'\"$`;&é\u2019"))
def test_a_path_in_a_printed_command_is_one_word_in_either_shell(path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "WINDOWS", False)
        assert shlex.split(text.shell_word(path)) == [path]
        patch.setattr(text, "WINDOWS", True)
        word = text.shell_word(path)
    if word == path:
        assert path and set(path) <= set("a/\\é")
    else:
        assert word == "'" + path.replace("'", "''").replace("\u2019", "\u2019" * 2) + "'"


def test_a_name_outside_the_terminals_code_page_is_no_error():
    code = r"import featurestore.process as p; p.print_any_name(); print('\u5c0f')"
    western = os.environ | {"PYTHONIOENCODING": "cp1252"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=western)
    assert printed.strip() == ("小".encode() if sys.platform == "win32" else rb"\u5c0f")


def test_a_process_that_has_loaded_triton_ends_with_its_garbage_collected():
    script = """
import sys
from featurestore.process import own_process
own_process()
sys.modules["triton"] = sys
class Cycle:
    def __del__(self, say=print):
        say("collected")
cycle = Cycle()
cycle.itself = cycle
del cycle
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "collected\n"
