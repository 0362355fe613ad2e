# From a table's cells to the sums over the design's columns, and back from coefficients to cells.
#
# A spread is a nest of loops. One over an axis moves through the cells and the sums by its two strides; the
# second is zero if the axis is summed out. One over a margin that is looked up at a column's current value
# multiplies by each of its entries there, and moves through the sums alone.

ctypedef struct spread_loop:
    Py_ssize_t size, cell_stride, sum_stride
    const int *first  # NULL in a loop over an axis
    const double *values  # NULL if they are all one
    bint is_last


cdef void spread(const spread_loop *loop, Py_ssize_t code, double multiple, double *cells, double *sums,
                 bint backwards) noexcept nogil:
    """`code` is where the last loop over an axis stands."""
    cdef Py_ssize_t i, size = loop.size, cell_stride = loop.cell_stride, sum_stride = loop.sum_stride
    cdef double value
    if loop.first != NULL:
        sums += loop.first[code] * sum_stride
        for i in range(size):
            value = multiple if loop.values == NULL else multiple * loop.values[4 * code + i]
            if not loop.is_last:
                spread(loop + 1, code, value, cells, sums + i * sum_stride, backwards)
            elif backwards:
                cells[0] += value * sums[i * sum_stride]
            else:
                sums[i * sum_stride] += value * cells[0]
    elif not loop.is_last:
        for i in range(size):
            spread(loop + 1, i, multiple, cells + i * cell_stride, sums + i * sum_stride, backwards)
    elif backwards:
        for i in range(size):
            cells[i * cell_stride] += multiple * sums[i * sum_stride]
    elif sum_stride == 0:
        value = 0
        for i in range(size):
            value += cells[i * cell_stride]
        sums[0] += multiple * value
    else:
        for i in range(size):
            sums[i * sum_stride] += multiple * cells[i * cell_stride]
