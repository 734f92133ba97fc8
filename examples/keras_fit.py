"""`model.fit` with Keras' and Optuna's callbacks, on scikit-learn's handwritten digits."""

import keras
import optuna
from optuna_integration import KerasPruningCallback
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

images, labels = load_digits(return_X_y=True)
x_train, x_valid, y_train, y_valid = train_test_split(images / 16, labels, random_state=0)


def objective(trial: optuna.Trial) -> float:
    keras.backend.clear_session()
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((64,))])
    for index in range(trial.suggest_int("depth", 1, 3)):
        model.add(keras.layers.Dense(trial.suggest_int(f"units_{index}", 16, 128), "relu"))
    model.add(keras.layers.Dense(10, "softmax"))
    optimizer = keras.optimizers.Adam(trial.suggest_float("learning_rate", 1e-3, 3e-2, log=True))
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    callbacks = [
        keras.callbacks.EarlyStopping(patience=3),
        KerasPruningCallback(trial, "val_accuracy"),
    ]
    history = model.fit(
        x_train, y_train, 128, 12, 2, callbacks, validation_data=(x_valid, y_valid)
    ).history
    return history["val_accuracy"][-1]


if __name__ == "__main__":
    study = optuna.create_study(direction="maximize")
    study.optimize(objective, n_trials=15)
    print(study.best_value, study.best_params)
