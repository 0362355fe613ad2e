#include "gplm/cells.h"
#include "gplm/runs.h"

enum { FUSED_AXES = 5 };

typedef int row_places[GROUP_TABLES][BASIS_ROWS];

/* Whole numbers differ only in their high bits, so those are folded down before the product mixes upwards. */
INLINE uint16_t slot_of(uint64_t bits)
{
    return (uint16_t)(((bits ^ bits >> 32) * 0x9e3779b97f4a7c15u) >> (64 - SLOT_BITS));
}

INLINE uint64_t bits_of(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* The rows as doubles, where they are if possible. */
INLINE const double *doubles(column_view column, ptrdiff_t first, ptrdiff_t count, double *spare)
{
    if (column.kind == FLOATS && column.item_size == 8 && column.stride == 8)
        return (const double *)column.data + first;
    read_column(column, first, count, 0, spare);
    return spare;
}

static int collect(column_view column, ptrdiff_t first, ptrdiff_t stop, int most, value_set *set)
{
    double spare[BASIS_ROWS];
    for (ptrdiff_t count; first < stop; first += count) {
        count = stop - first < BASIS_ROWS ? stop - first : BASIS_ROWS;
        const double *x = doubles(column, first, count, spare);
        if (set->count == 0)
            set->bits[set->count++] = bits_of(x[0]);
        for (ptrdiff_t t = 0; t < count; t++) {
            const uint64_t bits = bits_of(x[t]);
            for (uint16_t slot = slot_of(bits); set->bits[set->slots[slot]] != bits; slot++)
                if (set->slots[slot] == 0) {
                    if (set->count >= most)
                        return 0;
                    set->bits[set->count] = bits;
                    set->slots[slot] = (uint16_t)set->count++;
                    break;
                }
        }
    }
    return 1;
}

static int code_values(column_view column, ptrdiff_t first, ptrdiff_t count, const value_set *set, int *codes)
{
    double spare[BASIS_ROWS];
    const double *x = doubles(column, first, count, spare);
    int unknown = 0;
    for (ptrdiff_t t = 0; t < count; t++) {
        const uint64_t bits = bits_of(x[t]);
        uint16_t slot = slot_of(bits);
        int code = set->slots[slot];
        if (set->bits[code] != bits) {
            while (code != 0 && set->bits[code] != bits)
                code = set->slots[++slot];
            unknown |= set->bits[code] != bits;
        }
        codes[t] = code;
    }
    return unknown;
}

#define CODE_INTEGERS(type)                                                                        \
    for (ptrdiff_t t = 0; t < count; t++) {                                                        \
        const unsigned code = (unsigned)((const type *)column.data)[first + t];                    \
        highest = code > highest ? code : highest;                                                 \
        codes[t] = (int)code;                                                                      \
    }

static int code_levels(column_view column, ptrdiff_t first, ptrdiff_t count, int n_levels, int *restrict codes)
{
    unsigned highest = 0;
    const ptrdiff_t size = column.kind == SIGNED_INTEGERS && column.stride == column.item_size ? column.stride : 0;
    if (size == 1)
        CODE_INTEGERS(int8_t)
    else if (size == 2)
        CODE_INTEGERS(int16_t)
    else if (size == 4)
        CODE_INTEGERS(int32_t)
    else {
        double x[BASIS_ROWS] = {0};
        read_column(column, first, count, 0, x);
        const double end = n_levels;
        for (ptrdiff_t t = 0; t < count; t += LANES) {
            const vec code = vec_load(x + t), inside = vec_min(code, vec_splat(end));
            vec_store(x + t, vec_select(code >= 0, inside, vec_splat(end)));
        }
        for (ptrdiff_t t = 0; t < count; t++) {
            codes[t] = (int)x[t];
            highest = (unsigned)codes[t] > highest ? (unsigned)codes[t] : highest;
        }
    }
    if (highest < (unsigned)n_levels)
        return 0;
    memset(codes, 0, count * sizeof(int));
    return 1;
}

static void look_up(const int *codes, ptrdiff_t count, const int *first, const double *values, int width,
                    sparse_term *restrict term)
{
    term->width = width;
    if (width == 0)
        for (ptrdiff_t t = 0; t < count; t++)
            term->first[t] = first[codes[t]];
    else
        for (ptrdiff_t t = 0; t < count; t++) {
            const ptrdiff_t code = codes[t];
            term->first[t] = first[code];
            memcpy(term->values[t], values + 4 * code, sizeof term->values[t]);
        }
}

/* This and the places go over the whole block, which vectorises without a remainder. */
static void shorten(const sparse_term *term, uint16_t *restrict out)
{
    for (int t = 0; t < BASIS_ROWS; t++)
        out[t] = (uint16_t)term->first[t];
}

/* Products of 16 bits are several times faster than those of 32, and most tables need no more. */
INLINE void find_near_places(int n_axes, const cell_table *table, const row_axes *axes, int *restrict out)
{
    const uint16_t *codes[FUSED_AXES];
    uint16_t strides[FUSED_AXES];
    const int start = table->start;
    UNROLL for (int i = 0; i < n_axes; i++)
        codes[i] = axes->firsts[table->axes[i]], strides[i] = (uint16_t)table->strides[i];
    for (int t = 0; t < BASIS_ROWS; t++) {
        uint16_t sum = 0;
        UNROLL for (int i = 0; i < n_axes; i++)
            sum += (uint16_t)((unsigned)strides[i] * codes[i][t]);
        out[t] = start + sum;
    }
}

static void find_places(const cell_table *table, const row_axes *axes, int *restrict out)
{
    const int n_near = table->size > UINT16_MAX || table->n_axes > FUSED_AXES ? 0 : table->n_axes;
    UNROLL for (int known = 0; known <= FUSED_AXES; known++)
        if (known == n_near)
            find_near_places(known, table, axes, out);
    for (int i = n_near; i < table->n_axes; i++) {
        const int *restrict codes = axes->terms[table->axes[i]].first, stride = table->strides[i];
        for (int t = 0; t < BASIS_ROWS; t++)
            out[t] += stride * codes[t];
    }
}

typedef struct {
    const table_group *group;
    const sparse_term *axes;
    ptrdiff_t count, dense_stride;
    const double *dense;
    row_places places;
} placed_rows;

/* The last `depth` valued axes, which are runs of four, or else the dense one. */
INLINE void scatter_last(int n_tables, int depth, const placed_rows *rows, const double *weight, double *cells)
{
    const table_group *group = rows->group;
    const ptrdiff_t count = rows->count, width = group->dense_width, stride = rows->dense_stride;
    const sparse_term *last = rows->axes + (depth > 0 ? group->valued[group->n_valued - 1] : 0);
    if (depth == 2) {
        const sparse_term *outer = rows->axes + group->valued[group->n_valued - 2];
        const ptrdiff_t step = group->steps[group->n_valued - 2];
        for (ptrdiff_t t = 0; t < count; t++) {
            const run own = run_times(weight[t], last->values[t]);
            UNROLL for (int a = 0; a < 4; a++) {
                const run part = run_scaled(outer->values[t][a], own);
                UNROLL for (int k = 0; k < n_tables; k++)
                    run_add(cells + a * step + rows->places[k][t], part);
            }
        }
    } else if (depth == 1 || width == 4) {
        const double *values = depth ? last->values[0] : rows->dense;
        for (ptrdiff_t t = 0; t < count; t++, values += depth ? 4 : stride) {
            const run part = run_times(weight[t], values);
            UNROLL for (int k = 0; k < n_tables; k++)
                run_add(cells + rows->places[k][t], part);
        }
    } else if (width == 0) {
        for (ptrdiff_t t = 0; t < count; t++) {
            const double part = weight[t];
            UNROLL for (int k = 0; k < n_tables; k++)
                cells[rows->places[k][t]] += part;
        }
    } else {
        for (ptrdiff_t t = 0; t < count; t++) {
            const vec multiple = vec_splat(weight[t]);
            const double *values = rows->dense + t * stride;
            UNROLL for (int k = 0; k < n_tables; k++) {
                double *sums = cells + rows->places[k][t];
                for (ptrdiff_t j = 0; j < width; j += 8)
                    UNROLL for (int v = 0; v < 8; v += LANES)
                        vec_store(sums + j + v, vec_load(sums + j + v) + multiple * vec_load(values + j + v));
            }
        }
    }
}

/* Each value of an earlier axis joins the weight in turn. */
static void scatter_from(int axis, const placed_rows *rows, const double *weight, double *cells)
{
    const table_group *group = rows->group;
    const int depth = group->n_valued - axis;
    const sparse_term *term = rows->axes + (depth ? group->valued[axis] : 0);
    if (depth == 0 || (depth <= 2 && term->width == 4 && !group->dense_width)) {
        UNROLL for (int n = 1; n <= GROUP_TABLES; n++)
            UNROLL for (int known = 0; known <= 2; known++)
                if (n == group->n_tables && known == depth)
                    scatter_last(n, known, rows, weight, cells);
        return;
    }
    double product[BASIS_ROWS];
    for (int a = 0; a < term->width; a++) {
        for (ptrdiff_t t = 0; t < rows->count; t++)
            product[t] = weight[t] * term->values[t][a];
        scatter_from(axis + 1, rows, product, cells + a * group->steps[axis]);
    }
}

static void scatter(const table_group *group, const row_axes *axes, ptrdiff_t count, const double *weight,
                    const double *dense, ptrdiff_t dense_stride, double *cells)
{
    placed_rows rows;
    rows.group = group, rows.axes = axes->terms, rows.count = count;
    rows.dense = dense, rows.dense_stride = dense_stride;
    for (int k = 0; k < group->n_tables; k++)
        find_places(group->tables + k, axes, rows.places[k]);
    scatter_from(0, &rows, weight, cells);
}

static void gather_from(int axis, const placed_rows *rows, const double *cells, double *restrict out)
{
    const table_group *group = rows->group;
    const int depth = group->n_valued - axis;
    const ptrdiff_t count = rows->count;
    const sparse_term *term = rows->axes + (depth ? group->valued[axis] : 0);
    if (depth == 0) {
        for (int k = 0; k < group->n_tables; k++)
            for (ptrdiff_t t = 0; t < count; t++)
                out[t] += cells[rows->places[k][t]];
    } else if (depth == 1 && term->width == 4) {
        for (int k = 0; k < group->n_tables; k++)
            for (ptrdiff_t t = 0; t < count; t++) {
                const double *b = term->values[t], *c = cells + rows->places[k][t];
                out[t] += (b[0] * c[0] + b[2] * c[2]) + (b[1] * c[1] + b[3] * c[3]);
            }
    } else {
        for (int a = 0; a < term->width; a++) {
            double inner[BASIS_ROWS] = {0};
            gather_from(axis + 1, rows, cells + a * group->steps[axis], inner);
            for (ptrdiff_t t = 0; t < count; t++)
                out[t] += term->values[t][a] * inner[t];
        }
    }
}

static void gather(const table_group *group, const row_axes *axes, ptrdiff_t count, const double *cells,
                   double *out)
{
    placed_rows rows;
    rows.group = group, rows.axes = axes->terms, rows.count = count;
    for (int k = 0; k < group->n_tables; k++)
        find_places(group->tables + k, axes, rows.places[k]);
    gather_from(0, &rows, cells, out);
}

ISA_TABLE(cell_kernels) = {collect, code_values, code_levels, look_up, shorten, scatter, gather};
