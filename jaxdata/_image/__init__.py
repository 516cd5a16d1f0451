"""Pillow's operations on one image, held as planes: uint8 [C, H, W].

An amount first becomes integers, on the host if it is known there. All that follows is exact, so
the pixels depend neither on the device nor on how the compiler has fused the arithmetic.

Resizing and warping also take float32 planes, which stand for images of any other type.
"""
