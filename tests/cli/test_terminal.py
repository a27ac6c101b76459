"""The command as a process of its own: on a terminal, interrupted, and beside noisy libraries."""

import json
import os
import select
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from shapedsl.parallel import display, progress
from tests.harness import CHECKOUT

pty = pytest.importorskip("pty")

ORDERING = str(CHECKOUT / "models" / "penalty" / "ordering.shape")
# The command, with each solve replaced. A wait must be ended by the interrupt, and not by luck.
PATCHED = """
import ctypes, hashlib, os, sys, time
from shapedsl import driver
from shapedsl.cli import main
from shapedsl.parallel import run_each

def wait(_):
    os.write(2, b"worker %d;" % os.getpid())
    time.sleep(600)

def solve(problem, options, *more, real=driver.select):
    {body}
    return real(problem, options, *more)

driver.select = solve
sys.exit(main())
"""


def patched(body, *flags):
    return [sys.executable, "-c", PATCHED.format(body=body), "solve", ORDERING, *flags]


@contextmanager
def on_a_terminal(command):
    screen, terminal = pty.openpty()
    child = subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=terminal,
        cwd=CHECKOUT,
        env=os.environ | {"TERM": "xterm"},
        start_new_session=True,
        # A test run in the background has it ignored, and would pass that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(terminal)
    try:
        yield child, screen
    finally:
        if child.poll() is None:
            os.killpg(child.pid, signal.SIGKILL)
        child.communicate()
        os.close(screen)


def read(screen, until=lambda text: False):
    """Up to `until`, or until no process holds the terminal any more."""
    text = ""
    with suppress(OSError):
        while not until(text):
            assert select.select([screen], [], [], 60)[0], f"stuck after {text!r}"
            if not (more := os.read(screen, 4096)):
                break
            text += more.decode()
    return text


def left_on_screen(text):
    lines = []
    for line in text.replace("\r\x1b[K", "\r" + " " * 80 + "\r").split("\n"):
        shown = ""
        for part in line.split("\r"):
            shown = part + shown[len(part) :]
        lines.append(shown.strip())
    return [line for line in lines if line]


def test_ctrl_c_ends_the_workers_and_keeps_the_earlier_file(tmp_path):
    out = tmp_path / "a.fit"
    out.write_text("earlier")
    body = "run_each(wait, range(4), options, 'waits')"
    with on_a_terminal(patched(body, "--jobs", "2", "--out", out)) as (child, screen):
        read(screen, lambda text: text.count("worker") == 2 and "waits 0/4" in text)
        os.killpg(child.pid, signal.SIGINT)
        # Every worker holds the terminal, so this returns only once they have all gone.
        assert left_on_screen(read(screen)) == ["interrupted"]
        assert (child.wait(), child.stdout.read()) == (130, b"")
    assert (out.read_text(), [*tmp_path.iterdir()]) == ("earlier", [out])


def test_workers_do_not_outlive_a_terminated_command():
    body = "run_each(wait, range(2), options, 'waits')"
    with on_a_terminal(patched(body, "--jobs", "2")) as (child, screen):
        read(screen, lambda text: text.count("worker") == 2)
        child.terminate()
        read(screen)
        assert child.wait() == -signal.SIGTERM


def test_ctrl_c_does_not_wait_for_native_code():
    # As on a busy machine, the exit leaves time to redraw the progress after the last message.
    slow_exit = "os._exit = lambda status, leave=os._exit: (time.sleep(0.5), leave(status))"
    deaf = "os.write(2, b'deaf'); hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)"
    with on_a_terminal(patched(f"{slow_exit}; {deaf}")) as (child, screen):
        shown = read(screen, lambda text: " s] " in text.partition("deaf")[2])
        child.send_signal(signal.SIGINT)
        assert left_on_screen(shown + read(screen)) == ["interrupted"]
        assert child.wait() == 130


def test_what_a_library_prints_stays_out_of_the_json():
    body = "ctypes.CDLL(None).puts(b'buffered'); os.write(1, b'direct'); time.sleep(1.3)"
    done = subprocess.run(patched(body, "--json"), capture_output=True, text=True, cwd=CHECKOUT)
    assert json.loads(done.stdout)["status"] == "optimal"
    # Nor is there any progress in a pipe.
    assert done.stderr in ("directbuffered\n", "buffered\ndirect")


def test_progress_is_one_line_that_is_erased(monkeypatch):
    screen, terminal = pty.openpty()
    with os.fdopen(terminal, "w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        patch.setenv("TERM", "xterm")
        patch.setattr(display, "_QUIET_SECONDS", 600)
        with progress("quick"):
            pass
        patch.setattr(display, "_QUIET_SECONDS", 0)
        with progress("slow"), progress("a\x1b\nb", 5) as stage:
            stage.advance(2)
            shown = read(screen, lambda text: "slow: a\ufffd b 2/5" in text)
    shown += read(screen)
    os.close(screen)
    assert "quick" not in shown
    assert "\n" not in shown
    assert left_on_screen(shown) == []
