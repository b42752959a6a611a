import subprocess
import sys
from html.parser import HTMLParser

from rkmflow.report.training import training_page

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


def page(predictions=None, **changes):
    return training_page(results(**changes), predictions)


def test_the_page_has_every_part():
    text = page()
    for expected in ("85.00%", "90.00%", '<path class="line"', "75.00%", "numpy 2.9.9", "Seed 17", "abc123"):
        assert expected in text
    assert "AUC" not in text and "did not converge" not in text


def test_the_heat_map_is_in_numeric_order_and_takes_the_best_over_other_parameters():
    text = page()
    assert "<th>2</th><th>4</th><th>16</th>" in text
    assert text.count('class="top"') == 1 and 'class="top">0.762<' in text
    assert ">0.761<" not in text


def test_a_bare_run_and_a_failed_solve():
    text = page(search=None, solves=[], view_weights=None, view_shares=None, converged=False)
    assert "did not converge" in text
    assert "<svg" not in text and ">Search<" not in text and "weights in the kernel" not in text


def test_many_classes_give_a_list_of_mistakes():
    matrix = [[5 * (i == j) for j in range(300)] for i in range(300)]
    matrix[7][9] = 4
    text = page(confusion_matrix=matrix, classes=[f"c{i}" for i in range(300)])
    assert '<th>c7</th><td class="text">c9</td><td>4</td>' in text and len(text) < 20_000


def test_names_stay_text_and_passwords_are_hidden():
    text = page(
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
