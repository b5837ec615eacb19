"""All that a kernel is written with. docs/design.md says what one may do."""

from hedgerow.jit.decorators import Struct, any_order, entry, expanded, inlined, kernel, pointer_to
from hedgerow.jit.rowops import (
    across,
    add_into,
    copy,
    fill,
    named_fields,
    named_rows,
    padded_width,
    sum_of,
    unsigned,
)
from hedgerow.jit.scalars import FAR, decay, larger, logarithm, quotient, smaller
