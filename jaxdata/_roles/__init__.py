"""The interpreter: which column of a table is the image, the label and the split.

A convention or an argument decides. A heuristic may only add a question.
"""
