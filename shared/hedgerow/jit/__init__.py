"""Compiles kernels with numba. docs/design.md says what a kernel may do."""

from hedgerow.jit.decorators import (
    Native,
    Struct,
    any_order,
    entry,
    expanded,
    fused,
    inlined,
    kernel,
    pointer_to,
)
from hedgerow.jit.rowops import across, named_fields, named_rows, padded_width

__all__ = [
    "Native",
    "Struct",
    "across",
    "any_order",
    "entry",
    "expanded",
    "fused",
    "inlined",
    "kernel",
    "named_fields",
    "named_rows",
    "padded_width",
    "pointer_to",
]
