"""platterfs top, and the reset and the trace that go with it."""

import fcntl
import json
import os
import pty
import select
import struct
import subprocess
import sys
import termios

from test_sleep import asleep

from harness import MIB, USER, run, run_json, wait_until, write_synced

# Four threads read the file, and the process prints its number.
READ_IN_THREADS = """
import os, sys, threading
file = os.open(sys.argv[1], os.O_RDONLY)
threads = [threading.Thread(target=os.pread, args=(file, 1 << 20, part << 20)) for part in range(4)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(os.getpid())
"""


def totals(volume, **settings):
    return run_json("platterfs", "top", "--json", "--totals", volume.root, **settings)


def files_of(report, **wanted):
    (process,) = (row for row in report["processes"] if wanted.items() <= row.items())
    return {file["path"]: (file["bytes_read"], file["bytes_written"]) for file in process["files"]}


def test_processes_files_and_jobs_are_charged_and_others_names_stay_hidden(volume):
    for name in ("secret", "odd\n\udcff"):
        write_synced(volume / name, bytes(4 * MIB))
    os.chown(volume / "odd\n\udcff", USER.pw_uid, USER.pw_gid)
    volume.remount()
    reader = int(run(sys.executable, "-c", READ_IN_THREADS, volume / "secret").stdout)
    run("cksum", volume / "odd\n\udcff", user=True)
    run("dd", "if=/dev/zero", f"of={volume / 'new'}", "bs=1M", "count=3")
    run("platterfs", "scrub", volume.root)
    run("sync", volume / "new")

    report = totals(volume)
    assert files_of(report, pid=reader, uid=0) == {"/secret": (4 * MIB, 0)}
    assert files_of(report, command="dd") == {"/new": (0, 3 * MIB)}
    (scrub,) = (row for row in report["processes"] if row["job"] == "scrub")
    assert scrub["bytes_read"] >= 8 * MIB and 0 < scrub["metadata"]["disk_seconds"] < scrub["disk_seconds"]

    seen = totals(volume, user=True)
    assert files_of(seen, command="cksum") == {r"/odd\x0a\xff": (4 * MIB, 0)}
    assert {row["uid"] for row in seen["processes"]} == {None, USER.pw_uid}
    for text in json.dumps(seen), run("platterfs", "top", "--totals", volume.root, user=True).stdout:
        assert "cksum" in text and not any(word in text for word in ("secret", "/new", "python", '"dd"', "dd ("))


def test_an_interval_shows_only_what_happened_in_it(volume):
    write_synced(volume / "file", bytes(MIB))
    volume.remount()
    (volume / "file").read_bytes()
    command = ["platterfs", "top", "--json", "--watch", "-d", "0.1", volume.root]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as top:
        try:
            top.stdout.readline()
            write_synced(volume / "later", bytes(3 * MIB))
            files = []
            while sum(file["bytes_written"] for file in files) < 3 * MIB:
                files += [file for row in json.loads(top.stdout.readline())["processes"] for file in row["files"]]
        finally:
            top.terminate()
    assert {file["path"] for file in files} == {"/later"} and sum(f["bytes_written"] for f in files) == 3 * MIB


def test_top_names_who_woke_a_disk(workshop):
    volume = workshop.volume()
    (volume / "folder").mkdir()
    volume.remount("spindown=1,commit=1")
    (volume / "folder/new").exists()
    wait_until(lambda: all(asleep(volume)), "the disk to sleep")
    run("mkdir", volume / "folder/new")
    wait_until(lambda: any(row["spun_up"] for row in totals(volume)["devices"][0]["woken_by"]), "the commit")
    latest = totals(volume)["devices"][0]["woken_by"][0]
    assert (latest["command"], latest["operation"], latest["path"]) == ("mkdir", "mkdir", "/folder")


def test_the_screen_shows_a_file_and_obeys_keys(volume):
    write_synced(volume / "wanted", bytes(MIB))
    ours, its = pty.openpty()
    fcntl.ioctl(its, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    shown = bytearray()

    def shows(text):
        shown.extend(os.read(ours, 65536) if select.select([ours], [], [], 0)[0] else b"")
        return text in shown

    command, environment = ["platterfs", "top", "--totals", volume.root], os.environ | {"TERM": "vt100"}
    with subprocess.Popen(command, stdin=its, stdout=its, env=environment) as top:
        try:
            wait_until(lambda: shows(b"/wanted"), "the file")
            os.write(ours, b"s")
            wait_until(lambda: shows(b"bytes"), "the new order")
            os.write(ours, b"q")
            assert top.wait(30) == 0
        finally:
            top.kill()
            os.close(ours)
            os.close(its)


def test_stat_counts_anew_after_a_reset_and_its_histogram_has_every_request(volume):
    write_synced(volume / "old", bytes(8 * MIB))
    assert "only root" in run("platterfs", "stat", "--reset", volume.root, user=True, check=False).stderr
    assert run_json("platterfs", "stat", "--json", "--reset", volume.root)["devices"][0]["bytes_written"] >= 8 * MIB
    write_synced(volume / "new", bytes(4 * MIB))
    report = run_json("platterfs", "stat", "--json", volume.root)
    (device,) = report["devices"]
    assert 4 * MIB <= device["bytes_written"] < 5 * MIB
    assert [file["path"] for file in report["busiest_files"]] == ["/new"]
    assert list(files_of(totals(volume), pid=os.getpid())) == ["/new"]
    for queue in device["queues"].values():
        assert sum(bar["requests"] for bar in queue["waits"]) == queue["requests"]
    assert "WAIT UP TO" in run("platterfs", "stat", volume.root).stdout


def test_tune_starts_and_ends_a_trace_in_a_new_file_elsewhere(volume, scratch):
    def tune(*settings, **more):
        return run("platterfs", "tune", volume.root, *settings, check=False, cwd=scratch, **more)

    (scratch / "precious").write_text("kept")
    (scratch / "link").symlink_to("planted")
    for settings, cause in [
        (["trace=precious"], "exists"),
        (["trace=link"], "exists"),
        ([f"trace={volume / 'own'}"], "another filesystem"),
        (["trace=nowhere/file"], "No such file"),
        (["trace="], "needs a value"),
        (["trace=early", "cache=lots"], "lots"),
    ]:
        assert cause in tune(*settings).stderr
    assert "only root" in tune("trace=users", user=True).stderr
    assert sorted(os.listdir(scratch)) == ["link", "precious"] and (scratch / "precious").read_text() == "kept"

    assert tune("trace=my trace,commit=7").returncode == 0
    assert f"trace={scratch}/my trace" in tune().stdout and "trace=on" in tune(user=True).stdout
    write_synced(volume / "file", bytes(4 * MIB))
    assert tune("trace=off").returncode == 0
    write_synced(volume / "later", bytes(4 * MIB))
    rows = [line.split(",") for line in (scratch / "my trace").read_text().splitlines()]
    assert 4 * MIB <= sum(int(row[5]) for row in rows if row[3] == "Write") < 5 * MIB
    assert (scratch / "my trace").stat().st_mode & 0o777 == 0o600
