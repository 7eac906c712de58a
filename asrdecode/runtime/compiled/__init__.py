"""Beam search for the CPU, compiled by Numba.

The tensor steps in `search/` are the definition. These kernels do the same, a hypothesis at a
time, and read the tables that the tensor scorers built. While you change a tensor step or a
built-in scorer, set `search.compiled=false`. `tests/runtime/test_compiled.py` holds the two
together.
"""
