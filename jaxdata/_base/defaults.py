"""Defaults that can be told from the same value passed on purpose."""


class DefaultInt(int):
    pass


class DefaultStr(str):
    pass
