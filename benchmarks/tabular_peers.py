"""The peers of `benchmarks.tabular`. Each fits a model within `seconds` on `cores` threads."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

_EARLY_STOPPING_ROUNDS = 100


class Problem(NamedTuple):
    x: Any  # a DataFrame whose text columns have the dtype `category`, without missing values
    y: Any
    is_regression: bool
    seconds: float
    cores: int

    def list_categorical_columns(self) -> list[str]:
        return list(self.x.select_dtypes("category"))

    def split_rows(self) -> list[Any]:
        """The training and the early-stopping inputs, then their labels."""
        strata = None if self.is_regression else self.y
        return list(
            train_test_split(self.x, self.y, test_size=0.2, random_state=0, stratify=strata)
        )


def fit_catboost(problem: Problem) -> Any:
    """The defaults, with early stopping."""
    import catboost

    deadline = time.monotonic() + problem.seconds

    class Timeout:
        def after_iteration(self, _: Any) -> bool:
            return time.monotonic() < deadline

    x, validation_x, y, validation_y = problem.split_rows()
    kind = catboost.CatBoostRegressor if problem.is_regression else catboost.CatBoostClassifier
    model = kind(thread_count=problem.cores, verbose=False, allow_writing_files=False)
    return model.fit(
        x,
        y,
        cat_features=problem.list_categorical_columns(),
        eval_set=(validation_x, validation_y),
        early_stopping_rounds=_EARLY_STOPPING_ROUNDS,
        callbacks=[Timeout()],
    )


def fit_lightgbm(problem: Problem) -> Any:
    """The defaults at a learning rate of 0.05, with early stopping."""
    import lightgbm

    deadline = time.monotonic() + problem.seconds

    def stop_at_deadline(state: Any) -> None:
        if time.monotonic() > deadline:
            raise lightgbm.callback.EarlyStopException(
                state.iteration, state.evaluation_result_list
            )

    x, validation_x, y, validation_y = problem.split_rows()
    kind = lightgbm.LGBMRegressor if problem.is_regression else lightgbm.LGBMClassifier
    model = kind(n_estimators=100_000, learning_rate=0.05, n_jobs=problem.cores, verbose=-1)
    callbacks = [lightgbm.early_stopping(_EARLY_STOPPING_ROUNDS, verbose=False), stop_at_deadline]
    return model.fit(x, y, eval_X=validation_x, eval_y=validation_y, callbacks=callbacks)


def fit_flaml(problem: Problem) -> Any:
    import flaml

    task, metric = (
        ("regression", "rmse") if problem.is_regression else ("classification", "log_loss")
    )
    model = flaml.AutoML(time_budget=problem.seconds, n_jobs=problem.cores, seed=0, verbose=0)
    # Its default learners, less the logistic regression, which fails on this scikit-learn.
    learners = ["lgbm", "rf", "xgboost", "extra_tree", "xgb_limitdepth", "sgd", "catboost"]
    model.fit(problem.x, problem.y, task=task, metric=metric, estimator_list=learners)
    return model


def fit_linear(problem: Problem) -> Any:
    """Ridge or logistic regression, whose penalty is cross-validated. It has no time limit."""
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), problem.list_categorical_columns()),
        remainder=make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
    )
    penalties = np.logspace(-2, 4, 7)
    if problem.is_regression:
        model = RidgeCV(penalties)
    else:
        search = {"alpha": penalties}
        model = GridSearchCV(
            LogisticRegression(max_iter=1000), search, scoring="neg_log_loss", cv=3
        )
    return make_pipeline(encoder, model).fit(problem.x, problem.y)


PEERS: dict[str, Callable[[Problem], Any]] = {
    "catboost": fit_catboost,
    "lightgbm": fit_lightgbm,
    "flaml": fit_flaml,
    "linear": fit_linear,
}
