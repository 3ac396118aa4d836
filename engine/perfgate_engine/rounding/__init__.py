"""Hold the outputs of a 16-bit plan to float32's.

`plan/widths` knows the usual causes of an error. This judges by the result, so it finds the others.
"""
