"""The datasets that jaxdata knows: one module of frozen data for each family.

To add a dataset, put its `DatasetSpec` in a family's `SPECS`; list a new family below.
"""

import re

from jaxdata._catalog import cifar, emnist, imagenet, mnist, svhn
from jaxdata._catalog.spec import DatasetSpec

BUILT_IN = {
    spec.name: spec for each in (mnist, emnist, cifar, svhn, imagenet) for spec in each.SPECS
}
CATALOG = dict(BUILT_IN)  # With those that users have registered.


def _squashed(name: str) -> str:
    return re.sub(r"[-_ /]", "", name.lower())


def lookup(name: str) -> DatasetSpec | None:
    """The entry for a name in any letter case, with any separators.

    >>> lookup("CIFAR-10").name, lookup("Fashion MNIST").name, lookup("mine")
    ('cifar10', 'fashion_mnist', None)
    """
    return next(
        (spec for spec in CATALOG.values() if _squashed(spec.name) == _squashed(name)), None
    )
