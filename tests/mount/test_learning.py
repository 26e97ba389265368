"""Learning on a real mount, and the commands that explain it. The unit suite `learn` judges its decisions."""

import os
import random
import re
import time

from harness import KIB, MIB, run, run_json, wait_until, write_synced


def read_in_turn(paths):
    files = [os.open(path, os.O_RDONLY) for path in paths]
    while all(os.read(file, 512 * KIB) for file in files):
        pass
    for file in files:
        os.close(file)


def learned(volume, **settings):
    return run_json("platterfs", "learned", "--json", volume.root, **settings)


def test_a_job_that_ran_twice_gets_its_stripes_after_a_remount(volume):
    contents = {volume / f"file{number}": random.Random(number).randbytes(4 * MIB) for number in range(16)}
    for path, data in contents.items():
        write_synced(path, data)
    assert "Nothing has been moved" in run("platterfs", "learned", volume.root).stdout
    volume.remount("cache=16M")
    read_in_turn(contents)
    (declined,) = learned(volume)["not_moved"]
    assert (declined["action"], declined["files"], declined["reason"]) == ("stripe", 16, "seen_once")
    assert "seen only once" in run("platterfs", "learned", volume.root).stdout
    volume.remount("cache=16M")
    read_in_turn(contents)
    volume.remount("cache=16M")

    def log_a_line_and_look():
        with open(volume / "log", "a") as log:
            log.write("still here\n")
        time.sleep(0.5)
        return [move for move in learned(volume)["moves"] if move["finished"]]

    wait_until(log_a_line_and_look, "a move")

    report = learned(volume)
    (move,) = report["moves"]
    assert (move["action"], move["files"], move["first_path"]) == ("stripe", 16, "/file0")
    assert (move["finished"], move["occurrences"], move["moved"]) == (True, 2, 64 * MIB)
    assert move["read_seconds_after"] < move["read_seconds"]
    assert (move["state"], move["runs_after"], move["measured_seconds_after"]) == ("on_trial", 0, None)
    assert move["measured_seconds"] > 0 and not report["not_moved"]
    assert report["moved_today"] <= move["moved"] < report["daily_limit"]
    assert "Striped 16 files" in run("platterfs", "learned", volume.root).stdout
    assert learned(volume, user=True)["moves"][0]["first_path"] is None
    assert run_json("platterfs", "layout", "--json", volume / "file3")["layout"] == "striped"

    assert report["learning"]
    run("platterfs", "tune", volume.root, "learn=off")
    assert not learned(volume)["learning"]
    volume.remount("ro")
    assert learned(volume)["moves"] == [move]
    assert all(path.read_bytes() == data for path, data in contents.items())


def test_a_dry_run_prices_a_move_and_changes_nothing(volume):
    paths = [volume / f"file{number}" for number in range(4)]
    for path in paths[:3]:
        write_synced(path, bytes(4 * MIB))
    command = ["platterfs", "stripe", "--unit", "256K", *paths]
    price = run_json(*command, "--dry-run", "--json")
    assert (price["move_bytes"], price["created"], price["fits"]) == (12 * MIB, 1, True)
    assert price["move_seconds"] > 0 and price["alone_seconds_after"] > price["alone_seconds"]
    assert "create 1 of them, and move 12" in run(*command, "-n").stdout
    assert not paths[3].exists()
    assert run_json("platterfs", "layout", "--json", paths[0])["layout"] == "contiguous"
    run(*command)
    assert "move no data" in run(*command, "-n").stdout


def test_frag_finds_a_scattered_tree_and_defrag_packs_it(volume):
    dice, tree = random.Random(1), volume / "tree"
    contents = {tree / str(number // 20) / str(number): dice.randbytes(9000) for number in range(400)}
    for path, data in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    assert run_json("platterfs", "frag", "--json", tree)["scattered"]["files"] == 0
    for turn in range(20):
        for path in dice.sample(sorted(contents), 10):
            path.unlink()
            path.write_bytes(contents[path])
        write_synced(volume / f"between{turn}", bytes(3 * MIB))
        volume.remount()

    scattered = run_json("platterfs", "frag", "--json", tree)["scattered"]
    assert scattered["files"] == 400
    assert scattered["read_seconds"] > 3 * scattered["repaired_read_seconds"]
    assert "400 small files are scattered" in run("platterfs", "frag", tree).stdout
    assert run_json("platterfs", "defrag", "--json", "--dry-run", tree)["moved"] == 0
    assert run_json("platterfs", "defrag", "--json", tree, user=True)["moved"] == 0
    assert run_json("platterfs", "defrag", "--json", tree)["moved"] == scattered["allocated"]
    assert "Nothing to do" in run("platterfs", "defrag", tree).stdout
    volume.remount()
    assert all(path.read_bytes() == data for path, data in contents.items())


def test_stripe_says_what_it_creates_and_unstripe_undoes_it(volume):
    (volume / "folder").mkdir()
    old, new = volume / "folder" / "old", volume / "folder" / "new"
    write_synced(old, b"x" * 4 * MIB)
    notes = run("platterfs", "stripe", "--unit", "64K", "--size", "4M", old, new).stderr
    assert "new: note: it did not exist" in notes and "old:" not in notes
    assert "Took 2 files" in run("platterfs", "unstripe", volume.root).stdout
    files = run_json("platterfs", "frag", "--json", volume.root)["files"]
    assert [(file["group"], file["fragments"]) for file in files] == [(None, 1)] * 2
    assert "Took 0 files" in run("platterfs", "unstripe", old).stdout
    assert old.read_bytes() == b"x" * 4 * MIB


def test_map_overwrites_only_a_picture(volume):
    data, picture = volume / "a.ct", volume / "map.svg"
    data.write_bytes(b"precious")
    assert "not an SVG" in run("platterfs", "map", "--svg", data, volume.root, check=False).stderr
    assert data.read_bytes() == b"precious"
    picture.touch()
    for _ in range(2):
        run("platterfs", "map", "--svg", picture, volume.root)
    assert picture.read_text().startswith("<svg")


def test_stat_counts_readahead_apart_from_hits(volume):
    write_synced(volume / "file", bytes(64 * MIB))
    volume.remount()
    (volume / "file").read_bytes()
    assert "(0% hits)" in run("platterfs", "stat", volume.root).stdout
    wait_until(lambda: "does not bound the load" in run("platterfs", "stat", volume.root).stdout, "a resting disk")


def test_layout_takes_many_paths_and_trees(volume):
    (volume / "tree" / "sub").mkdir(parents=True)
    paths = [volume / "a", volume / "b=c", volume / "tree" / "sub" / "d"]
    for path in paths:
        path.touch()
    run("platterfs", "layout", *paths[:2], "zone=inner")
    assert [entry["zone"] for entry in run_json("platterfs", "layout", "--json", *paths)] == ["inner", "inner", "outer"]
    run("platterfs", "layout", "-r", volume / "tree", "io_class=idle")
    entries = run_json("platterfs", "layout", "-r", "--json", volume.root)
    changed = {entry["path"] for entry in entries if entry["io_class"] == "idle"}
    assert changed == {str(paths[2]), *map(str, list(paths[2].parents)[:2])}
    assert run("platterfs", "layout", "-r", volume.root, "zone=middle", check=False).stderr.count("\n") == 1


def test_stripes_hold_when_files_are_copied_onto_them(volume, scratch):
    paths = [volume / name for name in "ab"]
    (scratch / "source").write_bytes(b"x" * 40 * MIB)
    run("platterfs", "stripe", "--unit", "1M", "--size", "40M", *paths)
    for path in paths:
        run("cp", scratch / "source", path)
    run("sync", *paths)
    files = run_json("platterfs", "frag", "--json", "--verbose", *paths)["files"]
    first, second = ([piece["physical"] for piece in file["runs"]] for file in files)
    assert len(first) == 40
    assert {abs(one - other) for one, other in zip(first, second, strict=True)} == {MIB}


def test_map_zooms_to_the_data_or_to_a_file(workshop):
    volume = workshop.volume(size=64 * 1024 * MIB)
    run("fallocate", "--length", "8M", volume / "plain")
    run("platterfs", "stripe", "--unit", "1M", "--size", "4M", volume / "a", volume / "b")

    def cells(path):
        return "".join(line[12:] for line in run("platterfs", "map", "--zoom", path).stdout.splitlines()[1:-2])

    assert min(cells(volume.root).count(letter) for letter in "#S") > 300
    assert re.fullmatch(r"[^@]*(@{100,}S{100,}){3}@{100,}[^@]*", cells(volume / "a"))
