"""The studies' further experiments, at tiny sizes. These tests check counts and fields, never a speed."""

import json
import os

import pytest

from harness import BUILD, MIB, SOURCE, run, run_json

BENCH = BUILD / "bench/platterfs-bench"
downloads_a_package = pytest.mark.time_limit(400)


def options_of(volume):
    return run_json("platterfs", "tune", "--json", volume.root)["options"]


def tables(experiment, volume, *words):
    """Also checks that the experiment cleans up, and that its tables have a place in the README."""
    before = options_of(volume)
    results = run_json(BENCH, experiment, volume.root, "--json", *words, seconds=360)
    assert options_of(volume) == before
    assert not os.listdir(volume.root)
    for table in results:
        assert f"<!-- {table} -->" in (SOURCE / "bench/README.md").read_text()
    return results


def test_the_files_lie_as_far_apart_as_the_distance_says(volume):
    rows = tables("distance", volume, "--factor=0.0625", "--spread=256M")["distance"]
    rows = [row for row in rows if row["readahead"] == "128K" and row["request_bytes"] < MIB]
    assert [row["distance_bytes"] for row in rows] == [8 * MIB, 32 * MIB, 128 * MIB]
    seeks = [row["mean_seek_mb"] * 1e6 for row in rows]
    assert seeks[2] - seeks[0] == pytest.approx(120 * MIB, rel=0.25)


def test_each_transaction_sends_its_own_requests(volume):
    results = tables("transactions", volume, "--factor=0.002")
    assert [row["transactions"] for row in results["transactions"]] == [1, 2, 5, 10] * 2
    assert all(row["short_requests"] >= row["transactions"] for row in results["transactions"])
    assert [row["slice"] for row in results["write_slices"]][:3] == [None, "64K", "256K"]


def test_atca_saves_disk_commands_on_a_mount(volume):
    rows = tables("eviction", volume, "--factor=0.25")["eviction"]
    commands = {row["policy"]: row["commands"] for row in rows if row["cache_bytes"] == 4 * MIB}
    assert commands["atca"] < 0.85 * commands["lru"]


def test_eviction_needs_platterfs(scratch):
    result = run(BENCH, "eviction", scratch, check=False)
    assert result.returncode == 1 and "not on platterfs" in result.stderr
    assert not os.listdir(scratch)


@downloads_a_package
def test_apriori_finds_the_one_frequent_triple(workshop):
    rows = tables("apriori", workshop.volume(options="learn=off"), "--factor=0.01")["apriori"]
    assert [(row["frequent_sets"], row["largest_set"], row["moves"]) for row in rows] == [(10, 3, 0)] * 3
    assert all(row["disk_mb"] > 5 for row in rows)


@downloads_a_package
def test_three_branches_of_a_root_file_are_read(volume):
    rows = tables("root", volume, "--factor=0.01")["root"]
    assert [row["company"] for row in rows] == ["alone"] * 7 + ["3 readers"] * 7
    assert all(0.25 < row["wanted_mb"] <= 0.3 and row["repeats"] == 2 for row in rows)
    for times in ([row["read_ms"] for row in half] for half in (rows[:7], rows[7:])):
        assert times == sorted(times) and times[0] < times[-1]


def test_a_study_is_published_as_a_chart_and_a_file(scratch):
    (scratch / "README.md").write_text("<!-- distance -->\nstale\n<!-- end -->\n")
    run(BENCH, "all", "distance", "--factor=0.002", "--drive=budget", "--publish", scratch, cwd=scratch)
    readme = (scratch / "README.md").read_text()
    assert "(charts/distance.svg)" in readme and "(charts/distance.txt). Emulated budget disk" in readme
    assert "stale" not in readme and "seconds per GB" not in readme
    assert "seconds per GB" in (scratch / "charts/distance.txt").read_text()
    assert json.loads((scratch / "results/distance.json").read_text())["distance"][-1]["distance_bytes"] > 10**11
