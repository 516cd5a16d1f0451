"""Comparing the names that users type: of datasets, steps and configs."""

import re


def squashed(name: str) -> str:
    """Returns a name without letter case or separators.

    >>> squashed("Fashion-MNIST"), squashed("center_crop")
    ('fashionmnist', 'centercrop')
    """
    return re.sub(r"[-_ /]", "", name.lower())
