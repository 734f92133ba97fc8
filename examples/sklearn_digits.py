"""A conditional space over two scikit-learn classifiers, on its handwritten digits."""

import optuna
from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

x, y = load_digits(return_X_y=True)


def objective(trial: optuna.Trial) -> float:
    if trial.suggest_categorical("classifier", ["svm", "trees"]) == "svm":
        gamma = trial.suggest_float("gamma", 1e-5, 1e-2, log=True)
        model = SVC(C=trial.suggest_float("C", 0.1, 100, log=True), gamma=gamma)
    else:
        depth = trial.suggest_int("max_depth", 2, 32, log=True)
        model = ExtraTreesClassifier(30, max_depth=depth, random_state=0)
    scores = cross_val_score(model, x, y, cv=3)
    trial.set_user_attr("deviation", scores.std())
    return scores.mean()


if __name__ == "__main__":
    study = optuna.create_study(direction="maximize")
    study.optimize(objective, n_trials=30)
    print(study.best_value, study.best_params)
