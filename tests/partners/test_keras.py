"""Keras 3 on JAX, fed by `Loader.as_keras`."""

import numpy as np
import pytest

import jaxdata

pytestmark = pytest.mark.partners


@pytest.fixture
def keras():
    import keras

    assert keras.backend.backend() == "jax"
    keras.utils.set_random_seed(0)  # For the initial weights, and the order of the batches.
    return keras


def _model(keras):
    model = keras.Sequential(
        [keras.Input((28, 28, 1)), keras.layers.Flatten(), keras.layers.Dense(10)]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("sgd", loss, metrics=["accuracy"])
    return model


@pytest.mark.parametrize("options", [{}, {"shuffle": False}], ids=str)
def test_fit_runs_the_loaders_epochs_in_turn(keras, options):
    train = jaxdata.load("fashion_sample", batch_size=304, augment="flip")
    asked, batch = [], train.batch
    train.batch = lambda step: asked.append(step) or batch(step)
    test = jaxdata.load("fashion_sample", "test").as_keras()
    history = _model(keras).fit(
        train.as_keras(), epochs=3, validation_data=test, verbose=0, **options
    )
    assert [sorted(epoch) for epoch in np.reshape(asked[-21:], (3, 7)).tolist()] == np.arange(
        21
    ).reshape(3, 7).tolist()
    assert history.history["val_accuracy"][-1] > 0.5 and train.next_epoch == 3


@pytest.mark.parametrize("pad_remainder", [False, True])
def test_evaluate_and_predict_see_each_row_once(keras, pad_remainder):
    test = jaxdata.load(
        "fashion_sample", "test", batch_size=304, pad_remainder=pad_remainder, normalize="unit"
    )
    rows, model = test.dataset.read(), _model(keras)
    kernel, bias = model.get_weights()
    logits = rows["image"].reshape(500, -1) / 255 @ kernel + bias
    losses = np.log(np.exp(logits).sum(1)) - logits[np.arange(500), rows["label"]]
    np.testing.assert_allclose(model.predict(test.as_keras(), verbose=0), logits, atol=1e-5)
    wanted = [losses.mean(), (logits.argmax(1) == rows["label"]).mean()]
    np.testing.assert_allclose(model.evaluate(test.as_keras(), verbose=0), wanted, rtol=1e-5)


def test_what_keras_would_cut_short_is_refused(keras):
    growing = jaxdata.load("fashion_sample", sampler=lambda epoch: np.arange(256 * (epoch + 1)))
    with pytest.raises(ValueError, match="once for each epoch"):
        _model(keras).fit(growing.as_keras(), epochs=2, verbose=0)
    with pytest.raises(ValueError, match="cannot mask Poisson"):
        jaxdata.load(
            "fashion_sample", sampler=jaxdata.Poisson(0.1), seed=1, normalize="unit"
        ).as_keras()


def test_a_held_out_part_must_say_whether_it_is_shuffled(keras):
    with pytest.raises(ValueError, match="shuffle=False to evaluate or predict"):
        jaxdata.load("fashion_sample", "train[90%:]").as_keras()
    held_out = jaxdata.load("fashion_sample", "train[90%:]", shuffle=False)
    labels = np.concatenate([labels for _, labels in held_out.as_keras()])
    assert np.array_equal(labels, held_out.dataset.labels)


def test_rows_that_are_shuffled_only_by_default_must_say_so_too(keras):
    unsplit = jaxdata.create("mine", {"image": np.zeros((30, 4, 4), "u1"), "label": np.arange(30)})
    with pytest.raises(ValueError, match="shuffle=False to evaluate or predict"):
        jaxdata.load(unsplit).as_keras()


def test_a_batch_that_a_distribution_cannot_divide_is_explained(keras):
    batches = jaxdata.load("fashion_sample", "test").as_keras()
    distribution = keras.distribution.DataParallel()
    with distribution.scope(), pytest.raises(ValueError, match="116 rows.*8 devices"):
        batches[3]


def test_a_torchvision_transform_is_explained():
    from torchvision import transforms

    for step in (transforms.RandomHorizontalFlip(), transforms.Compose([transforms.ToTensor()])):
        with pytest.raises(TypeError, match="is torchvision's"):
            jaxdata.load("fashion_sample", augment=[step])
