"""The quick tests of platterfs-bench; ../bench has the slow ones. They check counts and messages, never a speed."""

import gzip
import json
import os
import random
import shutil
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from harness import BUILD, KIB, MIB, SOURCE, run, run_json, wait_until

# The suite finds its scripts beside the program.
BENCH = BUILD / "bench/platterfs-bench"


def bench(*words):
    return run_json(BENCH, *words, "--json")


def refusal(*words, code=1, **settings):
    result = run(BENCH, *words, check=False, **settings)
    assert (result.returncode, result.stderr.count("\n")) == (code, 1), result.stderr
    return result.stderr


def test_fhe_checks_every_byte_of_odd_sizes(scratch):
    (row,) = bench("fhe", scratch, "--files=3", "--size=5000001", "--request=1 MiB")["fhe"]
    assert (row["files"], row["request_bytes"], row["bytes_checked"]) == (3, MIB, 15000003)
    assert row["seeks"] is None


def test_wrong_data_is_noticed(scratch, workshop):
    """The command that mounts again changes a file instead."""
    tools = workshop.new_folder()
    (tools / "umount").symlink_to(shutil.which("true"))
    damage = f"for file in {scratch}/*/folder0/file1; do head -c $(stat -c %s $file) /dev/zero 1<>$file; done"
    path = {"PATH": f"{tools}:{os.environ['PATH']}"}
    message = refusal("mix", scratch, "--factor=0.002", "--mount-command", damage, env=path)
    assert "folder0/file1 holds wrong data" in message
    assert not os.listdir(scratch)


def test_an_interrupted_run_removes_its_files(scratch):
    with subprocess.Popen([BENCH, "online", scratch], stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: any(scratch.glob("*/*")), "the first file")
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == "platterfs-bench: interrupted\n"
    assert process.returncode == 1
    assert not os.listdir(scratch)


def test_labels_gather_runs_in_one_table_and_stay_text(scratch, workshop):
    output, odd = workshop.new_path("results"), b"it's `x` <&> \xc3\xa9\xff"
    for label in ("first", odd, "first"):
        run(BENCH, "fhe", scratch, "--size=8K", "--output", output, "--label", label, env={"LC_ALL": "C"})
    escaped = "it's `x` <&> \u00e9\\xff"
    assert [row["label"] for row in json.loads((output / "fhe.json").read_text())["fhe"]] == [escaped, "first"]
    assert escaped in "".join(ElementTree.parse(output / "fhe.svg").getroot().itertext())


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        ([], 2, "name a command"),
        (["fast"], 2, '"fast"'),
        (["fhe"], 2, "one directory"),
        (["fhe", ".", "--size=much"], 2, "--size"),
        (["fhe", ".", "--files=0"], 2, "from 1 to"),
        (["fhe", ".", "--factor=0,5"], 2, "0.5"),
        (["fhe", ".", "--depth=2"], 2, "--depth"),
        (["fhe", "missing"], 1, "missing"),
        (["all", "nothing"], 2, "nothing"),
    ],
)
def test_a_wrong_command_line_gets_one_line(words, code, cause, scratch):
    assert cause in refusal(*words, code=code, cwd=scratch)
    assert not os.listdir(scratch)


def test_an_ordinary_file_is_not_taken_for_a_control_file(scratch):
    (scratch / "notes").write_text("{precious}")
    assert "not the control file" in refusal("fhe", scratch, "--control", scratch / "notes")
    assert (scratch / "notes").read_text() == "{precious}"


# On platterfs


def test_fhe_compares_the_layouts_from_a_cold_cache(workshop):
    volume = workshop.volume("emulated", options="cache=8M,readahead=0,kernel_readahead=0")
    rows = bench("fhe", volume.root, "--size=8M", "--request=1M", "--spread=512M")["fhe"]
    contiguous, striped = rows
    assert (contiguous["layout"], striped["layout"]) == ("contiguous", "striped")
    assert contiguous["seeks"] >= 15 and striped["seeks"] <= 3
    for row in rows:
        assert (row["bytes_checked"], row["cache_mib"]) == (16 * MIB, 8)
        assert row["daemon_peak_mib"] > 0


def test_only_the_administrator_may_empty_the_cache(volume):
    run("platterfs-bench", "cold", volume.root)
    assert "only root" in run("platterfs-bench", "cold", volume.root, user=True, check=False).stderr


def test_a_mount_records_a_trace_for_the_simulator(workshop, scratch):
    volume = workshop.volume(options=f"trace={scratch}/trace")
    bench("fhe", volume.root, "--size=1M")
    volume.unmount()
    (trace,) = bench("simulate", scratch / "trace")["traces"]
    assert 0 < trace["write_percent"] < 100


# The suite


def test_a_partition_is_erased_only_when_confirmed(workshop, scratch):
    disk = workshop.disk("loop", 512 * MIB)
    run("mkfs.ext4", "-q", disk)
    words = ["all", "fhe", "--factor=0.002", "--device", disk]
    for answer in ("", "no\n"):
        assert "nothing was written" in refusal(*words, input=answer, cwd=scratch)
    assert "ext4" in run("blkid", "-p", disk).stdout
    assert "striped" in run(BENCH, *words, input="Yes\n", cwd=scratch).stdout


def test_a_partition_in_use_is_refused(block_volume, scratch):
    assert "in use" in refusal("compare", "--yes", "--device", block_volume.disk, cwd=scratch)


@pytest.mark.parametrize("job", sorted((SOURCE / "bench/fio").glob("*.fio")), ids=lambda job: job.name)
def test_fio_accepts_the_job(job, scratch):
    assert run("fio", "--parse-only", f"--directory={scratch}", job).stderr == ""


# The simulator

SECTORS = "8 8 0 0\n800000 16 0 1\n8 8 0 2\n"
MSR = "100,host,0,Read,4096,4096,7\n100,host,0,Read,409600000,8192,7\n100,host,0,Read,4096,4096,7\n"


def simulate(folder, text, *words):
    (folder / "trace").write_bytes(text.encode())
    return bench("simulate", folder / "trace", *words)["simulate"]


@pytest.mark.parametrize(
    "text",
    [
        SECTORS.replace(" ", "\t"),
        SECTORS.replace(" ", "   ").rstrip(),
        MSR,
        MSR.replace("\n", "\r"),
        MSR.replace("4096,", "4096.0,"),
        "\ufeff" + MSR.replace("\n", "\r\n\r\n").replace("Read", "READ"),
        "Trace of 2007\n\nTime;Host;Disk;Type;Offset;Size;Latency\n" + MSR.replace(",", "; ") + ";;;;;;\n",
        "# a comment\n" + MSR.replace("host", '"my host"'),
    ],
)
def test_every_form_of_a_trace_gives_the_same_result(text, scratch):
    (row,) = simulate(scratch, text)
    assert (row["lru_commands"], row["lru_hit_percent"]) == (2, 25)
    assert [row] == simulate(scratch, SECTORS)


def test_a_compressed_trace_is_read(scratch):
    (scratch / "trace.gz").write_bytes(gzip.compress(SECTORS.encode()))
    assert bench("simulate", scratch / "trace.gz")["traces"][0]["requests"] == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SECTORS + "\n8 x 0 3\n", 'line 5: the sector count is "x"'),
        ("8 -8 0 0\n" + SECTORS, "line 1"),
        (MSR.replace("Read", "Re\tad", 1), "line 1"),
        (MSR + MSR.replace("100", "#N/A"), "line 4: the time"),
        (MSR.replace("100", "1.28166E+17"), "line 1: the time"),
        (MSR.replace(",4096,7", ",4.000,7"), "line 1: the size"),
        (SECTORS + "8 8\n", "line 4: 2 fields"),
        (SECTORS + f"{2**60} 8 0 3\n", "line 4: the request lies beyond"),
        (SECTORS + f"8 {2**60} 0 3\n", "line 4: the request is longer"),
        (MSR + "100,host,0,Trim,0,512,7\n", "line 4: the type"),
        (MSR + "100,host,1,Read,0,512,7\n", "--disk"),
        ("", "no requests"),
    ],
)
def test_a_bad_line_is_named(text, cause, scratch):
    (scratch / "trace").write_text(text)
    assert cause in refusal("simulate", scratch / "trace")


def reads(requests):
    return "".join(f"{offset // 512} {length // 512} 0 {n}\n" for n, (offset, length) in enumerate(requests))


def test_a_stream_takes_the_platters_time_and_merges_up_to_32_sectors(scratch):
    trace = reads((n * 4 * KIB, 4 * KIB) for n in range(4096))
    (row,) = simulate(scratch, trace, "--cache=1M", "--depth=8")
    assert row["lru_commands"] == 1024
    assert row["lru_s"] == pytest.approx(16 * MIB / 200e6, rel=0.001)


def test_a_deeper_queue_shortens_random_reads(scratch):
    trace = reads((block * MIB, 4 * KIB) for block in random.Random(0).sample(range(1900000), 2000))
    (one,), (many,) = (simulate(scratch, trace, "--cache=1M", f"--depth={depth}") for depth in (1, 32))
    assert one["lru_s"] / 2000 == pytest.approx(8.5e-3 + 30 / 7200, rel=0.05)
    assert many["lru_s"] < 0.6 * one["lru_s"]


def test_atca_keeps_scattered_blocks_through_a_scan(scratch):
    scattered = [((1000 + 997 * n) * MIB, 4 * KIB) for n in range(50)]
    trace = reads(request for turn in range(10) for request in [*scattered, (turn * 2 * MIB, 2 * MIB)])
    (row,) = simulate(scratch, trace, "--cache=1M")
    assert (row["lru_commands"], row["atca_commands"]) == (510, 110)  # it learns from the second turn
