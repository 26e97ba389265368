"""Every experiment of platterfs-bench at a tiny size. These tests check counts and fields, never a speed."""

import json
import os
from xml.etree import ElementTree

import pytest

from harness import BUILD, SOURCE, mounts, run, run_json

# The suite finds its scripts beside the program.
BENCH = BUILD / "bench/platterfs-bench"
TABLES = {
    "fhe": ["fhe"],
    "alternate": ["alternate", "members"],
    "online": ["online", "slices"],
    "power": ["blocks", "threads", "queuing", "fragments", "player"],
    "readers": ["readers"],
    "mix": ["mix"],
    "everyday": ["everyday"],
    "prefetch": ["prefetch"],
    "scale": ["scale"],
}


def bench(*words):
    return run_json(BENCH, *words, "--json")


@pytest.mark.parametrize("experiment", TABLES)
def test_an_experiment_runs_on_any_directory(experiment, scratch, workshop):
    output = workshop.new_path("results")
    printed = run(BENCH, experiment, scratch, "--factor=0.002", "--output", output).stdout
    for table in TABLES[experiment]:
        assert json.loads((output / f"{table}.json").read_text())[table]
        assert (output / f"{table}.txt").read_text() in printed
        assert f"<!-- {table} -->" in (SOURCE / "bench/README.md").read_text()
    assert ElementTree.parse(output / f"{TABLES[experiment][0]}.svg").getroot().tag.endswith("svg")
    assert not os.listdir(scratch)


def test_every_read_comes_from_the_disk(volume):
    for row in bench("readers", volume.root, "--factor=0.02")["readers"]:
        assert row["disk_mb"] * 1e6 >= row["bytes_checked"] * 0.9999


@pytest.mark.parametrize(("experiment", "rows"), [("alternate", 62), ("online", 8), ("power", 7)])
def test_a_study_leaves_the_mount_as_it_was(experiment, rows, workshop):
    volume = workshop.volume(options="readahead=64K,slice=512K")
    before = run("platterfs", "tune", volume.root).stdout
    assert len(bench(experiment, volume.root, "--factor=0.002")[TABLES[experiment][0]]) == rows
    assert run("platterfs", "tune", volume.root).stdout == before
    assert not os.listdir(volume.root)


def test_scale_crashes_and_mounts_again(volume):
    first = volume.pid
    mount = f"mount.platterfs {volume.disk} {volume.root}"
    result = volume.start(
        BENCH, "scale", volume.root, "--files=2000", "--factor=0.01", "--json", "--mount-command", mount
    )
    rows = json.loads(result.stdout)["scale"]
    assert [row["files"] for row in rows] == [200, 2000]
    assert None not in rows[1].values()
    assert volume.pid != first


def test_limits_are_measured_at_two_sizes_and_published(scratch):
    (scratch / "README.md").write_text("<!-- limits -->\n<!-- end -->\n")
    run(BENCH, "all", "limits", "--factor=0.002", "--publish", scratch, cwd=scratch, env={"TMPDIR": scratch})
    small, large = json.loads((scratch / "results/limits.json").read_text())["limits"]
    assert (small["files"], large["files"]) == (40, 400)
    assert large["disk_tb"] == pytest.approx(10 * small["disk_tb"])
    table = (scratch / "results/limits.txt").read_text()
    assert len(table.splitlines()) == 1 + len(large)
    assert table in (scratch / "README.md").read_text()
    assert "<!-- limits -->" in (SOURCE / "bench/README.md").read_text()
    assert sorted(os.listdir(scratch)) == ["README.md", "results"]


def test_compare_publishes_and_cleans_up(scratch):
    (scratch / "README.md").write_text("above\n<!-- mix -->\nstale\n<!-- end -->\nbelow\n")
    run(BENCH, "compare", "--factor=0.002", "--publish", scratch, cwd=scratch, seconds=100, env={"TMPDIR": scratch})
    rows = json.loads((scratch / "results/fhe.json").read_text())["fhe"]
    assert [row["label"] for row in rows][:4] == ["platterfs", "platterfs", "ext4 128K", "ext4 8M"]
    readme = (scratch / "README.md").read_text()
    assert readme.startswith("above\n") and readme.endswith("<!-- end -->\nbelow\n") and "stale" not in readme
    assert (scratch / "results/mix.txt").read_text() in readme and "Emulated" in readme
    assert sorted(os.listdir(scratch)) == ["README.md", "charts", "results"]
    assert not [folder for folder, _ in mounts() if folder.startswith(str(scratch))]


@pytest.mark.time_limit(600)
@pytest.mark.parametrize(
    ("part", "rows", "count"),
    [("heads", [], 2), ("undo", [], 2), ("real", ["parquet"], 2), ("headline", ["alternate", "lookups", "fsyncs"], 7)],
)
def test_the_parts_at_real_size_are_published(scratch, part, rows, count):
    (scratch / "README.md").write_text(f"<!-- {part} -->\n<!-- end -->\n")
    words = ["--factor=0.01", "--drive=ssd", "--publish", scratch, *(f"--row={row}" for row in rows)]
    run(BENCH, "all", part, *words, cwd=scratch, seconds=600)
    assert len(json.loads((scratch / f"results/{part}.json").read_text())[part]) == count
    assert "Emulated ssd disk" in (scratch / "README.md").read_text()
    assert f"<!-- {part} -->" in (SOURCE / "bench/README.md").read_text()
