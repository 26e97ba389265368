"""Placement, and the commands that show and repair it: stripe, layout, frag, map and defrag."""

import errno
import mmap
import os
import random
import re
import signal
import subprocess
import tarfile
import threading
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from xml.etree import ElementTree

import pytest

from harness import GIB, KIB, MIB, USER, run, run_json, run_on_terminal, write_synced

NOISE = random.Random(1).randbytes(MIB + 4099)


def contents(tag, size):
    return (NOISE[tag:] * (size // (len(NOISE) - tag) + 1))[:size]


def report(path, **settings):
    (file,) = run_json("platterfs", "frag", "--json", "--verbose", path, **settings)["files"]
    return file


def free_space(volume):
    return run_json("platterfs", "frag", "--json", volume.root)["devices"][0]


def free_bytes(volume):
    space = os.statvfs(volume.root)
    return space.f_bavail * space.f_frsize


def fragmented(path, size, tag=0, unit="64K"):
    """Stripes the file with another that then goes, which leaves it in pieces of one unit."""
    other = path.with_name("other")
    run("platterfs", "stripe", "--unit", unit, "--size", size, path, other)
    with open(path, "r+b") as file:
        file.write(contents(tag, size))
        os.fsync(file.fileno())
    os.setxattr(path, "user.platterfs.layout", b"contiguous")
    other.unlink()
    return path


def breaks(paths, unit):
    """How often the head must jump when the files are read in turn."""
    pieces = []
    for turn, path in enumerate(paths):
        for piece in report(path)["runs"]:
            logical, end = piece["logical"], piece["logical"] + piece["length"]
            while logical < end:
                length = min(end - logical, unit - logical % unit)
                pieces.append((logical // unit, turn, logical, piece["physical"] + logical - piece["logical"], length))
                logical += length
    pieces.sort()
    return sum(before[3] + before[4] != after[3] for before, after in pairwise(pieces))


@contextmanager
def opened(paths, mode):
    with ExitStack() as stack:
        yield [stack.enter_context(open(path, mode, buffering=0)) for path in paths]


def read_in_turn(paths, request):
    with opened(paths, "rb") as files:
        while all(file.read(request) for file in files):
            pass


def refused(*command, status=1, **settings):
    result = run("platterfs", *command, check=False, **settings)
    assert (result.returncode, result.stderr.count("\n")) == (status, 1), result.stderr
    return result.stderr


def test_recorders_that_append_in_turn_get_long_fragments(workshop):
    volume = workshop.volume(size=4 * GIB)
    empty = free_bytes(volume)
    with opened([volume / f"camera{number}" for number in range(8)], "ab") as files:
        for piece in range(1, 256 * 16 + 1):
            for file in files:
                file.write(NOISE[: 64 * KIB])
                if piece % 16 == 0:
                    os.fdatasync(file.fileno())
    total = run_json("platterfs", "frag", "--json", volume.root)["total"]
    assert total["allocated"] == 2 * GIB
    assert total["allocated"] / total["fragments"] >= 32 * MIB
    assert empty - free_bytes(volume) < 2 * GIB + 32 * MIB


@pytest.mark.parametrize("mapped", [False, True])
def test_shuffled_pieces_of_truncated_files_end_up_in_order(workshop, mapped):
    """The files are 1 GiB long. To be quick, only the first 128 MiB of each are filled."""
    volume, piece = workshop.volume(size=6 * GIB), 256 * KIB
    paths = [volume / f"download{number}" for number in range(4)]
    places = [(number, offset) for number in range(4) for offset in range(0, 128 * MIB, piece)]
    random.Random(2).shuffle(places)
    with opened(paths, "w+b") as files, ExitStack() as stack:
        for file in files:
            file.truncate(GIB)
        maps = [stack.enter_context(mmap.mmap(file.fileno(), GIB)) for file in files]
        for count, (number, offset) in enumerate(places):
            if mapped:
                maps[number][offset : offset + piece] = NOISE[:piece]
            else:
                os.pwrite(files[number].fileno(), NOISE[:piece], offset)
            if count % 100 == 0:
                os.fsync(files[number].fileno())
    run("sync", *paths)
    for path in paths:
        assert len(report(path)["runs"]) <= 8
        assert report(path)["allocated"] == 128 * MIB
    assert free_bytes(volume) > 5 * GIB


def test_small_files_of_a_directory_lie_together(volume):
    for folder in "ab":
        (volume / folder).mkdir()
    for number in range(200):
        for folder in "ab":
            (volume / folder / str(number)).write_bytes(NOISE[:8192])
    files = run_json("platterfs", "frag", "--json", "--verbose", volume / "a")["files"]
    places = sorted(file["runs"][0]["physical"] for file in files)
    assert sum(after - before != 8192 for before, after in pairwise(places)) <= 10


def test_stripe_creates_preallocates_and_stays_interleaved_when_it_grows(volume):
    paths = [volume / name for name in "abc"]
    run("platterfs", "stripe", "--unit", "937K", "--size", 20 * 940 * KIB, *paths)
    first = report(paths[0])
    assert (first["size"], first["stripe_unit"], first["fragments"]) == (20 * 940 * KIB, 940 * KIB, 1)
    assert not first["needs_defrag"] and len(first["runs"]) == 20
    assert breaks(paths, 940 * KIB) == 0
    run("fallocate", "--length", 20 * 940 * KIB, paths[0])
    assert report(paths[0]) == first
    for path in paths:
        with open(path, "ab") as file:
            file.write(contents(0, 20 * 940 * KIB))
    assert breaks(paths, 940 * KIB) <= 2


@pytest.mark.parametrize(("count", "size", "breaks"), [(2, "80G", 1), (3, "5G", 0), (64, "700M", 1)])
def test_a_large_group_breaks_only_for_the_backup_area_at_23_gib(workshop, count, size, breaks):
    volume = workshop.volume(size=200 * GIB)
    paths = [volume / str(number) for number in range(count)]
    run("platterfs", "stripe", "--unit", "937K", "--size", size, *paths)
    assert run_json("platterfs", "frag", "--json", volume.root)["total"]["fragments"] == count + breaks


def test_files_written_one_after_another_fill_a_group_of_the_set_width(volume):
    run("platterfs", "layout", volume.root, "layout=striped", "stripe_unit=256K", "stripe_width=3")
    paths = [volume / name for name in "abcdef"]
    for path in paths:
        write_synced(path, contents(0, 20 * MIB))
    assert breaks(paths[:3], 256 * KIB) == breaks(paths[3:], 256 * KIB) == 0


def test_a_group_of_300(volume):
    paths = [volume / str(number) for number in range(300)]
    run("platterfs", "stripe", "-u", 959488, "-s", 2 * 940 * KIB, *paths)
    files = run_json("platterfs", "frag", "--json", "--verbose", *paths)["files"]
    places = {file["path"]: file["runs"][1]["physical"] for file in files}
    start = places[str(paths[0])]
    assert [places[str(path)] - start for path in paths] == [number * 940 * KIB for number in range(300)]


def test_stripe_moves_data_from_one_group_to_another_and_back_to_contiguous(volume):
    sizes = {volume / "a": 20 * MIB + 5, volume / "b": 7 * MIB, volume / "c": 20 * MIB}
    for tag, (path, size) in enumerate(sizes.items()):
        write_synced(path, contents(tag, size))
    a, b, c = sizes
    times = [path.stat().st_mtime_ns for path in sizes]
    run("platterfs", "stripe", "--unit", "256K", a, b)
    assert breaks([a, b], 256 * KIB) == 0
    run("platterfs", "stripe", "--unit", "1M", c, a)
    assert breaks([c, a], MIB) == 0
    assert run_json("platterfs", "defrag", "--json", a, c)["moved"] == 0
    run("platterfs", "layout", a, "layout=contiguous")
    assert report(a)["needs_defrag"]
    run("platterfs", "defrag", volume.root)
    volume.remount()
    for tag, (path, size) in enumerate(sizes.items()):
        assert path.read_bytes() == contents(tag, size)
        assert len(report(path)["runs"]) == 1
    assert [path.stat().st_mtime_ns for path in sizes] == times


def test_stripe_refuses_bad_input_and_leaves_no_files(volume, scratch):
    a, b = volume / "a", volume / "b"
    assert "--unit" in refused("stripe", a, b, status=2)
    assert "--unit" in refused("stripe", "--unit", "lots", a, b, status=2)
    assert "--unit" in refused("stripe", "--unit", "2G", a, b, status=2)
    assert "2 to" in refused("stripe", "--unit", "1M", a, status=2)
    assert "twice" in refused("stripe", "--unit", "1M", a, b, a)
    assert "free" in refused("stripe", "--unit", "1M", "--size", "1T", a, b)
    assert "not on a mounted platterfs" in refused("stripe", "--unit", "1M", a, scratch / "b")
    assert "regular file" in refused("stripe", "--unit", "1M", a, volume.root)
    assert not os.listdir(volume.root) and not os.listdir(scratch)


def test_a_striped_directory_groups_the_files_of_an_unchanged_program(volume):
    (volume / "columns").mkdir()
    run("platterfs", "layout", volume / "columns", "layout=striped", "stripe_unit=256K")
    paths = [volume / "columns" / name for name in "abcd"]
    with opened(paths, "wb") as files:
        for file in files * 40:
            file.write(NOISE[: 256 * KIB])
    assert breaks(paths, 256 * KIB) <= 2


def test_settings_are_inherited_kept_and_the_same_as_xattrs(volume, scratch):
    folder = volume / "folder"
    folder.mkdir()
    defaults = run_json("platterfs", "layout", "--json", folder)
    run("platterfs", "layout", folder, "Zone=INNER", "never-defragment=yes", "readahead = 1MiB", "preallocation=0")
    os.setxattr(folder, "user.platterfs.io_class", b"idle\r\n")
    (folder / "below").mkdir()
    file = folder / "below" / "file"
    write_synced(file, NOISE)
    volume.remount()
    changed = {"zone": "inner", "never_defragment": "on", "readahead": "1M", "preallocation": "0", "io_class": "idle"}
    assert run_json("platterfs", "layout", "--json", file) == defaults | changed
    assert {name: os.getxattr(file, f"user.platterfs.{name}").decode() for name in changed} == changed
    assert report(file)["runs"][0]["physical"] > GIB // 2
    assert os.listxattr(file) == []
    run("cp", "-a", "--preserve=xattr", folder, volume / "copy")
    run("rsync", "-aX", f"{folder}/", volume / "synced")
    for copy in "copy", "synced":
        assert run_json("platterfs", "layout", "--json", volume / copy) == defaults
    os.removexattr(file, "user.platterfs.zone")
    assert "zone=outer\n" in run("platterfs", "layout", file).stdout

    assert "outer|inner" in refused("layout", file, "io_class=long", "zone=middle")
    assert "colour" in refused("layout", file, "colour=red")
    assert "platterfs stripe" in refused("layout", file, "layout=striped")
    assert "no device 3" in refused("layout", file, "device=3")
    assert os.getxattr(file, "user.platterfs.io_class") == b"idle"
    for name, value in [("zone", b"middle"), ("colour", b"red"), ("readahead", b"1M\0x"), ("zone", b"")]:
        with pytest.raises(OSError) as failure:
            os.setxattr(file, f"user.platterfs.{name}", value)
        assert failure.value.errno == errno.EINVAL


def test_frag_puts_the_worst_first_and_says_what_repair_gains(volume):
    write_synced(volume / "whole", NOISE)
    fragmented(volume / "bad", 2 * MIB)
    fragmented(volume / "worse", 8 * MIB)
    found = run_json("platterfs", "frag", "--json", ".", cwd=volume.root)
    assert [(file["path"], file["fragments"], file["needs_defrag"]) for file in found["files"]] == [
        ("./worse", 128, True),
        ("./bad", 32, True),
        ("./whole", 1, False),
    ]
    assert found["total"]["read_seconds"] > 1.3 * found["total"]["repaired_read_seconds"] > 0
    (device,) = found["devices"]
    assert sum(row["bytes"] for row in device["histogram"]) == device["free"]
    assert {row["at_least"]: row["runs"] for row in device["histogram"]}[64 * KIB] >= 127
    text = run("platterfs", "frag", volume.root).stdout
    assert "2 files need defragmenting" in text and "RUNS FROM" in text


def test_runs_are_where_the_bytes_are_and_filefrag_agrees(block_volume):
    path = fragmented(block_volume / "file", 40 * MIB, unit="4K")
    runs = report(path)["runs"]
    assert len(runs) == 10240
    assert re.search(r": 10240 extents found", run("filefrag", path).stdout)
    listed = re.findall(r"^ *\d+: +(\d+)\.\. *\d+: +(\d+)\.\.", run("filefrag", "-e", "-b4096", path).stdout, re.M)
    assert [(int(a) * 4096, int(b) * 4096) for a, b in listed] == [(r["logical"], r["physical"]) for r in runs]
    block_volume.unmount()
    data = contents(0, 40 * MIB)
    with open(block_volume.disk.image, "rb") as image:
        for piece in runs[::97]:
            assert os.pread(image.fileno(), 4096, piece["physical"]) == data[piece["logical"] :][:4096]


@pytest.mark.parametrize("null", [[], ["-0"]])
def test_odd_names_stay_text_and_tar_finds_them_in_physical_order(volume, scratch, null):
    names = [b"-rf", b"new\nline", b"back\\x41slash", b"\xff\xfe", b" spaced ", b"\x1b[2J", "größe".encode()]
    for name in names:
        write_synced(volume / os.fsdecode(name), NOISE[:5000])
    (volume / "empty").mkdir()
    (volume / "link").symlink_to("nowhere")
    files = run_json("platterfs", "frag", "--json", "--verbose", "--", *names, cwd=volume.root)["files"]
    places = {(b"\xff\xfe" if f.get("path_escaped") else f["path"].encode()): f["runs"][0]["physical"] for f in files}
    assert set(places) == set(names)
    text = run("platterfs", "frag", "--verbose", "--", *names, cwd=volume.root, text=False).stdout.decode()
    assert "\x1b" not in text and "new\\x0aline" in text

    order = run("platterfs", "frag", "--physical-order", *null, ".", cwd=volume.root, text=False).stdout
    run("tar", "-cf", scratch / "tar", *(["--null"] if null else []), "-T", "-", input=order, cwd=volume.root)
    with tarfile.open(scratch / "tar") as archive:
        archived = [os.fsencode(name)[2:] for name in archive.getnames()]
    assert archived == [b"empty", b"link", *sorted(names, key=places.get)]


def test_map_draws_each_kind(workshop, scratch):
    disk = workshop.disk()
    disk.path = disk.image = disk.image.rename(disk.image.with_name("<a&b>"))
    volume = workshop.volume(disks=[disk])
    run("fallocate", "--length", "100M", volume / "plain")
    run("platterfs", "stripe", "--unit", "1M", "--size", "100M", volume / "a", volume / "b")
    cells = "".join(line[12:] for line in run("platterfs", "map", volume.root).stdout.splitlines()[1:17])
    assert len(cells) == 1024 and cells[0] == "M"
    assert abs(cells.count("#") - 100) <= 2 and abs(cells.count("S") - 200) <= 2
    assert abs(run("platterfs", "map", volume / "plain").stdout.count("@") - 100) <= 3
    run("platterfs", "map", "--svg", scratch / "map.svg", volume.root)
    words = " ".join(ElementTree.parse(scratch / "map.svg").getroot().itertext())
    assert all(word in words for word in ["<a&b>", "files, 100", "stripe groups, 200", "metadata", "free"])


def test_defrag_keeps_inode_times_and_holes(volume):
    path = fragmented(volume / "file", 24 * MIB)
    run("fallocate", "--punch-hole", "--offset", "4M", "--length", "2M", path)
    expected, before = path.read_bytes(), path.stat()
    planned = run_json("platterfs", "defrag", "--json", "--dry-run", path)
    assert (planned["moved"], planned["after"]["fragments"], report(path)["fragments"]) == (0, 1, 352)
    done = run_json("platterfs", "defrag", "--json", path)
    assert (done["moved"], done["before"]["fragments"], done["after"]["fragments"]) == (22 * MIB, 352, 1)
    assert "Nothing to do" in run("platterfs", "defrag", path).stdout
    volume.remount()
    fields = ["st_ino", "st_mtime_ns", "st_ctime_ns", "st_atime_ns", "st_blocks", "st_size"]
    assert [getattr(path.stat(), field) for field in fields] == [getattr(before, field) for field in fields]
    with open(path, "rb") as file:
        assert file.read() == expected
        assert os.lseek(file.fileno(), 0, os.SEEK_HOLE) == 4 * MIB


def test_one_run_repairs_a_file_that_lies_between_all_the_free_space(workshop):
    volume = workshop.volume(size=256 * MIB)
    path = fragmented(volume / "file", 100 * MIB)
    with open(path, "ab") as file:
        file.write(contents(1, 40 * MIB))
    done = run_json("platterfs", "defrag", "--json", path)
    assert done["before"]["fragments"] >= 1600 and done["after"]["fragments"] <= 8
    volume.remount()
    assert path.read_bytes() == contents(0, 100 * MIB) + contents(1, 40 * MIB)


def test_defrag_works_in_the_idle_queue_and_shows_progress_on_a_terminal(volume):
    path = fragmented(volume / "file", 16 * MIB)
    volume.remount()
    result = run_on_terminal("platterfs", "defrag", path, streams=["stderr"])
    assert result.returncode == 0 and re.search(r"Defragmenting \[.*% .* of 16.0 MiB", result.stdout)
    queues = run_json("platterfs", "stat", "--json", volume.root)["devices"][0]["queues"]
    assert queues["idle"]["bytes"] >= 32 * MIB and queues["short"]["bytes"] + queues["long"]["bytes"] < 2 * MIB


def test_defrag_and_stripe_of_a_file_that_is_mapped_and_changing(volume):
    path, size = fragmented(volume / "file", 32 * MIB), 32 * MIB
    write_synced(volume / "second", NOISE)
    expected, stop, dice = bytearray(contents(0, size)), threading.Event(), random.Random(3)
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), size) as mapping:

        def change():
            while not stop.is_set():
                offset, data = dice.randrange(size - 9000), dice.randbytes(dice.randrange(1, 9000))
                expected[offset : offset + len(data)] = data
                if dice.random() < 0.5:
                    mapping[offset : offset + len(data)] = data
                else:
                    os.pwrite(file.fileno(), data, offset)
                if dice.random() < 0.1:
                    os.fsync(file.fileno())

        writer = threading.Thread(target=change)
        writer.start()
        try:
            assert run_json("platterfs", "defrag", "--json", path)["after"]["fragments"] == 1
            run("platterfs", "stripe", "--unit", "64K", path, volume / "second")
        finally:
            stop.set()
            writer.join()
    volume.remount()
    assert path.read_bytes() == expected


def test_defrag_stops_at_the_time_limit_or_a_signal_and_goes_on(workshop):
    volume = workshop.volume("emulated", options="cache=16M")
    path = fragmented(volume / "file", 96 * MIB)
    volume.disk.tell("timing on")
    first = run_json("platterfs", "defrag", "--json", "--time-limit", "0.4s", path)
    assert first["stopped"] == "time_limit"
    left = report(path)["fragments"]
    with subprocess.Popen(["platterfs", "defrag", path], stdout=subprocess.PIPE, text=True) as process:
        while report(path)["fragments"] == left:
            assert process.poll() is None
        process.send_signal(signal.SIGINT)
        assert "Stopped early" in process.stdout.read()
    assert process.returncode == 130
    volume.disk.tell("timing off")
    last = run_json("platterfs", "defrag", "--json", path)
    assert last["after"]["fragments"] == 1 and 0 < last["moved"] < 96 * MIB
    assert path.read_bytes() == contents(0, 96 * MIB)
    assert "90s" in refused("defrag", "--time-limit", "soon", path, status=2)


def test_compaction_after_every_other_small_file_was_deleted(workshop):
    volume, count = workshop.volume(size=256 * MIB), 0
    while free_bytes(volume) > MIB:
        (volume / str(count)).write_bytes(contents(count, 64 * KIB))
        count += 1
    for number in range(0, count, 2):
        (volume / str(number)).unlink()
    (device,) = run_json("platterfs", "defrag", "--compact", "--json", volume.root)["devices"]
    assert device["before"]["largest_free_run"] < 0.2 * device["before"]["free"]
    volume.remount()
    space = free_space(volume)
    assert space["largest_free_run"] >= 0.9 * space["free"]
    assert all((volume / str(number)).read_bytes() == contents(number, 64 * KIB) for number in range(1, count, 2))


def test_suggest_finds_alternation_and_later_a_lone_reader(volume):
    paths = [volume / name for name in "cab"]
    for tag, path in enumerate([*paths, volume / "unrelated"]):
        write_synced(path, contents(tag, 30 * MIB))
    volume.remount("learn=off,readahead=1M")
    assert "Nothing to suggest" in run("platterfs", "stripe", "--suggest", volume.root).stdout
    (volume / "unrelated").read_bytes()
    read_in_turn(paths, MIB)
    assert not run_json("platterfs", "stripe", "--suggest", "--json", volume.root, user=True)["suggestions"]
    (found,) = run_json("platterfs", "stripe", "--suggest", "--json", volume.root)["suggestions"]
    assert (found["advice"], [file["path"] for file in found["files"]]) == ("stripe", list(map(str, paths)))
    # Under load the kernel's readahead runs some turns together, and each adds 4%.
    assert 0.9 * MIB <= found["stripe_unit"] <= 1.3 * MIB
    assert found["together_seconds_after"] < found["together_seconds"]
    assert found["alone_seconds_after"] > 1.5 * found["alone_seconds"]
    run("platterfs", "stripe", "--suggest", "--apply", volume.root)
    assert breaks(paths, found["stripe_unit"]) == 0
    assert "Nothing to suggest" in run("platterfs", "stripe", "--suggest", volume.root).stdout

    volume.remount("learn=off")
    assert paths[1].read_bytes() == contents(1, 30 * MIB)
    assert "contiguous" in run("platterfs", "stripe", "--apply", volume.root).stdout
    assert [len(report(path)["runs"]) for path in paths] == [1, 1, 1]


def test_suggest_rounds_the_size_of_direct_reads_to_whole_summaries(volume):
    paths, request = [volume / name for name in "ab"], 700 * KIB
    for path in paths:
        write_synced(path, bytes(40 * request))
    volume.remount("readahead=0")
    with ExitStack() as stack, mmap.mmap(-1, request) as buffer:
        files = [os.open(path, os.O_RDONLY | os.O_DIRECT) for path in paths]
        for file in files:
            stack.callback(os.close, file)
        for file in files * 40:
            os.readv(file, [buffer])
    (found,) = run_json("platterfs", "stripe", "--suggest", "--json", volume.root)["suggestions"]
    assert found["stripe_unit"] == 768 * KIB


def test_a_pool_pins_separates_and_reports_each_disk(workshop):
    volume = workshop.volume(disks=2, size=256 * MIB)
    paths = [volume / name for name in "ab"]
    for tag, path in enumerate(paths):
        write_synced(path, contents(tag, 20 * MIB))
        run("platterfs", "layout", path, "device=1")
    run("platterfs", "defrag", volume.root)
    assert [[piece["device"] for piece in report(path)["runs"]] for path in paths] == [[1], [1]]
    for path in paths:
        run("platterfs", "layout", path, "device=auto")
    volume.remount()
    read_in_turn(paths, MIB)
    (found,) = run_json("platterfs", "stripe", "--apply", "--json", volume.root)["suggestions"]
    assert found["advice"] == "separate"
    assert sorted([piece["device"] for piece in report(path)["runs"]] for path in paths) == [[0], [1]]
    for command in ["frag"], ["stat"], ["tune"], ["defrag", "--compact"]:
        assert len(run_json("platterfs", *command, "--json", volume.root)["devices"]) == 2
    assert run("platterfs", "map", volume.root).stdout.count("Device ") == 2


def test_an_ordinary_user_steers_only_their_own_files(volume):
    mine, theirs = fragmented(volume / "mine", MIB), fragmented(volume / "theirs", MIB)
    (volume / "private").mkdir(mode=0o700)
    write_synced(volume / "private" / "secret", NOISE)
    os.chown(mine, USER.pw_uid, USER.pw_gid)
    mine.chmod(0o200)
    theirs.chmod(0o666)
    assert report(mine, user=True)["fragments"] == len(report(theirs, user=True)["runs"]) == 16
    assert "owner" in refused("defrag", theirs, user=True)
    assert "owner" in refused("stripe", "--unit", "1M", mine, theirs, user=True)
    assert "owner" in refused("layout", theirs, "zone=inner", user=True)
    assert "root" in refused("defrag", "--compact", volume.root, user=True)
    assert "root" in refused("tune", volume.root, "sched=fifo", user=True)
    assert run("setfattr", "-n", "user.platterfs.zone", "-v", "inner", theirs, user=True, check=False).returncode
    assert "/private/secret" in run("platterfs", "stat", volume.root).stdout
    for command in "stat", "frag", "map", "defrag":
        result = run("platterfs", command, volume.root, user=True, check=False)
        assert result.stdout and "secret" not in result.stdout + result.stderr
    assert (report(mine)["fragments"], report(theirs)["fragments"]) == (1, 16)


def test_a_read_only_mount_reports_but_moves_nothing(volume):
    path = fragmented(volume / "file", MIB)
    volume.remount("ro")
    assert run_json("platterfs", "defrag", "--dry-run", "--json", path)["before"]["fragments"] == 16
    run("platterfs", "map", path)
    assert "read-only" in refused("defrag", path)
    assert "read-only" in refused("layout", path, "zone=inner")


@pytest.mark.parametrize("command", ["layout", "frag", "map", "defrag", "stat", "tune"])
def test_other_filesystems_are_refused_plainly(scratch, command):
    assert "not on a mounted platterfs volume" in refused(command, scratch)
    assert "No such file" in refused(command, scratch / "missing")
    assert "unknown option '--bogus'" in refused(command, "--bogus", scratch, status=2)
