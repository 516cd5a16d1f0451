"""All that depends on a back end, behind functions that say what they compute.

A helper chooses its version by the platform that the program is lowered for. Every version is
ordinary JAX, so the tests run them all on the CPU against the plain one.
"""
