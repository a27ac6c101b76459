"""Each file gives back the text that was encoded, or is refused."""

import pytest

import shapedsl
from shapedsl.model.checked import TableOption, TableSource
from shapedsl.tables import open_new_table

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"]
# Detectors that score text by its look take several of these in UTF-8 for another encoding.
WESTERN = ["y°C", "Größe", "é", "£", "µg/m³", "ÉTÉ", "“q”", "±½"]
OTHER = ["東京", "Москва", "∂f/∂x", "😀", "Łódź"]
FILLER = "0,a\n" * 60_000


def cells(table):
    return [[*table.header], *map(list, table.rows())]


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_small_tables(table, encoding):
    for word in WESTERN + OTHER * (encoding != "cp1252"):
        for count in (1, 2, 12):
            found = table((f"x;{word}\r\n" + f"0.5;{word}\r\n" * count).encode(encoding))
            assert cells(found) == [["x", word], *[["0.5", word]] * count]
            assert [note.code for note in found.notes] == ["W310"] * (encoding == "cp1252")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-be"])
@pytest.mark.parametrize("before", [FILLER, "0,a\n" * 2045 + "10,a\n"], ids=["deep", "seam"])
def test_one_accent_far_from_the_start(table, encoding, before):
    # At the seam, the two bytes of é in UTF-8 are at 8191 and 8192.
    found = table(f"x,k\n{before}1,é".encode(encoding))
    assert cells(found)[-1] == ["1", "é"]


@pytest.mark.parametrize("encoding", ["shift-jis", "utf-8-sig", "utf-16", "utf-32"])
def test_the_option_holds_unless_a_mark_says_otherwise(table, encoding):
    assert cells(table("x,名\n1,東\n".encode(encoding), encoding="shift-jis"))[1] == ["1", "東"]


@pytest.mark.parametrize("encoding", ["cp1251", "utf-8"])
def test_another_files_option_replaces_only_the_code_page(tmp_path, encoding):
    (path := tmp_path / "new.csv").write_bytes("x,k\n1,Москва\n".encode(encoding))
    source = TableSource("t", "old.csv", options=(TableOption("encoding", "cp1251"),))
    assert cells(open_new_table(path, "t", [source]))[1] == ["1", "Москва"]


@pytest.mark.parametrize(
    "content",
    ["x,é\n1,東".encode()[:-1], "x,y\n1,2\n".encode("utf-16")[:-1], bytes(range(256)), bytes(64)],
)
def test_a_cut_or_binary_file_is_refused(table, content):
    with pytest.raises(shapedsl.DataError, match="E305"):
        cells(table(content))


def test_a_null_after_a_label_makes_no_second_level(table):
    with pytest.raises(shapedsl.DataError, match=r"null bytes \(line 3\)"):
        table("x,city\n1,Köln\n2,Köln\0\n" + "3,Bonn\n" * 20)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-32", "cp1252"])
def test_a_model_is_utf8(tmp_path, encoding):
    text = "fit y ~ f(x)  # Größe\n"
    (path := tmp_path / "m.shape").write_bytes(text.encode("utf-8-sig"))
    assert str(shapedsl.load(path)).strip() == text.strip()
    path.write_bytes(text.encode(encoding))
    with pytest.raises(shapedsl.ModelError, match=f"E305.*line 1.*may be {encoding}"):
        shapedsl.load(path)


@pytest.mark.parametrize("cell", ["\x1a", "a\x1fb", "é\x1b"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_control_characters_do_not_make_a_table_binary(table, cell, encoding):
    assert cells(table(f"x,k\n1,{cell}z\n".encode(encoding)))[1] == ["1", f"{cell}z"]
