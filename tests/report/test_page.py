import pytest

from tests.builders import write
from widerperson import InputError
from widerperson.outputs import Outputs
from widerperson.report import Page, Section, Table
from widerperson.report.page import check_destination, remove_report


def page(*names):
    return Page("t", {}, [], [Section("s", "", [Table(n, "", ["a"], [[1]]) for n in names])])


def test_names_that_collide_or_climb_get_files_of_their_own(tmp_path):
    folder = page("a/../../b", "A b", "a_b_2", "日本").save(tmp_path / "r.html")
    stems = sorted(path.stem for path in tmp_path.rglob("*.csv"))
    assert (folder, len(set(stems))) == (tmp_path / "r_files", 4)
    assert len(list(folder.glob("[!.]*"))) == 12


def test_a_new_report_replaces_the_old_one_and_nothing_else(tmp_path):
    folder = page("old", "both").save(tmp_path / "r.html")
    write(folder / "mine.csv", "mine")
    page("both").save(tmp_path / "r.html")
    assert sorted(path.name for path in folder.glob("[!.]*")) == [
        "both.csv",
        "both.md",
        "both.tex",
        "mine.csv",
    ]
    with pytest.raises(InputError, match=r"mine\.csv: `report` did not write"):
        page("mine").save(tmp_path / "r.html")
    assert (folder / "mine.csv").read_text() == "mine"


def test_a_table_that_the_user_has_edited_is_kept(tmp_path):
    edited = write(page("a").save(tmp_path / "r.html") / "a.tex", "mine")
    with pytest.raises(InputError, match="has been changed since"):
        page("a").save(tmp_path / "r.html")
    page("b").save(tmp_path / "r.html")
    assert edited.read_text() == "mine"


def test_a_page_that_the_user_has_edited_is_kept(tmp_path):
    page("a").save(path := tmp_path / "r.html")
    write(path, edited := path.read_text() + "<p>mine")
    with pytest.raises(InputError, match=r"r\.html: .* has been changed since"):
        page("a").save(path)
    assert path.read_text() == edited


def test_a_page_from_when_only_its_files_were_recorded_is_set_aside(tmp_path):
    folder, path = tmp_path / "r_files", write(tmp_path / "r.html", "earlier")
    Outputs(folder, "report").write_text(folder / "old.csv", "ours")
    check_destination(path)
    page("new").save(path)
    assert {file.stem for file in folder.glob("[!.]*")} == {"new", "earlier_r"}
    assert (folder / "earlier_r.html").read_text() == "earlier"
    remove_report(path)
    assert [file.name for file in tmp_path.rglob("[!.]*.*")] == ["earlier_r.html"]


@pytest.mark.parametrize(
    ("name", "message"), [("index.html", "did not write this"), ("a.json", r"end in \.html")]
)
def test_another_file_is_never_overwritten(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        page("a").save(write(tmp_path / name, "mine"))
    assert (tmp_path / name).read_text() == "mine"
