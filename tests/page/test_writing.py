import errno
import json
import os

import matplotlib as mpl
import pytest

import bayes_ppl as bp
from bayes_ppl.catalogue.results import Result
from bayes_ppl.cli.main import main
from bayes_ppl.page.layout import render
from bayes_ppl.page.picture import picture
from bayes_ppl.page.writing import check_writable, write_page

SKIPPED = [Result("example", None)]


def test_the_command_writes_the_page_and_keeps_json_clean(awkward_file, tmp_path, capfd):
    page = tmp_path / "page.html"
    assert main(["check", str(awkward_file), "--no-sample", "--json", "--html", str(page)]) == 1
    assert len(json.loads(capfd.readouterr().out)["results"]) == 2
    assert "陽性" in page.read_text(encoding="utf-8")
    assert page.read_text(encoding="utf-8").count("<figure>") == 2
    assert list(tmp_path.iterdir()) == [page]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent/page.html", "there is no folder"),
        (".", "it is a folder"),
        ("mine.py", "not a web page"),
        ("x" * 300 + ".html", "too long"),
    ],
    ids=["no folder", "folder", "model", "long"],
)
def test_a_bad_path_is_refused_before_any_model_runs(name, cause, tmp_path, capfd):
    source = f"open({str(tmp_path / 'ran')!r}, 'w').close()"
    (mine := tmp_path / "mine.py").write_text(source)
    assert main(["check", str(mine), "--html", str(tmp_path / name)]) == 2
    assert cause in " ".join(capfd.readouterr().err.split())
    assert list(tmp_path.iterdir()) == [mine]
    assert mine.read_text() == source


def test_a_read_only_folder_is_refused(tmp_path):
    tmp_path.chmod(0o500)
    if os.access(tmp_path, os.W_OK):
        pytest.skip("this user may write anywhere")
    with pytest.raises(bp.BayesError, match="Permission denied"):
        check_writable(tmp_path / "page.html")


def test_a_full_disk_leaves_the_old_page_whole(tmp_path, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (page := tmp_path / "page.html").write_text("old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(bp.BayesError, match="No space left"):
        write_page(page, SKIPPED)
    assert page.read_text() == "old"
    assert list(tmp_path.iterdir()) == [page]


def test_a_page_is_replaced_through_a_link_and_keeps_its_permissions(tmp_path):
    write_page(page := tmp_path / "page", SKIPPED)
    page.chmod(0o600)
    (link := tmp_path / "link.html").symlink_to(page)
    write_page(link, SKIPPED * 2)
    assert link.is_symlink()
    assert "2 skipped" in page.read_text(encoding="utf-8")
    assert page.stat().st_mode & 0o777 == 0o600


def test_a_picture_ignores_the_user_s_style_and_leaves_it_alone(results):
    with mpl.rc_context({"text.color": "white", "svg.fonttype": "path"}):
        assert picture(results[0]) == results[0].extra
        assert (mpl.rcParams["text.color"], mpl.rcParams["svg.fonttype"]) == ("white", "path")


def test_a_listing_with_its_data_in_it_is_cut_short():
    source = "DATA = [\n" + "1,\n" * 50_000 + "]\nMORE = " + str([2] * 50_000) + "\nlast = 3"
    page = render([Result("data", None, model_source=source)])
    assert len(page) < 40_000
    assert "more lines" in page
    assert ">last<" in page
