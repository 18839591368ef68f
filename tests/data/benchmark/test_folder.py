"""The default benchmark format."""

from testbed.builders import make_jpeg, write_file


def test_grouped_layout_has_separate_numbering_in_each_group(open_with_options, tmp_path):
    for path in ("north/1/a.jpg", "north/1/b.jpg", "south/1/a.jpg"):
        write_file(tmp_path / "set" / path, make_jpeg())
    benchmark = open_with_options(root=tmp_path / "set", grouped=True)
    assert benchmark.faces.labels.tolist() == [0, 0, 1]
    assert benchmark.conditions["folder"].tolist() == ["north", "north", "south"]
