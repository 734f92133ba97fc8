"""LightGBM under Optuna's pruning callback, on scikit-learn's breast cancer data."""

import lightgbm
import optuna
from optuna_integration import LightGBMPruningCallback
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

x_train, x_valid, y_train, y_valid = train_test_split(
    *load_breast_cancer(return_X_y=True), random_state=0
)


def objective(trial: optuna.Trial) -> float:
    params = {
        "objective": "binary",
        "verbosity": -1,
        "learning_rate": trial.suggest_float("learning_rate", 0.01, 0.5, log=True),
        "num_leaves": trial.suggest_int("num_leaves", 2, 64, log=True),
        "feature_fraction": trial.suggest_float("feature_fraction", 0.2, 1.0),
        "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 2, 60),
    }
    booster = lightgbm.train(
        params,
        lightgbm.Dataset(x_train, y_train),
        num_boost_round=100,
        valid_sets=[lightgbm.Dataset(x_valid, y_valid)],
        callbacks=[LightGBMPruningCallback(trial, "binary_logloss")],
    )
    return log_loss(y_valid, booster.predict(x_valid))


if __name__ == "__main__":
    study = optuna.create_study(direction="minimize")
    study.optimize(objective, n_trials=50)
    print(study.best_value, study.best_params)
