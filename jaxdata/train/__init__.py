"""The reference trainer: `python -m jaxdata.train --config=cifar10`. It needs the `train` extra."""
