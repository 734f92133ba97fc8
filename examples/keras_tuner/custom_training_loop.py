"""A `HyperModel` whose `fit` is a training loop of its own."""

import keras
import numpy as np
import tensorflow as tf

import hpo.keras_tuner as keras_tuner

rng = np.random.default_rng(0)
images = rng.random((240, 8, 8, 1), dtype="float32")
labels = (images[:, :4].mean(axis=(1, 2, 3)) > images[:, 4:].mean(axis=(1, 2, 3))).astype("int32")
training, validation = (images[:192], labels[:192]), (images[192:], labels[192:])


class LoopHyperModel(keras_tuner.HyperModel):
    def build(self, hp):
        inputs = keras.Input((8, 8, 1))
        hidden = keras.layers.Dense(hp.Choice("units", [8, 16, 32]), "relu")(
            keras.layers.Flatten()(inputs)
        )
        return keras.Model(inputs, keras.layers.Dense(2)(hidden))

    def fit(self, hp, model, x, y, validation_data, callbacks=None, **kwargs):
        batches = tf.data.Dataset.from_tensor_slices((x, y)).batch(
            hp.Int("batch_size", 16, 64, step=16)
        )
        optimizer = keras.optimizers.Adam(hp.Float("learning_rate", 1e-3, 1e-1, sampling="log"))
        compute_loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)

        @tf.function
        def run_step(inputs, targets):
            with tf.GradientTape() as tape:
                loss = compute_loss(targets, model(inputs))
            optimizer.apply(
                tape.gradient(loss, model.trainable_variables), model.trainable_variables
            )

        for callback in callbacks:
            callback.set_model(model)
        losses = []
        for epoch in range(3):
            for batch in batches:
                run_step(*batch)
            losses.append(float(compute_loss(validation_data[1], model(validation_data[0]))))
            print(f"epoch {epoch}: {losses[-1]:.4f}")
            for callback in callbacks:  # one of them saves the best epoch's weights
                callback.on_epoch_end(epoch, logs={"held_out_loss": losses[-1]})
        return min(losses)


tuner = keras_tuner.RandomSearch(
    LoopHyperModel(),
    keras_tuner.Objective("held_out_loss", "min"),
    max_trials=2,
    overwrite=True,
    directory="results",
    project_name="loop",
)
tuner.search(x=training[0], y=training[1], validation_data=validation)
print(tuner.get_best_hyperparameters()[0].values)
best_model = tuner.get_best_models()[0]
