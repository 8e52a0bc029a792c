import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from bayes_ppl.cli.main import main
from bayes_ppl.learn.library import exercises, find_exercise


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def run(*argv):
        return main(argv), *capfd.readouterr()

    return run


def test_learn_lists_every_exercise_and_writes_nothing(run):
    code, out, _ = run("learn")
    assert code == 0
    assert all(each.name in out and each.title in out for each in exercises())
    assert not list(Path().iterdir())


def test_learn_never_imports_pymc(tmp_path):
    script = (
        "import sys; from bayes_ppl.cli.main import main\n"
        "for more in [], ['oven'], ['oven', '--hint'], ['oven', '--solution']:\n"
        "    assert main(['learn', *more]) == 0\n"
        "assert not {'pymc', 'pytensor', 'scipy', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_from_starter_to_pass(run):
    code, out, _ = run("learn", "bakers")
    assert code == 0
    assert "bayes-ppl check bakers.py" in out

    code, out, _ = run("check", "bakers.py")
    assert code == 1
    assert "not-started" in out
    assert "FAILED" not in out

    path = Path("bakers.py")
    path.write_text(path.read_text() + run("learn", "bakers", "--solution")[1] + 'print("hello")')
    code, out, _ = run("check", str(path.rename("mine.py")), "--json")
    (result,) = json.loads(out)["results"]
    assert (code, result["name"], result["verdict"]) == (0, "bakers", "pass")
    assert result["sampling"] is None


def test_a_starter_run_with_python_says_how_to_have_it_graded(run, capfd):
    run("learn", "spam", "--output", "mine.py")
    runpy.run_path("mine.py", run_name="__main__")
    assert "bayes-ppl check mine.py" in capfd.readouterr().out


def test_the_page_of_an_exercise_shows_the_learners_model_and_not_the_solution(run):
    run("learn", "commute")
    path = Path("commute.py")
    text = path.read_text().replace("    return m", "    return m  # 通勤 <b>")
    path.write_text(text, "utf-8-sig", newline="\r\n")
    assert run("check", "commute.py", "--html", "page.html")[0] == 1
    page = Path("page.html").read_text("utf-8")
    assert "# 通勤 &lt;b&gt;" in page
    assert "<h3>The closed form</h3>" not in page


def test_a_syntax_error_is_bad_input_at_the_learners_line(run):
    run("learn", "owl")
    lines = Path("owl.py").read_text().splitlines()
    Path("owl.py").write_text("\n".join([*lines, "def broken(:"]))
    code, _, err = run("check", "owl.py")
    assert code == 2
    assert f"owl.py, line {len(lines) + 1}: SyntaxError" in err
    assert "Traceback" not in err


@pytest.mark.parametrize("work", ["my work", ""])
def test_a_learners_file_is_never_overwritten(work, run):
    Path("spam.py").write_text(work)
    for argv in (["spam"], ["owl", "--output", "spam.py"]):
        code, _, err = run("learn", *argv)
        assert code == 2
        assert "--output" in err
    for option in ("--hint", "--solution"):
        assert run("learn", "spam", option)[0] == 0
    assert run("learn", "spam", "--output", "again.py")[0] == 0
    assert Path("spam.py").read_text() == work
    assert {path.name for path in Path().iterdir()} == {"spam.py", "again.py"}


def test_a_link_is_not_followed(run):
    Path("spam.py").symlink_to("elsewhere.py")
    assert run("learn", "spam")[0] == 2
    assert not Path("elsewhere.py").exists()


@pytest.mark.parametrize(
    ("argv", "shown"),
    [
        (["spam", "--hint"], 1),
        (["--hint", "spam"], 1),
        (["spam.py", "--hint", "2"], 2),
        (["spam", "--hint", "\N{FULLWIDTH DIGIT TWO}"], 2),
        (["spam", "--hint", "99"], 3),
    ],
)
def test_hints_come_one_at_a_time(argv, shown, run):
    code, out, _ = run("learn", *argv)
    assert code == 0
    given = [hint in " ".join(out.split()) for hint in find_exercise("spam").hints]
    assert given == [True] * shown + [False] * (3 - shown)


@pytest.mark.parametrize(
    ("argv", "advice"),
    [
        (["spom"], "Did you mean 'spam'?"),
        (["--solution"], "Name the exercise"),
        (["spam", "--hint", "0"], "from 1 to 3"),
        (["spam", "--hint", "please"], "from 1 to 3"),
        (["spam", "--output", "notes.txt"], "must end in .py"),
        (["spam", "--output", "absent/spam.py"], "Cannot write"),
    ],
)
def test_bad_usage_gets_advice(argv, advice, run):
    code, _, err = run("learn", *argv)
    assert code == 2
    assert advice in err
    assert not list(Path().iterdir())
