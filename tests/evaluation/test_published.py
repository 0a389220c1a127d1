import json
import re
from dataclasses import replace

import pytest

from tests.builders import box, coco, release, write
from widerperson import InputError, compare, read_annotations
from widerperson.data import Role
from widerperson.evaluation import PROTOCOLS, Published
from widerperson.evaluation.published import paper_rows
from widerperson.report.detector_tables import miss_rate_table


@pytest.fixture
def files(tmp_path):
    """One of two people is found."""
    truth = coco(tmp_path / "val.json", [box(10, 10, 24, 60), box(100, 10, 24, 60)])
    return truth, write(tmp_path / "ours.json", [box(10, 10, 24, 60, score=0.9)])


def test_a_published_row_is_marked_in_every_form_and_joins_no_test(cli, files, tmp_path):
    command = ("compare", *files, "--published", "<b>CSP: v2:reasonable=11, all=36.5")
    content = json.loads(cli(*command, "--json", "--report", tmp_path / "r.html").out)
    rates = dict(reasonable=11, all=36.5)
    assert content["published"] == [
        dict(name="<b>CSP: v2", mr_percent=rates, source="given by the user")
    ]
    assert (list(content["detectors"]), content["differences"]) == (["ours"], [])
    assert "CSP: v2 11.00 - - 36.50 published, given" in " ".join(cli(*command).out.split())
    assert re.search('<tr class="rule"><td[^>]*>&lt;b&gt;CSP', (tmp_path / "r.html").read_text())
    for suffix in ("csv", "md", "tex"):
        text = (tmp_path / "r_files" / f"miss_rates.{suffix}").read_text()
        assert text.index("measured here") < text.index("CSP") < text.index("published, given")
    assert text.count(r"\midrule") == 2


def test_a_published_figure_is_never_marked_as_the_best(files):
    truth, found = files
    better = Published("CSP", dict(reasonable=1))
    table = miss_rate_table(compare(truth, dict(a=found, b=found), published=[better]))
    assert {row for row, _ in table.bold} == {0, 1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("CSP", "must be a name"),
        (":all=3", "must be a name"),
        ("CSP:all=11,5", "must be a name"),
        ("CSP:all=nan", "must be a name"),
        ("CSP:all=3,all=4", "once"),
        ("CSP:all=110", "110 is not"),
        ("CSP:hard=40", "no subset named 'hard'"),
    ],
)
def test_what_is_no_mr_of_this_protocol_is_refused(files, text, cause):
    with pytest.raises(InputError, match=cause):
        compare(files[0], files[1:], published=[text])


def test_a_dataset_that_only_has_widerpersons_layout_gets_no_figures(cli, files, tmp_path):
    assert "none of those" in cli("compare", *files, "--paper").err
    for images, cause in ((3, "1,000 images, not 3"), (1000, "hard targets, not 1,000")):
        rows = {f"{number:06d}": [[1, 0, 0, 20, 60]] for number in range(images)}
        truth = read_annotations(release(tmp_path / str(images), rows))
        with pytest.raises(InputError, match=cause):
            paper_rows(truth, PROTOCOLS["widerperson"])


def test_widerpersons_validation_split_gets_table_vi_under_its_own_protocol(reference):
    truth = read_annotations(reference / "widerperson")
    for version in (truth, replace(truth, target_lists={})):  # with and without the .mat
        rows = paper_rows(version, PROTOCOLS["widerperson"])
        assert [row.mr_percent["hard"] for row in rows] == [48.32, 46.46, 46.06]
    assert rows[0].source == "Table VI of the WiderPerson paper"
    with pytest.raises(InputError, match="not widerperson-all"):
        paper_rows(truth, PROTOCOLS["widerperson-all"])


@pytest.mark.parametrize("file", ["anno_val.mat", "val_gt.json"])
def test_citypersons_gets_table_viii_on_its_validation_split_alone(cli, reference, file):
    folder = reference / "citypersons"
    command = ("compare", folder / file, folder / "detections" / "csp.json", "--resamples", 100)
    rows = json.loads(cli(*command, "--paper", "--json").out)["published"]
    assert [r["mr_percent"]["reasonable"] for r in rows] == [12.49, 16.17, 11.13, 12.8, 11.6, 11.0]
    assert rows[-1]["source"].startswith("cited in Table VIII")
    with pytest.raises(InputError, match="500 images, not 2,975"):
        paper_rows(read_annotations(folder / "anno_train.mat"), PROTOCOLS["citypersons"])


def test_caltechs_figures_need_the_new_annotations(caltech):
    rules = PROTOCOLS["caltech"]
    with pytest.raises(InputError, match=r"new annotations.* 847 reasonable targets, not 1,014"):
        paper_rows(caltech, rules)
    roles = caltech.roles.copy()
    roles[rules.targets(caltech, rules.subsets[0]).is_target.nonzero()[0][847:]] = Role.IGNORE
    assert paper_rows(replace(caltech, roles=roles), rules)[0].mr_percent == dict(reasonable=5.49)
