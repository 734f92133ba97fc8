"""The fused loop against Keras' own `fit`: logs, weights, random seeds and optimizer state."""

import keras
import pandas as pd
import pytest
import tensorflow as tf
from keras import callbacks, layers, optimizers

from tests.training.compiled.parity import (
    LABELS,
    RNG,
    TARGETS,
    TOKENS,
    WEIGHTS,
    X,
    assert_same_as_keras,
    create_classifier,
    fit_arrays,
)


def test_dense_network_with_validation_split_and_class_weights():
    assert_same_as_keras(
        lambda: create_classifier(
            layers.Dense(8, activation="tanh", kernel_regularizer="l2"),
            layers.BatchNormalization(),
            layers.Dropout(0.3),
            weighted_metrics=[keras.metrics.SparseTopKCategoricalAccuracy(2)],
        ),
        lambda model: fit_arrays(model, validation_split=0.4, class_weight={0: 3.0, 2: 0.5}),
    )


@pytest.mark.parametrize(
    "create_optimizer",
    [
        lambda: optimizers.AdamW(
            optimizers.schedules.CosineDecay(0.05, 8), 0.1, beta_1=0.8, global_clipnorm=0.1
        ),
        lambda: optimizers.Adam(0.05, use_ema=True, gradient_accumulation_steps=2),
        lambda: optimizers.Adam(0.05, amsgrad=True),
        lambda: optimizers.SGD(0.1),
        lambda: optimizers.SGD(0.1, momentum=0.9, nesterov=True),
        lambda: optimizers.RMSprop(0.01),
        lambda: optimizers.RMSprop(0.01, rho=0.8, momentum=0.5, epsilon=1e-3),
    ],
    ids=["adamw", "accumulation", "amsgrad", "sgd", "nesterov", "rmsprop", "rmsprop_momentum"],
)
def test_optimizer_with_dense_and_sparse_gradients(create_optimizer):
    assert_same_as_keras(
        lambda: create_classifier(
            layers.Embedding(15, 4),
            layers.Flatten(),
            layers.Dense(4, kernel_constraint=keras.constraints.MaxNorm(0.5)),
            optimizer=create_optimizer(),
        ),
        lambda model: fit_arrays(model, TOKENS, batch_size=14),
    )


def test_named_inputs_and_outputs_with_sample_weights():
    def create_model():
        inputs = {"left": keras.Input((6,), name="left"), "right": keras.Input((5,), name="right")}
        hidden = layers.Concatenate()(list(inputs.values()))
        label, value = layers.Dense(3, name="label"), layers.Dense(1, name="value")
        model = keras.Model(inputs, [label(hidden), value(hidden)])
        model.compile(
            "rmsprop",
            [keras.losses.SparseCategoricalCrossentropy(from_logits=True), "mse"],
            loss_weights=[1.0, 0.3],
            metrics=[["accuracy"], ["mae"]],
        )
        return model

    x, y = {"left": pd.DataFrame(X), "right": tf.constant(TOKENS)}, [LABELS, pd.Series(TARGETS)]
    assert_same_as_keras(
        create_model,
        lambda model: fit_arrays(model, x, y, sample_weight=WEIGHTS, validation_data=(x, y)),
    )


def test_pandas_series_is_one_column():
    class SquaredError(keras.Loss):
        def call(self, y, predictions):
            return (y - predictions) ** 2  # a `y` of rank 1 would broadcast

    def create_model():
        model = keras.Sequential([keras.Input((6,)), layers.Dense(1)])
        model.compile("sgd", SquaredError())
        return model

    assert_same_as_keras(
        create_model, lambda model: fit_arrays(model, y=pd.Series(TARGETS), batch_size=35)
    )


def test_custom_metric_reads_the_static_size_of_a_single_batch():
    def compute_mean(y, predictions):
        return tf.reduce_sum(predictions[:, 0]) / predictions.shape[0]

    assert_same_as_keras(
        lambda: create_classifier(optimizer="sgd", metrics=[compute_mean]),
        lambda model: fit_arrays(model, batch_size=128),
    )


def test_binary_metrics_with_weighted_validation_steps():
    def create_model():
        model = keras.Sequential([keras.Input((6,)), layers.Dense(1, activation="sigmoid")])
        metrics = [keras.metrics.AUC(), keras.metrics.Precision(), "accuracy"]
        model.compile("adam", "binary_crossentropy", metrics=["mae"], weighted_metrics=metrics)
        return model

    y = LABELS % 2
    assert_same_as_keras(
        create_model,
        lambda model: fit_arrays(
            model,
            y=y,
            epochs=9,  # enough for a validation graph
            steps_per_epoch=3,
            sample_weight=WEIGHTS,
            validation_data=(X, y, WEIGHTS),
            validation_steps=2,
            validation_freq=[1, 9],
        ),
    )


@pytest.mark.parametrize(
    ("transform", "arguments"),
    [
        (lambda dataset: dataset, {"class_weight": {1: 2.0}}),
        (lambda dataset: dataset.filter(lambda *_: True), {}),
        (lambda dataset: dataset.repeat(), {"steps_per_epoch": 3, "validation_steps": 2}),
        (lambda dataset: dataset, {"steps_per_epoch": 3, "validation_steps": 5}),
    ],
    ids=["finite", "unknown_length", "infinite", "exhausted"],
)
def test_shuffled_dataset(transform, arguments):
    def train(model):
        # Two pipelines: the iterators of one would race for its shuffle's seeds as they prefetch.
        rows = tf.data.Dataset.from_tensor_slices((X, LABELS))
        training, validation = (transform(rows.shuffle(70).batch(16)) for _ in range(2))
        return model.fit(training, validation_data=validation, epochs=3, verbose=0, **arguments)

    assert_same_as_keras(create_classifier, train)


def test_subclassed_model_with_batch_dependent_loss_and_metric():
    @tf.function
    def halve_large_batch(x):  # the sequential executor cannot run this conditional
        return x / 2 if tf.reduce_max(x) > 2 else x

    class Network(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = layers.Dense(1)

        def call(self, x):
            self.add_loss(tf.reduce_max(self.dense(x)))
            return self.dense(halve_large_batch(x))

    def compute_largest_error(y, predictions):
        return tf.reduce_max(tf.abs(y - predictions[:, 0]))

    def create_model():
        model = Network()
        model.compile("adam", compute_largest_error, metrics=[compute_largest_error])
        return model

    assert_same_as_keras(
        create_model, lambda model: fit_arrays(model, y=TARGETS, validation_split=0.5)
    )


@pytest.mark.parametrize(
    "transform",
    [
        lambda x: layers.Dropout(0.5)(x, training=True),
        lambda x: x - keras.ops.mean(x, axis=0),
        lambda x: layers.Softmax(axis=0)(x),
        lambda x: layers.Activation(lambda x: x / keras.ops.max(x))(x),
        lambda x: layers.Lambda(lambda x: tf.cond(x[0, 0] > 0, lambda: x, lambda: -x), (6,))(x),
    ],
    ids=["monte_carlo_dropout", "operation", "batch_axis", "activation", "conditional"],
)
def test_validation_keeps_its_batches_if_rows_interact(transform):
    def create_model():
        inputs = keras.Input((6,))
        model = keras.Model(inputs, layers.Dense(1)(transform(inputs)))
        model.compile("sgd", "mse")
        return model

    assert_same_as_keras(
        create_model,
        lambda model: fit_arrays(model, y=TARGETS, batch_size=35, validation_data=(X, TARGETS)),
    )


@pytest.mark.parametrize(
    "create_layers",
    [
        lambda: [
            layers.Embedding(12, 4),
            layers.Bidirectional(layers.LSTM(3, return_sequences=True, dropout=0.2)),
            layers.LSTM(3),
        ],
        lambda: [layers.Embedding(12, 4, mask_zero=True), layers.LSTM(3)],
    ],
    ids=["bidirectional", "masked"],
)
def test_recurrent_layers(create_layers):
    assert_same_as_keras(
        lambda: create_classifier(*create_layers()),
        lambda model: fit_arrays(model, TOKENS, batch_size=14, validation_split=0.4),
    )


def test_gradient_through_the_cell_state_of_an_encoder():
    def create_model():
        inputs = keras.Input((3, 2))
        _, *states = layers.LSTM(3, return_state=True)(inputs)
        model = keras.Model(inputs, layers.LSTM(3)(inputs, initial_state=states))
        model.compile(optimizers.SGD(0.5), "mse")
        return model

    x = X.reshape(70, 3, 2)
    assert_same_as_keras(create_model, lambda model: fit_arrays(model, x, X[:, :3], batch_size=35))


def test_epoch_callbacks_and_a_resumed_fit(tmp_path):
    path = tmp_path / "model.keras"

    def train(model):
        scheduler = callbacks.LearningRateScheduler(lambda epoch, rate: rate * 2)
        fit_arrays(model, batch_size=35, callbacks=[scheduler, callbacks.ModelCheckpoint(path)])
        model.load_weights(path)
        model.evaluate(X, LABELS, batch_size=35, verbose=0)
        return fit_arrays(
            model,
            batch_size=35,
            initial_epoch=2,
            epochs=9,
            validation_data=(X, LABELS),
            callbacks=[
                callbacks.ReduceLROnPlateau(patience=1, min_delta=9),
                callbacks.EarlyStopping(patience=3, min_delta=9, restore_best_weights=True),
            ],
        )

    history = assert_same_as_keras(create_classifier, train)
    assert history.epoch == [2, 3, 4, 5]
    assert history.history["learning_rate"] == pytest.approx([4e-3, 4e-3, 4e-4, 4e-5])


def test_max_pooling_with_equal_maxima_and_an_odd_size():
    def create_model():
        convolution = layers.Conv2D(2, 1, kernel_initializer="ones")  # ties between unequal pixels
        hidden = [convolution, layers.MaxPooling2D(), layers.Flatten()]
        return create_classifier(*hidden, optimizer=optimizers.SGD(0.1))

    images = RNG.integers(2, size=(70, 5, 6, 3)).astype("float32")
    assert_same_as_keras(
        create_model, lambda model: fit_arrays(model, images, batch_size=35, validation_split=0.5)
    )


def test_convolutions_over_few_channels():
    def create_model():
        first, second = (
            layers.Conv2D(3, (2, 3), padding="same"),
            layers.Conv2D(2, 3, activation="tanh"),
        )
        return create_classifier(first, second, layers.Flatten(), optimizer=optimizers.SGD(0.1))

    images = RNG.normal(size=(70, 5, 6, 2))
    assert_same_as_keras(
        create_model, lambda model: fit_arrays(model, images, batch_size=35, validation_split=0.5)
    )


def test_terminate_on_nan_stops_after_the_same_step(capsys):
    def create_model():
        model = keras.Sequential([keras.Input((6,)), layers.Dense(1)])
        model.compile("sgd", "mae", metrics=["mse"])
        return model

    targets = TARGETS.copy()
    targets[20] = float("inf")
    history = assert_same_as_keras(
        create_model,
        lambda model: fit_arrays(
            model, y=targets, batch_size=14, shuffle=False, callbacks=[callbacks.TerminateOnNaN()]
        ),
    )
    assert history.history["loss"] == [float("inf")]
    assert capsys.readouterr().out.count("Batch 1: Invalid loss") == 2


def test_dictionary_metric_ignored_class_and_a_stop_before_an_epoch():
    class NamedAccuracy(keras.metrics.SparseCategoricalAccuracy):
        def result(self):
            return {"correct": super().result()}

    class StopInSecondEpoch(callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            self.model.stop_training = epoch == 1

    def create_model(metrics):
        model = keras.Sequential([keras.Input((6,)), layers.Dense(3)])
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=0)
        model.compile("sgd", loss, metrics=metrics)
        return model

    def train(model):
        return fit_arrays(
            model, batch_size=14, validation_split=0.4, callbacks=[StopInSecondEpoch()]
        )

    assert_same_as_keras(lambda: create_model(None), train)
    history = assert_same_as_keras(lambda: create_model([NamedAccuracy()]), train)
    assert "val_correct" in history.history
