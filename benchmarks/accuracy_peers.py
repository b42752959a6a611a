"""The peers of the accuracy benchmark. Each takes a split and returns its predictions for the test rows."""

import contextlib
import io
import time

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import ParameterSampler, train_test_split
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from accuracy_sets import Split

LIGHTGBM_SPACE = {
    "learning_rate": [0.02, 0.05, 0.1],
    "num_leaves": [7, 15, 31, 63, 127],
    "min_child_samples": [2, 5, 10, 20, 50],
    "colsample_bytree": [0.4, 0.7, 1.0],
    "subsample": [0.7, 1.0],
    "reg_lambda": [0, 1, 10],
}


def frames(split: Split) -> list[pd.DataFrame]:
    """The training and test rows with the views joined, and category codes declared as such."""
    both = pd.DataFrame(np.vstack([np.hstack(split.train), np.hstack(split.test)])).add_prefix("x")
    for name in both.columns[split.categorical]:
        both[name] = both[name].astype(int).astype("category")
    return [both.iloc[: len(split.y)], both.iloc[len(split.y) :]]


def one_hot(split: Split, numbers: object = "passthrough") -> list[np.ndarray]:
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = ColumnTransformer([("categories", encoder, split.categorical)], remainder=numbers)
    return [columns.fit_transform(np.hstack(split.train)), columns.transform(np.hstack(split.test))]


def catboost(split: Split) -> np.ndarray:
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostRegressor if split.regression else CatBoostClassifier
    model = kind(random_seed=split.seed, verbose=False, allow_writing_files=False, thread_count=1)
    train, test = frames(split)
    return model.fit(train, split.y, cat_features=split.categorical).predict(test).ravel()


def _lightgbm(split: Split, **params: object):
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMRegressor if split.regression else LGBMClassifier
    return kind(random_state=split.seed, verbose=-1, n_jobs=1, **params)


def lightgbm(split: Split) -> np.ndarray:
    train, test = frames(split)
    return _lightgbm(split).fit(train, split.y).predict(test)


def _validation_rows(split: Split) -> list[np.ndarray]:
    strata = None if split.regression else split.y
    return train_test_split(np.arange(len(split.y)), test_size=0.2, stratify=strata, random_state=split.seed)


def lightgbm_tuned(split: Split, seconds: float) -> np.ndarray:
    """Random search, with early stopping on a fifth of the training rows, until ``seconds`` have passed.

    The first trial has the default parameters. The last trial and the refit on all rows are extra time.
    """
    from lightgbm import early_stopping

    deadline = time.process_time() + seconds
    (train, test), (fitting, checking) = frames(split), _validation_rows(split)
    best_loss, best = np.inf, {}
    for params in [{}, *ParameterSampler(LIGHTGBM_SPACE, 500, random_state=split.seed)]:
        model = _lightgbm(split, n_estimators=2000, subsample_freq=1, **params).fit(
            train.iloc[fitting],
            split.y[fitting],
            eval_X=train.iloc[checking],
            eval_y=split.y[checking],
            callbacks=[early_stopping(30, verbose=False)],
        )
        (loss,) = model.best_score_["valid_0"].values()
        if loss < best_loss:
            best_loss, best = loss, params | {"n_estimators": model.best_iteration_}
        if time.process_time() > deadline:
            break
    return _lightgbm(split, subsample_freq=1, **best).fit(train, split.y).predict(test)


def forest(split: Split) -> np.ndarray:
    kind = RandomForestRegressor if split.regression else RandomForestClassifier
    train, test = one_hot(split)
    return kind(random_state=split.seed).fit(train, split.y).predict(test)


def xrfm(split: Split) -> np.ndarray:
    """On standardised and one-hot columns, as its guide asks. It needs a fifth of the rows to validate on."""
    from xrfm import xRFM

    train, test = (rows.astype(np.float32) for rows in one_hot(split, StandardScaler()))
    fitting, checking = _validation_rows(split)
    centre, spread = (split.y.mean(), split.y.std()) if split.regression else (0, 1)
    y = (split.y - centre) / spread if split.regression else split.y.astype(np.int64)
    model = xRFM(device="cpu", random_state=split.seed, n_threads=1, verbose=False)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        model.fit(train[fitting], y[fitting], train[checking], y[checking])
        return centre + spread * np.ravel(model.predict(test))
