"""Tables with text and dates: the default run's error over that of LightGBM on engineered columns.

    RKMFLOW_DATA=... python benchmarks/mixed.py --splits 0 1 2

RKMFLOW_DATA must hold benchmark/mixed. rkmflow gets the raw table, and is told only the label and its kind.
LightGBM is told which columns are text or dates. It gets five parts of each date, 30 components of each
text, and the categories as such, and is a bag of five early-stopped models. The error is 1 - AUC for two
classes, log loss for more, and RMSE for numbers.
"""

import argparse
import json
import os
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline, make_union

import rkmflow

TEST_ROWS = 3000
COMPONENTS = 30


def split_table(folder, about, rows, seed):
    """Random training and test rows. At most two thirds of the table train."""
    table = pd.read_parquet(folder / f"{about['name']}.parquet")
    rows = min(rows, 2 * len(table) // 3)
    strata = None if about["task"] == "regression" else table["target"]
    sizes = {"train_size": rows, "test_size": min(TEST_ROWS, len(table) - rows)}
    parts = train_test_split(table, **sizes, stratify=strata, random_state=seed)
    return [part.reset_index(drop=True) for part in parts]


def error(task, truth, answers):
    """``answers`` are numbers, or the probabilities of the sorted classes."""
    if task == "regression":
        return root_mean_squared_error(truth, answers)
    return 1 - roc_auc_score(truth, answers[:, 1]) if task == "binary" else log_loss(truth, answers)


def engineered(about, train, test):
    """Both tables as LightGBM gets them. Components and levels come from the training rows alone."""
    both, columns = pd.concat([train, test], ignore_index=True).drop(columns="target"), []
    for name, column in both.items():
        if name in about["date_columns"].split("|"):
            date = pd.to_datetime(column, format="mixed", utc=True)
            parts = date.dt.day_of_year, date.dt.day_of_week, date.dt.hour, date.dt.day
            columns += [(date - date.min()).dt.total_seconds(), *parts]
        elif name in about["text_columns"].split("|"):
            words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
            characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True)
            reducer = make_pipeline(make_union(words, characters), TruncatedSVD(COMPONENTS, random_state=0))
            texts = column.astype(object).fillna("").astype(str)
            columns += map(pd.Series, reducer.fit(texts[: len(train)]).transform(texts).T)
        elif column.dtype.kind in "biuf":
            columns.append(column.astype(float))
        else:
            known = pd.Index(column[: len(train)].dropna().unique().astype(object))
            places = pd.Series(known.get_indexer(column.astype(object)))
            columns.append(places.where(places >= 0).astype("category"))
    features = pd.concat(columns, axis=1, ignore_index=True).add_prefix("x")
    return features[: len(train)], features[len(train) :]


def lightgbm(about, train, test, seed):
    from lightgbm import LGBMClassifier, LGBMRegressor, early_stopping

    known, new = engineered(about, train, test)
    is_regression, answers = about["task"] == "regression", []
    labels = train["target"].to_numpy() if is_regression else pd.factorize(train["target"], sort=True)[0]
    folds = (KFold if is_regression else StratifiedKFold)(5, shuffle=True, random_state=seed)
    for fitting, checking in folds.split(known, labels):
        kind = LGBMRegressor if is_regression else LGBMClassifier
        model = kind(n_estimators=2000, learning_rate=0.05, random_state=seed, n_jobs=1, verbose=-1).fit(
            known.iloc[fitting],
            labels[fitting],
            eval_X=known.iloc[checking],
            eval_y=labels[checking],
            callbacks=[early_stopping(50, verbose=False)],
        )
        answers.append(model.predict(new) if is_regression else model.predict_proba(new))
    return error(about["task"], test["target"], np.mean(answers, axis=0))


def ours(about, train, test, seed):
    target = "numbers" if about["task"] == "regression" else "classes"
    run = rkmflow.train(train, label="target", target=target, evaluate="none", importance=False, seed=seed)
    ask = run.model.predict if target == "numbers" else run.model.predict_proba
    return error(about["task"], test["target"], ask(test.drop(columns="target")))


def cached(path, compute, *arguments):
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(compute(*arguments)))
    return json.loads(path.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=2000, help="the most training rows")
    parser.add_argument("--splits", nargs="+", type=int, default=[0], help="the seeds of the splits")
    parser.add_argument("--tables", nargs="+", help="their names, if not all")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "rkmflow-mixed")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    folder = Path(os.environ["RKMFLOW_DATA"], "benchmark", "mixed")
    index = pd.read_csv(folder / "index.csv").fillna("").to_dict("records")
    tables = [about for about in index if about["name"] in (options.tables or [about["name"]])]
    results = []
    for seed, about in product(options.splits, tables):
        case = about, *split_table(folder, about, options.rows, seed), seed
        peer = cached(options.cache / f"{about['name']}-{options.rows}-{seed}.json", lightgbm, *case)
        own = ours(*case)
        results.append({"table": about["name"], "rkmflow": own, "LightGBM": peer, "ratio": own / peer})
        print(f"split {seed}, {about['name']}: {own:.4g} / {peer:.4g} = {own / peer:.3f}", flush=True)
    means = np.exp(np.log(pd.DataFrame(results).set_index("table")).groupby("table").mean())
    print(means.to_string(float_format="{:.4g}".format))
    print(f"geometric mean of the ratios: {np.exp(np.log(means['ratio']).mean()):.3f}")


if __name__ == "__main__":
    main()
