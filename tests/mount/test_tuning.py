"""platterfs stat and platterfs tune."""

import json
import os
import signal
import subprocess
from pathlib import Path

from harness import MIB, run, run_json, wait_until, write_synced


def test_stat_counts_what_a_reader_did(volume):
    write_synced(volume / "large", bytes(32 * MIB))
    write_synced(volume / "small", bytes(MIB))
    volume.remount()
    for name in "small", "large":
        (volume / name).read_bytes()
    figures = run_json("platterfs", "stat", "--json", volume.root)
    (device,) = figures["devices"]
    assert 33 * MIB <= device["bytes_read"] < 40 * MIB
    assert sum(queue["bytes"] for queue in device["queues"].values()) >= 33 * MIB
    latency = device["queues"]["long"]["latency_ms"]
    assert 0 < latency["p50"] <= latency["p95"] <= latency["p99"]
    assert 1.24 <= device["estimated_joules"] / device["seconds"] <= 2.31
    assert figures["data"]["readahead_used"] > 24 * MIB // 4096
    assert figures["patterns"]["stream"]["readahead_used"] > 24 * MIB // 4096
    assert figures["patterns"]["stride"]["readahead_fetched"] == 0
    assert "stream: " in run("platterfs", "stat", volume.root).stdout
    assert [(file["path"], file["bytes_read"]) for file in figures["busiest_files"]] == [
        ("/large", 32 * MIB),
        ("/small", MIB),
    ]
    assert "estimate" in run("platterfs", "stat", volume.root).stdout


def test_small_files_leave_the_cache_when_the_kernel_forgets_many(volume):
    def cached():
        return run_json("platterfs", "stat", "--json", volume.root)["cache"]["cached"]

    write_synced(volume / "large", bytes(MIB))
    for number in range(8000):
        with open(volume / str(number), "wb", buffering=0) as file:
            file.write(b"data" if number % 16 == 0 else b"")
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    wait_until(lambda: not run_json("platterfs", "stat", "--json", volume.root)["cache"]["dirty"], "writeback")
    Path("/proc/sys/vm/drop_caches").write_text("2")
    wait_until(lambda: cached() <= MIB + 250 * 4096, "the small files to go")
    assert cached() >= MIB


def test_watch_shows_each_second_by_itself(volume):
    write_synced(volume / "file", bytes(8 * MIB))
    with subprocess.Popen(["platterfs", "stat", "--watch", "--json", volume.root], stdout=subprocess.PIPE) as process:
        first, second = (json.loads(process.stdout.readline())["devices"][0] for _ in range(2))
        process.send_signal(signal.SIGINT)
        process.stdout.read()
    assert first["bytes_written"] >= 8 * MIB > second["bytes_written"]
    assert process.returncode == 0


def test_tune_changes_all_or_nothing_until_unmount(volume):
    def options():
        return run_json("platterfs", "tune", "--json", volume.root)["options"]

    defaults = options()
    run("platterfs", "tune", volume.root, "sched=fifo", "cache=16MiB,readahead=0")
    tuned = defaults | {"sched": "fifo", "cache": "16M", "readahead": "0"}
    assert options() == tuned != defaults
    write_synced(volume / "file", bytes(40 * MIB))
    assert run_json("platterfs", "stat", "--json", volume.root)["cache"]["cached"] <= 16 * MIB
    for bad in "readahead=lots", "colour=red", "ro", b"cache=\xff":
        result = run("platterfs", "tune", volume.root, "sched=priority", bad, check=False)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert options() == tuned
    volume.remount()
    assert options() == defaults


def test_calibration_is_kept_on_the_volume(workshop):
    volume = workshop.volume("emulated", size=100 << 30)

    def drive(*flags):
        return run_json("platterfs", "tune", "--json", *flags, volume.root)["devices"][0]

    assert not drive()["calibrated"]
    volume.disk.tell("timing on")
    measured = drive("--calibrate")
    volume.disk.tell("timing off")
    assert measured["calibrated"]
    volume.remount()
    assert drive()["calibrated"] and drive()["average_seek_ms"] == measured["average_seek_ms"]
