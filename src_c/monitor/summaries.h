/* The summaries of windows.h: adding a row, merging two, and that of any range of rows. */
#ifndef INSTFAST_SUMMARIES_H
#define INSTFAST_SUMMARIES_H

#include <float.h>

#include "monitor/windows.h"
#include "simd/vec.h"

#if LANES == 8
typedef double strip __attribute__((vector_size(32)));
#else
typedef vec strip;
#endif

enum { STRIP_ITEMS = sizeof(strip) / sizeof(double), FETCHED_ROWS = 32 };

INLINE strip load_strip(const double *source)
{
    strip values;
    memcpy(&values, source, sizeof values);
    return values;
}

INLINE void store_strip(double *target, strip values) { memcpy(target, &values, sizeof values); }

/* What a row's weight is multiplied by between the times of two rows. */
INLINE double fade_between(const window_job *job, ptrdiff_t from, ptrdiff_t to)
{
    const double elapsed = job->times ? job->times[to] - job->times[from] : (double)(to - from);
    return job->rate == 0 || elapsed == 0 ? 1 : exp2(-job->rate * elapsed);
}

/* Some consecutive rows as doubles, each padded to strips. */
typedef struct {
    ptrdiff_t first, stop;
    double *rows;
    double weights[FETCHED_ROWS];
    double step; /* the fade from one row to the next, where they have no times */
} row_reader;

static row_reader open_reader(const window_job *job, double *room)
{
    const row_reader reader = {0, 0, room, {0}, job->times ? 1 : fade_between(job, 0, 1)};
    memset(room, 0, (size_t)(FETCHED_ROWS * in_strips(job->d)) * sizeof(double));
    return reader;
}

/* Fetch rows from `row` on, or up to it if they are read `backwards`. */
static void fetch(const window_job *job, row_reader *reader, ptrdiff_t row, int backwards)
{
    const ptrdiff_t n_earlier = job->parts[0].n_rows, width = in_strips(job->d);
    const rows_view *part = job->parts + (row >= n_earlier);
    const ptrdiff_t origin = row >= n_earlier ? n_earlier : 0, place = row - origin;
    const ptrdiff_t first = !backwards ? place : place >= FETCHED_ROWS ? place + 1 - FETCHED_ROWS : 0;
    const ptrdiff_t count = part->n_rows - first < FETCHED_ROWS ? part->n_rows - first : FETCHED_ROWS;
    for (ptrdiff_t c = 0; c <= job->d; c++) {
        const column_view column = column_of(part, c);
        double *restrict target = c < job->d ? reader->rows + c : reader->weights;
        const ptrdiff_t step = c < job->d ? width : 1;
        if (column.kind == FLOATS && column.item_size == 8) {
            const char *source = column.data + first * column.stride;
            for (ptrdiff_t t = 0; t < count; t++)
                target[t * step] = *(const double *)(source + t * column.stride);
        } else {
            double values[FETCHED_ROWS];
            read_column(column, first, count, 0, values);
            for (ptrdiff_t t = 0; t < count; t++)
                target[t * step] = values[t];
        }
    }
    reader->first = origin + first;
    reader->stop = origin + first + count;
}

INLINE const double *read_row(const window_job *job, ptrdiff_t d, row_reader *reader, ptrdiff_t row, int backwards)
{
    if (row < reader->first || row >= reader->stop)
        fetch(job, reader, row, backwards);
    return reader->rows + (row - reader->first) * in_strips(d);
}

INLINE double fade_to_row(const window_job *job, const row_reader *reader, ptrdiff_t from, ptrdiff_t to)
{
    return !job->times && to == from + 1 ? reader->step : fade_between(job, from, to);
}

/* The mean moves from the heavier side, so that a far value of no weight costs it no digits. Dekker's sum
 * keeps in the low part what the high one cannot hold. */
INLINE void move_mean(strip high, strip step, double *new_high, double *new_low)
{
    const strip moved = high + step;
    store_strip(new_high, moved);
    store_strip(new_low, step - (moved - high));
}

/* after = keep × before + a row, by West's update. They may be the same. */
INLINE void add_row(ptrdiff_t d, const double *before, double keep, const double *row, double own_weight, double fade,
                    double *after)
{
    const ptrdiff_t width = in_strips(d);
    const double weight = own_weight * fade, old = keep * before[WEIGHT], total = old + weight;
    const double counts = own_weight > 0, inverse = 1 / (total + DBL_MIN);
    /* Seven light rows leave the mean within 16 spreads of its high part, so the low part alone can follow. */
    const int is_near = weight <= old && (int64_t)before[COUNT] % 8 != 0;
    double gap[WINDOW_MAX_COLUMNS + 3];
    after[WEIGHT] = total;
    after[WEIGHT_SQUARES] = keep * keep * before[WEIGHT_SQUARES] + weight * weight;
    after[COUNT] = before[COUNT] + counts;
    after[FADES] = keep * before[FADES] + counts * fade;
    after[FADE_SQUARES] = keep * keep * before[FADE_SQUARES] + counts * fade * fade;
    for (ptrdiff_t c = 0; c < width; c += STRIP_ITEMS) {
        const strip x = load_strip(row + c), high = load_strip(before + HEADER + c);
        const strip low = load_strip(before + HEADER + width + c), away = (x - high) - low;
        store_strip(gap + c, away);
        if (is_near) {
            store_strip(after + HEADER + c, high);
            store_strip(after + HEADER + width + c, away * (weight * inverse) + low);
        } else if (weight <= old)
            move_mean(high, away * (weight * inverse) + low, after + HEADER + c, after + HEADER + width + c);
        else
            move_mean(x, away * -(old * inverse), after + HEADER + c, after + HEADER + width + c);
    }
    const double share = old * inverse * weight;
    ptrdiff_t at = HEADER + 2 * width;
    for (ptrdiff_t top = 0; top < d; top += 4) { /* four rows of the triangle are equally long */
        const ptrdiff_t length = top + 4, height = d - top < 4 ? d - top : 4;
        double held[4];
        UNROLL for (int i = 0; i < 4; i++)
            held[i] = share * gap[top + i];
        for (ptrdiff_t c = 0; c < length; c += STRIP_ITEMS) {
            const strip away = load_strip(gap + c);
            UNROLL for (int i = 0; i < 4; i++)
                if (i < height) {
                    const strip sum = load_strip(before + at + i * length + c);
                    store_strip(after + at + i * length + c, (keep == 1 ? sum : keep * sum) + held[i] * away);
                }
        }
        at += 4 * length;
    }
}

typedef void row_adder(ptrdiff_t d, const double *before, double keep, const double *row, double own_weight,
                       double fade, double *after);

/* Short loops cost more than their arithmetic, so each narrow width has its own copy. */
#define ROW_ADDER(name, width)                                                                                \
    static void name(ptrdiff_t d, const double *before, double keep, const double *row, double own_weight,    \
                     double fade, double *after)                                                              \
    {                                                                                                         \
        (void)d;                                                                                              \
        if (keep == 1)                                                                                        \
            add_row(width, before, 1, row, own_weight, fade, after);                                          \
        else                                                                                                  \
            add_row(width, before, keep, row, own_weight, fade, after);                                       \
    }
ROW_ADDER(add_row_of_2, 2)
ROW_ADDER(add_row_of_3, 3)
ROW_ADDER(add_row_of_4, 4)
ROW_ADDER(add_row_of_5, 5)
ROW_ADDER(add_row_of_6, 6)
ROW_ADDER(add_any_row, d)

static row_adder *adder_for(ptrdiff_t d)
{
    row_adder *const narrow[] = {add_row_of_2, add_row_of_3, add_row_of_4, add_row_of_5, add_row_of_6};
    return d >= 2 && d <= 6 ? narrow[d - 2] : add_any_row;
}

/* after = keep × before + later, by Chan, Golub and LeVeque's formula. `after` may be `before`. */
static void merge(ptrdiff_t d, const double *before, double keep, const double *later, double *after)
{
    const ptrdiff_t width = in_strips(d);
    const double old = keep * before[WEIGHT], weight = later[WEIGHT], inverse = 1 / (old + weight + DBL_MIN);
    const double *heavy = weight <= old ? before : later, part = (weight <= old ? weight : -old) * inverse;
    double gap[WINDOW_MAX_COLUMNS + 3];
    after[WEIGHT] = old + weight;
    after[WEIGHT_SQUARES] = keep * keep * before[WEIGHT_SQUARES] + later[WEIGHT_SQUARES];
    after[COUNT] = before[COUNT] + later[COUNT];
    after[FADES] = keep * before[FADES] + later[FADES];
    after[FADE_SQUARES] = keep * keep * before[FADE_SQUARES] + later[FADE_SQUARES];
    for (ptrdiff_t c = HEADER; c < HEADER + width; c += STRIP_ITEMS) {
        const strip away = (load_strip(later + c) - load_strip(before + c)) +
                           (load_strip(later + width + c) - load_strip(before + width + c));
        store_strip(gap + c - HEADER, away);
        move_mean(load_strip(heavy + c), away * part + load_strip(heavy + width + c), after + c, after + width + c);
    }
    for (ptrdiff_t i = 0, at = HEADER + 2 * width; i < d; i++) {
        const double held = old * inverse * weight * gap[i];
        for (ptrdiff_t c = 0; c < in_strips(i + 1); c += STRIP_ITEMS, at += STRIP_ITEMS)
            store_strip(after + at, keep * load_strip(before + at) + load_strip(later + at) + held * load_strip(gap + c));
    }
}

/* NaN and infinity reach the triangle's diagonal or the weight, even from a row of no weight. */
static int is_finite_summary(ptrdiff_t d, const double *summary)
{
    double total = summary[WEIGHT_SQUARES];
    for (ptrdiff_t i = 0; i < d; i++)
        total += summary[triangle_row(d, i) + i];
    return total <= DBL_MAX;
}

/* Add rows first .. stop to a summary as of the time of row *now, which becomes the last of them. */
static void add_range(const window_job *job, row_reader *reader, ptrdiff_t first, ptrdiff_t stop, int from_tree,
                      ptrdiff_t *now, double *summary)
{
    const ptrdiff_t d = job->d, leaf_rows = job->leaf_rows;
    const ptrdiff_t stop_leaf = !from_tree ? 0 : stop / leaf_rows < job->n_leaves ? stop / leaf_rows : job->n_leaves;
    row_adder *const add = adder_for(d);
    while (first < stop) {
        ptrdiff_t node = first / leaf_rows;
        if (node < stop_leaf && first % leaf_rows == 0) {
            ptrdiff_t level_start = 0, level_size = job->n_leaves, span = 1;
            for (; node % 2 == 0 && (node + 2) * span <= stop_leaf; node /= 2, span *= 2, level_size /= 2)
                level_start += level_size;
            first += span * leaf_rows;
            merge(d, summary, fade_between(job, *now, first - 1), job->tree + (level_start + node) * summary_size(d),
                  summary);
            *now = first - 1;
            continue;
        }
        for (const ptrdiff_t end = node + 1 < stop_leaf ? (node + 1) * leaf_rows : stop; first < end; *now = first++) {
            const double *row = read_row(job, d, reader, first, 0);
            add(d, summary, fade_to_row(job, reader, *now, first), row, reader->weights[first - reader->first], 1,
                summary);
        }
    }
}

#endif
