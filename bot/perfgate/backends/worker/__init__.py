"""The program that runs inside a worker; `perfgate.system.channel` is the other end.

It imports only the standard library, NumPy and the runtime that it is asked for, so that an
interpreter without perfgate's dependencies can run it.
"""
