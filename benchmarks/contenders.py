"""Each contender yields shuffled, normalized float32 batches as `jax.Array`s, without end.

A peer library does the work with its own operators, on whole batches, and may pad its copy of the
images beforehand. Handing uint8 to a jitted function instead is the hand-written JAX contender.
"""

import collections
import contextlib
import functools
import io
import itertools
import os
import tempfile

import jax
import jax.numpy as jnp
import numpy as np
from common import MEAN, STD

SCALE, SHIFT = np.tile(1 / (255 * STD), 1024), np.tile(-MEAN / STD, 1024)  # For flat images.


def _index_batches(rows, size):
    rng = np.random.default_rng(0)
    while True:
        yield from rng.permutation(rows)[: rows // size * size].reshape(-1, size)


def _to_jax(image, label):
    return {"image": jax.device_put(image.reshape(-1, 32, 32, 3)), "label": jax.device_put(label)}


def _padded(images):
    return np.pad(images, [(0, 0), (4, 4), (4, 4), (0, 0)])


def jaxdata_loader(images, labels, size, augmented, **arguments):
    import jaxdata

    with tempfile.TemporaryDirectory() as store:
        data = jaxdata.create(
            "bench", {"train": {"image": images, "label": labels}}, data_dir=store
        )
        augment = [jaxdata.Flip(), jaxdata.Translate(4)] * augmented
        yield from jaxdata.load(
            data, batch_size=size, augment=augment, sharding=jax.devices()[0], **arguments
        ).stream(pad_remainder=True)


def _prepare(images, step, augmented):
    if augmented:
        flip_key, corner_key = jax.random.split(jax.random.fold_in(jax.random.key(0), step))
        flip = jax.random.bernoulli(flip_key, shape=(len(images), 1, 1, 1))
        padded = jnp.pad(
            jnp.where(flip, images[:, :, ::-1], images), [(0, 0), (4, 4), (4, 4), (0, 0)]
        )
        crop = jax.vmap(lambda image, at: jax.lax.dynamic_slice(image, (*at, 0), (32, 32, 3)))
        images = crop(padded, jax.random.randint(corner_key, (len(images), 2), 0, 9))
    return (images.astype(jnp.float32) / 255 - MEAN) / STD


def jax_host_fed(images, labels, size, augmented):
    prepare = jax.jit(lambda x, y, step: {"image": _prepare(x, step, augmented), "label": y})
    for step, rows in enumerate(_index_batches(len(images), size)):
        yield prepare(images.take(rows, 0), labels.take(rows), step)


def jax_resident(images, labels, size, augmented):
    @jax.jit
    def batch(images, labels, rows, step):
        return {"image": _prepare(images[rows], step, augmented), "label": labels[rows]}

    resident = jax.device_put((images, labels))
    for step, rows in enumerate(_index_batches(len(images), size)):
        yield batch(*resident, rows, step)


def tf_data(images, labels, size, augmented):
    import tensorflow as tf

    tf.config.set_visible_devices([], "GPU")
    count = len(images) // size * size
    pixels, classes = tf.Variable(images), tf.Variable(labels)

    @tf.function(jit_compile=True)
    def prepare(x, flip, corner):
        if augmented:
            x = tf.pad(tf.where(flip, x[:, :, ::-1], x), [(0, 0), (4, 4), (4, 4), (0, 0)])
            x = tf.gather(x, corner[0] + tf.range(32), axis=1, batch_dims=1)
            x = tf.gather(x, corner[1] + tf.range(32), axis=2, batch_dims=1)
        return tf.cast(tf.reshape(x, (size, -1)), tf.float32) * SCALE + SHIFT

    def batch(rows):
        flip = tf.random.uniform((size, 1, 1, 1)) < 0.5
        corner = tf.random.uniform((2, size, 1), 0, 9, tf.int32)
        return prepare(tf.gather(pixels, rows), flip, corner), tf.gather(classes, rows)

    def epoch(_):
        return tf.reshape(tf.random.shuffle(tf.range(len(images)))[:count], (-1, size))

    batches = (
        tf.data.Dataset.range(2**31).map(epoch).unbatch().map(batch, tf.data.AUTOTUNE).prefetch(2)
    )
    return itertools.starmap(_to_jax, batches.as_numpy_iterator())


def pytorch(images, labels, size, augmented, **options):
    import torch

    pixels = torch.from_numpy(_padded(images) if augmented else images)
    classes = torch.from_numpy(labels)
    scale, shift = torch.from_numpy(SCALE), torch.from_numpy(SHIFT)

    class Batches(torch.utils.data.Dataset):
        def __getitem__(self, rows):
            rows = torch.from_numpy(rows)
            if augmented:
                windows = pixels.as_strided((len(pixels) * 4800 - 3815, 32, 96), (1, 120, 1))
                top, left = torch.randint(9, (2, size))
                x = windows.index_select(0, rows * 4800 + top * 120 + left * 3).view(
                    size, 32, 32, 3
                )
                x[: size // 2] = x[: size // 2].flip(2)  # The rows are in random order already.
            else:
                x = pixels.index_select(0, rows)
            return x.view(size, -1).float().mul_(scale).add_(shift), classes[rows]

    sampler = _index_batches(len(images), size)
    loader = torch.utils.data.DataLoader(Batches(), None, sampler=sampler, **options)
    return (_to_jax(image.numpy(), label.numpy()) for image, label in loader)


def _numpy_batch(images, labels, augmented):
    """The function from row numbers to a batch, for libraries whose operators are NumPy's."""
    rng, mirror = np.random.default_rng(0), np.arange(96).reshape(32, 3)[::-1].ravel()
    if augmented:
        windows = np.lib.stride_tricks.sliding_window_view(
            _padded(images).reshape(-1, 40, 120), (32, 96), (1, 2)
        )

    def batch(rows):
        if augmented:
            top, left = rng.integers(0, 9, (2, len(rows)))
            x, half = windows[rows, top, 3 * left], len(rows) // 2
            x[:half] = x[:half].take(mirror, 2)  # The rows are in random order already.
        else:
            x = images.take(rows, 0)
        x = x.reshape(len(rows), -1).astype(np.float32)
        return np.add(np.multiply(x, SCALE, out=x), SHIFT, out=x), labels.take(rows)

    return batch


def grain_loader(images, labels, size, augmented):
    import grain

    rows = list(itertools.islice(_index_batches(len(images), size), 2000))
    batches = grain.MapDataset.source(rows).repeat().map(_numpy_batch(images, labels, augmented))
    options = grain.ReadOptions(num_threads=2, prefetch_buffer_size=4)
    return itertools.starmap(_to_jax, batches.to_iter_dataset(options))


def mlx_data(images, labels, size, augmented):
    import mlx.data

    batch = _numpy_batch(images, labels, augmented)
    rows = [{"rows": each} for each in itertools.islice(_index_batches(len(images), size), 2000)]
    stream = mlx.data.buffer_from_vector(rows).to_stream().repeat(-1)
    stream = stream.sample_transform(lambda each: dict(zip("xy", batch(each["rows"]), strict=True)))
    return (_to_jax(each["x"], each["y"]) for each in stream.prefetch(4, 2))


def _normalizing(side):
    """Returns a jitted function from a peer's uint8 images and its labels to a batch."""
    scale, shift = np.tile(1 / (255 * STD), side), np.tile(-MEAN / STD, side)

    @jax.jit
    def normalized(pixels, label):
        lines = pixels.reshape(-1, 3 * side).astype(jnp.float32) * scale + shift
        return {"image": lines.reshape(pixels.shape), "label": label.ravel()}

    return normalized


def dali_batches(images, labels, size, side, augment, on_gpu=False):
    """Whole batches come from `external_source`. `augment` gives images of this side."""
    from nvidia import dali

    fed = collections.deque(maxlen=8)  # DALI does not copy them, so they must stay alive.

    def source():
        for rows in _index_batches(len(images), size):
            fed.append((images.take(rows, 0), labels.take(rows)[:, None]))
            yield fed[-1]

    @dali.pipeline_def(enable_conditionals=True)
    def graph():
        image, label = dali.fn.external_source(source, 2, no_copy=True, layout=["HWC", ""])
        return augment(image.gpu() if on_gpu else image), label

    pipeline = graph(batch_size=size, num_threads=os.cpu_count(), device_id=0 if on_gpu else None)
    normalized = _normalizing(side)
    while True:
        image, label = pipeline.run()
        pixels = jax.dlpack.from_dlpack(image.as_tensor()) if on_gpu else image.as_array()
        yield normalized(pixels, label.as_array())


def dali_loader(images, labels, size, augmented, on_gpu=False):
    from nvidia.dali import fn, types

    def moved(image):
        left, top = (fn.random.uniform(values=np.linspace(0, 1, 9).tolist()) for _ in range(2))
        window = {"crop": (32, 32), "crop_pos_x": left, "crop_pos_y": top}
        return fn.crop_mirror_normalize(
            image, mirror=fn.random.coin_flip(), dtype=types.UINT8, output_layout="HWC", **window
        )

    images, augment = (_padded(images), moved) if augmented else (images, lambda image: image)
    return dali_batches(images, labels, size, 32, augment, on_gpu)


def ffcv_loader(images, labels, size, augmented, resized_to=None):
    """Raw images in the system's cache, a worker for each core, and normalizing under `jit`."""
    import ffcv
    from ffcv.fields import decoders

    if resized_to:
        steps = [decoders.RandomResizedCropRGBImageDecoder((resized_to, resized_to))]
        steps += [ffcv.transforms.RandomHorizontalFlip()]
    else:
        steps = [decoders.SimpleRGBImageDecoder()]
        moves = ffcv.transforms.RandomHorizontalFlip(), ffcv.transforms.RandomTranslate(4)
        steps += moves * augmented

    normalized = _normalizing(resized_to or 32)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/rows.beton"
        fields = {"image": ffcv.fields.RGBImageField("raw"), "label": ffcv.fields.IntField()}
        with contextlib.redirect_stderr(io.StringIO()):
            writer = ffcv.DatasetWriter(path, fields, num_workers=1)
            writer.from_indexed_dataset(list(zip(images, labels, strict=True)))
        loader = ffcv.Loader(
            path,
            size,
            num_workers=os.cpu_count(),
            os_cache=True,
            order=ffcv.loader.OrderOption.RANDOM,
            pipelines={"image": steps, "label": [decoders.IntDecoder()]},
        )
        while True:
            yield from itertools.starmap(normalized, loader)


OURS = {
    "jaxdata, device": functools.partial(jaxdata_loader, residency="device"),
    "jaxdata, host": functools.partial(jaxdata_loader, residency="host"),
}
BY_HAND = {"JAX by hand, resident": jax_resident, "JAX by hand, host-fed": jax_host_fed}
EQUIVALENT = {  # For each of ours, the same job by hand.
    name: f"JAX by hand, {'host-fed' if 'host' in name else 'resident'}" for name in OURS
}
PEERS = {
    "tf.data": tf_data,
    "PyTorch": pytorch,
    "Grain": grain_loader,
    "mlx-data": mlx_data,
    "FFCV": ffcv_loader,
    "DALI": dali_loader,
}
ALL = OURS | BY_HAND | PEERS
