"""What `platterfs map` and the FHE benchmark draw, and the benchmark's pairs and triples."""

import itertools
import os
import re
from xml.etree import ElementTree

import pytest

from harness import BUILD, MIB, run, run_json

BENCH = BUILD / "bench/platterfs-bench"
TIB = MIB * MIB
SVG = "{http://www.w3.org/2000/svg}"


def cells(*words):
    lines = run("platterfs", "map", *words).stdout.splitlines()
    return "".join(line[12:] for line in lines if re.fullmatch(r" +[\d.]+ \w*B \S+", line))


def turns(sequence):
    return [value for value, _ in itertools.groupby(sequence)]


def picture(*paths):
    """The colours of the boxes in the rows, and the legend from name to colour."""
    boxes, legend = [], {}
    root = ElementTree.fromstring(run("platterfs", "map", "--zoom", "--svg", "-", *paths).stdout)
    for before, element in itertools.pairwise(root):
        if element.tag == f"{SVG}rect" and element.get("height") == "8":
            boxes.append(element.get("fill"))
        if element.tag == f"{SVG}text" and before.get("height") == "16":
            legend[(element.text or "").rpartition(", ")[0]] = before.get("fill")
    return boxes, legend


@pytest.mark.parametrize("unit", ["4M", "64K"], ids=["wider than a cell", "narrower than a cell"])
def test_striped_files_alternate_and_contiguous_ones_do_not(workshop, unit):
    volume = workshop.volume(size=2 * TIB)
    striped, contiguous = [volume / "a", volume / "b"], [volume / "c", volume / "d"]
    run("platterfs", "stripe", "--unit", unit, "--size", "234M", *striped)
    for path in contiguous:
        run("fallocate", "--length", "234M", path)
    for paths, fewest, most in (striped, 100, 3072), (contiguous, 2, 2):
        text = cells("--zoom", *paths)
        assert min(text.count("a"), text.count("b")) > 400
        assert fewest <= len(turns(re.findall("[ab]", text))) <= most
        boxes, legend = picture(*paths)
        colours = {legend[str(path)] for path in paths}
        assert fewest <= len(turns(box for box in boxes if box in colours)) <= most


def test_zoom_leaves_out_the_space_between_distant_files(workshop):
    volume = workshop.volume(size=2 * TIB)
    for zone in "outer", "inner":
        (volume / zone).touch()
        run("platterfs", "layout", volume / zone, f"zone={zone}")
        run("fallocate", "--length", "234M", volume / zone)
    assert cells(volume.root).count("+") <= 4
    assert cells("--zoom", volume.root).count("#") > 800
    printed = run("platterfs", "map", "--zoom", volume / "outer", volume / "inner").stdout
    assert re.search(r"a{64}\n.*\.\.\.\n.*b{64}\n", printed, re.DOTALL)
    assert len(re.findall(r"^[ab] +234(\.0)? MiB /", printed, re.MULTILINE)) == 2
    assert "other files 0 B" in printed


def test_each_of_64_files_has_its_letter_and_colour(volume):
    paths = [volume / f"{number}.ct" for number in range(64)]
    run("platterfs", "stripe", "--unit", "256K", "--size", "2M", *paths)
    assert len(set(cells("--zoom", *paths)) - set(".#+M")) == 64
    boxes, legend = picture(*paths)
    assert len(set(legend.values())) == len(legend) == 64 + 3
    assert {legend[str(path)] for path in paths} <= set(boxes)


def test_names_stay_text(volume):
    names = {b"<b>&'\"": "<b>&'\"", b"\xff\n\x1b[m": r"\xff\x0a\x1b[m", "é".encode(): "é"}
    paths = [volume / os.fsdecode(name) for name in names]
    for path in paths:
        path.write_bytes(bytes(MIB))
    printed, legend = run("platterfs", "map", *paths).stdout, picture(*paths)[1]
    for path, shown in zip(paths, names.values(), strict=True):
        assert f" {volume.root}/{shown}\n" in printed
        assert f"{volume.root}/{shown}" in legend.keys() & picture(path)[1].keys()


def test_several_paths_are_files_of_one_volume(workshop):
    volume, other = workshop.volume(), workshop.volume()
    for path in volume / "a", volume / "b", other / "c":
        path.write_bytes(bytes(MIB))
    for path, cause in (volume.root, "is a directory"), (other / "c", "another volume"), (volume / "x", "No such"):
        result = run("platterfs", "map", volume / "a", path, check=False)
        assert (result.returncode, result.stdout) == (1, "") and cause in result.stderr
    os.link(volume / "a", volume / "again")
    assert cells("-z", volume / "a", volume / "again", volume / "b") == cells("-z", volume / "a", volume / "b")


def test_the_benchmark_draws_the_head_in_each_layout(workshop, scratch):
    volume = workshop.volume("emulated", options="cache=8M,readahead=0,kernel_readahead=0")
    words = ["--size=24M", "--request=1M", "--spread=768M", "--control", volume.disk.control]
    run(BENCH, "fhe", volume.root, *words, "--output", scratch)
    root = ElementTree.parse(scratch / "fhe-head.svg").getroot()
    assert re.search("contiguous.*striped", "".join(root.itertext()), re.DOTALL)
    swings = []
    for plot in (group for group in root.iter(f"{SVG}g") if group.get("id", "").startswith("gnuplot_plot")):
        heights = [float(y) for path in plot.iter(f"{SVG}path") for y in re.findall(r",([\d.]+)", path.get("d", ""))]
        swings.append(sum(abs(one - other) > 50 for one, other in itertools.pairwise(heights)))
    contiguous, striped = swings
    assert contiguous >= 4 and striped <= 2


def test_the_benchmark_reads_pairs_and_triples(workshop):
    volume = workshop.volume(options="readahead=0,kernel_readahead=0")

    def bytes_read():
        return run_json("platterfs", "stat", "--json", volume.root)["devices"][0]["bytes_read"]

    rows = run_json(BENCH, "fhe", volume.root, "--apriori", "--size=1M", "--request=256K", "--json")["fhe"]
    each = (7 * 2 + 6 * 3) * MIB
    assert [(row["files"], row["sets"], row["bytes_checked"]) for row in rows] == [(8, 13, each)] * 2
    assert bytes_read() >= 2 * each
    result = run(BENCH, "fhe", volume.root, "--apriori", "--files=2", check=False)
    assert result.returncode == 2 and "--files 3" in result.stderr
