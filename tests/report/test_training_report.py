import subprocess
import sys
from html.parser import HTMLParser

from rkmflow.report.training import write_training_report

NASTY = '<script>alert("x")</script>'


def results(**changes):
    grid = [
        {"params": {"sigma": s, "eta": e, "lam": lam}, "score": 0.5 + s / 100 + e / 10 + lam / 1000}
        for s in (16.0, 2.0, 4.0)
        for e in (0.1, 1.0, 0.01)
        for lam in (1.0, 2.0)
    ]
    solve = {"solver": "cg", "iterations": 4, "residual": 1e-7, "converged": True, "rank": 50}
    return {
        "model": "tmvrkm",
        "dataset": "mine",
        "accuracy": 0.85,
        "balanced_accuracy": 0.84,
        "f1": 0.83,
        "auc": None,
        "confusion_matrix": [[9, 1], [2, 8]],
        "classes": ["cat", "dog"],
        "n_train": 50,
        "n_test": 20,
        "views": [4],
        "view_names": ["features", "PCA"],
        "params": {"eta": 1.0},
        "converged": True,
        "solves": [solve | {"history": [1.0, 1e-2, 1e-5, 0.0]}],
        "search": {
            "name": "paper",
            "scoring": None,
            "best_params": {"sigma": 16.0},
            "best_score": 0.762,
            "candidates": [*grid, {"params": grid[0]["params"], "score": None}],
        },
        "view_weights": [1.0, 1.0],
        "view_shares": [0.75, 0.25],
        "seconds": {"load": 0.1, "search": 1.0, "fit": 0.2, "predict": 0.0},
        "versions": {"numpy": "2.9.9"},
        "seed": 17,
        "config": {"task": "train"},
        "checksum": "abc123",
    } | changes


def page(tmp_path, **changes):
    write_training_report(tmp_path / "report.html", results(**changes))
    return (tmp_path / "report.html").read_text()


def test_the_page_has_every_part(tmp_path):
    text = page(tmp_path)
    for expected in ("85.00%", "90.00%", "<polyline", "75.00%", "numpy 2.9.9", "Seed 17", "abc123"):
        assert expected in text
    assert "AUC" not in text and "did not converge" not in text


def test_the_heat_map_is_in_numeric_order_and_takes_the_best_over_other_parameters(tmp_path):
    text = page(tmp_path)
    assert "<th>2</th><th>4</th><th>16</th>" in text
    assert text.count('class="top"') == 1 and 'class="top">0.762<' in text
    assert ">0.761<" not in text


def test_a_bare_run_and_a_failed_solve(tmp_path):
    text = page(tmp_path, search=None, solves=[], view_weights=None, view_shares=None, converged=False)
    assert "did not converge" in text
    assert "<svg" not in text and "<h2>Search" not in text and "<h2>Views" not in text


def test_many_classes_give_a_list_of_mistakes(tmp_path):
    matrix = [[5 * (i == j) for j in range(300)] for i in range(300)]
    matrix[7][9] = 4
    text = page(tmp_path, confusion_matrix=matrix, classes=[f"c{i}" for i in range(300)])
    assert '<th>c7</th><td class="text">c9</td><td>4</td>' in text and len(text) < 20_000


def test_names_stay_text_and_passwords_are_hidden(tmp_path):
    text = page(
        tmp_path,
        model=NASTY,
        dataset=NASTY,
        classes=[NASTY, "b"],
        view_names=[NASTY, "b"],
        params={NASTY: NASTY},
        config={NASTY: "sftp://me:secret@host.invalid/a.csv"},
    )
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed(text)
    assert "script" not in tags and "&lt;script&gt;" in text and "&amp;lt;" not in text
    assert "secret" not in text


def test_matplotlib_is_not_loaded():
    code = "import sys, rkmflow.report.training; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_play_off_is_listed(tmp_path):
    rivals = [{"params": {"sigma": 11.25}, "score": 0.7771}, {"params": {"sigma": 1.0}, "score": None}]
    text = page(tmp_path, search=results()["search"] | {"play_off": rivals, "rows": 9000})
    assert all(part in text for part in ("9,000 rows", "0.7771", "failed", "Scores on the sample by"))
