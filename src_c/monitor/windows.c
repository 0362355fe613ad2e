#include "monitor/statistics.h"
#include "monitor/summaries.h"

/* Windows wait as two summaries each until they fill the lanes, and as lanes until they fill a batch. */
typedef struct {
    const window_job *job;
    series_rows series;
    row_reader ahead, behind;
    ptrdiff_t size;           /* of a summary */
    double *empty, *core;     /* summaries */
    double *prefixes;         /* one for each lane, with the row after it */
    double *suffixes, *saved; /* one for each row of an epoch, and for each lane that outlasts its epoch */
    int n_waiting, has_suffixes, finite;
    const char *prefix[LANES], *suffix[LANES];
    vec suffix_fade;
    windows w;
} walk;

enum { SPILL = 3 }; /* batches that a strip's padding may reach past the eigenproblems' room */

INLINE ptrdiff_t whole_vectors(ptrdiff_t n_doubles) { return (n_doubles + 7) / 8 * 8; }

/* Wide summaries would not stay in cache, and are cheap to find beside their statistics. */
INLINE ptrdiff_t epoch_rows(ptrdiff_t d) { return d <= 64 ? EPOCH_ROWS : EPOCH_ROWS / 4; }

static ptrdiff_t scratch_size(ptrdiff_t d)
{
    const ptrdiff_t width = in_strips(d), size = summary_size(d);
    return eigenproblems_size(d) + (SPILL + 3 * width) * BATCH +
           whole_vectors(singular_size(d)) + 2 * FETCHED_ROWS * width + LANES * width +
           (2 + 2 * LANES + epoch_rows(d)) * size;
}

static void open_walk(walk *k, const window_job *job, ptrdiff_t *order, double *scratch)
{
    const ptrdiff_t d = job->d, width = in_strips(d), size = k->size = summary_size(d);
    k->job = job;
    k->w.e = open_eigenproblems(d, job->threshold, job->value_noise, order, scratch);
    k->w.high = (batch *)(scratch + eigenproblems_size(d)) + SPILL;
    k->w.low = k->w.high + width;
    k->w.next = k->w.low + width;
    k->w.room = (double *)(k->w.next + width);
    k->ahead = open_reader(job, k->w.room + whole_vectors(singular_size(d)));
    k->behind = open_reader(job, k->ahead.rows + FETCHED_ROWS * width);
    k->empty = k->behind.rows + FETCHED_ROWS * width;
    k->core = k->empty + size;
    k->prefixes = k->core + size;
    k->saved = k->prefixes + LANES * (size + width);
    k->suffixes = k->saved + LANES * size;
    memset(k->empty, 0, (size_t)((2 + LANES) * size + LANES * width) * sizeof(double));
    k->w.count = k->n_waiting = 0;
    EACH(g) k->w.reach[g] = ZERO;
    k->has_suffixes = job->window || job->lows;
    k->finite = 1;
    k->suffix_fade = ONE;
}

/* Merge the waiting windows' prefixes and suffixes, as `merge` does, into vector g of the batch. */
INLINE void merge_into_lanes(walk *k, ptrdiff_t d, int has_suffixes, int g)
{
    const ptrdiff_t width = in_strips(d);
    const vec fade = k->suffix_fade;
    windows *w = &k->w;
    const char *prefix[LANES], *suffix[LANES]; /* copies, which the stores below cannot change */
    memcpy(prefix, k->prefix, sizeof prefix);
    memcpy(suffix, k->suffix, sizeof suffix);
    batch *const high = w->high, *const lows = w->low, *const sums = w->e.covariance;
    batch *const next = k->job->out.ahead ? w->next : NULL;
    vec gap[WINDOW_MAX_COLUMNS + 3], own[4], other[4], low[4], other_low[4], old = ZERO, part = ZERO, share = ZERO;
    mask is_light = ZERO != 0;
    for (int at = 0; at < HEADER; at += 4) {
        load_quad(prefix, 8 * at, 8, own);
        if (has_suffixes)
            load_quad(suffix, 8 * at, 8, other);
        if (has_suffixes && at == 0) {
            old = other[WEIGHT] * fade;
            const vec inverse = 1 / (old + own[WEIGHT] + DBL_MIN);
            is_light = own[WEIGHT] <= old;
            part = vec_select(is_light, own[WEIGHT], -old) * inverse;
            share = old * inverse * own[WEIGHT];
        }
        UNROLL for (int i = 0; i < 4; i++) {
            const vec factor = at + i == COUNT ? ONE : at + i == WEIGHT || at + i == FADES ? fade : fade * fade;
            if (at + i <= FADE_SQUARES)
                w->header[at + i][g] = has_suffixes ? own[i] + factor * other[i] : own[i];
        }
    }
    for (ptrdiff_t c = 0; c < width; c += 4) {
        load_quad(prefix, 8 * (HEADER + c), 8, own);
        load_quad(prefix, 8 * (HEADER + width + c), 8, low);
        if (has_suffixes) {
            load_quad(suffix, 8 * (HEADER + c), 8, other);
            load_quad(suffix, 8 * (HEADER + width + c), 8, other_low);
            UNROLL for (int i = 0; i < 4; i++) {
                gap[c + i] = (own[i] - other[i]) + (low[i] - other_low[i]);
                own[i] = vec_select(is_light, other[i], own[i]);
                low[i] = vec_select(is_light, other_low[i], low[i]) + part * gap[c + i];
            }
        }
        UNROLL for (int i = 0; i < 4; i++)
            if (c + i < d)
                high[c + i][g] = own[i], lows[c + i][g] = low[i];
        if (next) {
            load_quad(prefix, 8 * (summary_size(d) + c), 8, other);
            UNROLL for (int i = 0; i < 4; i++)
                next[c + i][g] = (other[i] - own[i]) - low[i];
        }
    }
    /* A strip's padding falls on the next row of the triangle, or after the last on room that is not in use. */
    vec total = w->header[WEIGHT_SQUARES][g];
    _Pragma("GCC unroll 6") for (ptrdiff_t i = 0, at = HEADER + 2 * width; i < d; i++) {
        batch *row = sums + packed(i, 0);
        const vec held = has_suffixes ? share * gap[i] : ZERO;
        for (ptrdiff_t c = 0; c <= i; c += 4, at += 4) {
            load_quad(prefix, 8 * at, 8, own);
            if (has_suffixes)
                load_quad(suffix, 8 * at, 8, other);
            UNROLL for (int j = 0; j < 4; j++)
                if (d > 6 || c + j <= i)
                    row[c + j][g] = has_suffixes ? own[j] + fade * other[j] + held * gap[c + j] : own[j];
        }
        total += row[i][g];
    }
    k->finite &= !mask_any((total <= DBL_MAX) == 0);
}

INLINE void merge_of_width(walk *k, ptrdiff_t d, int g)
{
    if (k->has_suffixes)
        merge_into_lanes(k, d, 1, g);
    else
        merge_into_lanes(k, d, 0, g);
}

/* Spare lanes repeat the last window. */
static void take_waiting(walk *k, int is_last)
{
    windows *w = &k->w;
    const int g = (w->count - 1) / LANES;
    for (int lane = k->n_waiting; lane > 0 && lane < LANES; lane++) {
        k->prefix[lane] = k->prefix[lane - 1];
        k->suffix[lane] = k->suffix[lane - 1];
        LANE(k->suffix_fade, lane) = LANE(k->suffix_fade, lane - 1);
    }
    for (int into = g + !k->n_waiting; into <= (is_last ? GROUP - 1 : g); into++)
        switch (k->job->d) { /* as for the row adders */
        case 2: merge_of_width(k, 2, into); break;
        case 3: merge_of_width(k, 3, into); break;
        case 4: merge_of_width(k, 4, into); break;
        case 5: merge_of_width(k, 5, into); break;
        case 6: merge_of_width(k, 6, into); break;
        default: merge_of_width(k, k->job->d, into);
        }
    k->n_waiting = 0;
    if (is_last || w->count == BATCH) {
        if (k->finite)
            write_statistics(k->job, w);
        w->count = 0;
    }
}

INLINE ptrdiff_t window_start(const walk *k, ptrdiff_t row)
{
    const window_job *job = k->job;
    const ptrdiff_t low = job->lows ? job->lows[row] : job->window ? row + 1 - job->window : 0;
    return low < k->series.start ? k->series.start : low;
}

INLINE int64_t target_of(const walk *k, ptrdiff_t row)
{
    if (row < k->series.first_new || row >= k->series.stop)
        return -1;
    return k->job->targets ? k->job->targets[row] : row - k->job->parts[0].n_rows;
}

INLINE int64_t own_target(const walk *k, ptrdiff_t row) { return k->job->statistic == DISTANCE ? -1 : target_of(k, row); }
INLINE int64_t next_target(const walk *k, ptrdiff_t row) { return k->job->out.ahead ? target_of(k, row + 1) : -1; }

/* For each row of the epoch that has a result, the summary of its window's rows before `core_start`, as of the
 * time of the epoch's first row. */
static void find_suffixes(walk *k, ptrdiff_t first, ptrdiff_t stop, ptrdiff_t core_start, const double **found)
{
    const window_job *job = k->job;
    row_adder *const add = adder_for(job->d);
    const double *suffix = k->empty;
    for (int lane = 0; lane < k->n_waiting; lane++)
        k->suffix[lane] = memmove(k->saved + lane * k->size, k->suffix[lane], (size_t)k->size * sizeof(double));
    for (ptrdiff_t row = stop - 1, added = core_start; row >= first; row--) {
        if (job->targets && own_target(k, row) < 0 && next_target(k, row) < 0)
            continue;
        double *room = k->suffixes + (row - first) * k->size;
        for (const ptrdiff_t low = window_start(k, row); added > low; suffix = room) {
            const double *values = read_row(job, job->d, &k->behind, --added, 1);
            add(job->d, suffix, 1, values, k->behind.weights[added - k->behind.first],
                fade_between(job, added, first), room);
        }
        found[row - first] = suffix;
    }
}

/* Returns the row after the epoch. */
static ptrdiff_t walk_epoch(walk *k, const double *seed, ptrdiff_t first, ptrdiff_t limit)
{
    const window_job *job = k->job;
    const ptrdiff_t d = job->d, width = in_strips(d);
    row_adder *const add = adder_for(d);
    const double *suffixes[EPOCH_ROWS], *prefix = k->core;
    ptrdiff_t stop = first + 1;
    while (stop < limit && stop - first < epoch_rows(d) && window_start(k, stop) <= first)
        stop++;
    const ptrdiff_t core_start = window_start(k, stop - 1);
    ptrdiff_t now = core_start;
    if (k->has_suffixes)
        find_suffixes(k, first, stop, core_start, suffixes);
    memcpy(k->core, seed ? seed : k->empty, (size_t)k->size * sizeof(double));
    add_range(job, &k->ahead, core_start, first, 1, &now, k->core);

    for (ptrdiff_t row = first; row < stop; now = row++) {
        const int lane = k->n_waiting;
        double *room = k->prefixes + lane * (k->size + width);
        const double *values = read_row(job, d, &k->ahead, row, 0);
        add(d, prefix, fade_to_row(job, &k->ahead, now, row), values, k->ahead.weights[row - k->ahead.first], 1, room);
        prefix = room;
        const int64_t own = own_target(k, row), next = next_target(k, row);
        if (own < 0 && next < 0)
            continue;
        if (next >= 0) {
            values = read_row(job, d, &k->ahead, row + 1, 0);
            for (ptrdiff_t c = 0; c < width; c += STRIP_ITEMS)
                store_strip(room + k->size + c, load_strip(values + c));
        }
        k->prefix[lane] = (const char *)room;
        k->suffix[lane] = (const char *)(k->has_suffixes ? suffixes[row - first] : k->empty);
        if (k->has_suffixes && job->rate != 0)
            LANE(k->suffix_fade, lane) = fade_between(job, first, row);
        MEMBER(k->w.reach, k->w.count) = (double)(row + 1 - k->series.start);
        k->w.own[k->w.count] = own;
        k->w.ahead[k->w.count++] = next;
        if (++k->n_waiting == LANES)
            take_waiting(k, 0);
    }
    k->finite &= is_finite_summary(d, prefix);
    return stop;
}

/* A series' first row has no window before it. */
static void write_nothing_ahead(const window_job *job, int64_t place)
{
    job->out.ahead[place] = NAN;
    if (job->statistic == DISTANCE)
        job->out.rank[place] = job->out.count[place] = 0;
}

static int solve(const window_job *job, series_rows series, const double *seed, ptrdiff_t first, ptrdiff_t stop,
                 double *scratch)
{
    ptrdiff_t order[WINDOW_MAX_COLUMNS];
    walk k;
    open_walk(&k, job, order, scratch);
    k.series = series;
    if (job->out.ahead && first == series.first_new) {
        if (first > series.start)
            first--;
        else if (target_of(&k, first) >= 0)
            write_nothing_ahead(job, target_of(&k, first));
    }
    while (first < stop && k.finite)
        first = walk_epoch(&k, seed, first, stop);
    if (k.w.count && k.finite)
        take_waiting(&k, 1);
    return k.finite;
}

static void sum_leaves(const window_job *job, ptrdiff_t first, ptrdiff_t stop, double *scratch)
{
    const ptrdiff_t size = summary_size(job->d);
    row_reader reader = open_reader(job, scratch);
    memset(job->tree + first * size, 0, (size_t)((stop - first) * size) * sizeof(double));
    for (ptrdiff_t leaf = first; leaf < stop; leaf++) {
        ptrdiff_t now = leaf * job->leaf_rows;
        add_range(job, &reader, now, now + job->leaf_rows, 0, &now, job->tree + leaf * size);
    }
}

static void join_leaves(const window_job *job)
{
    const ptrdiff_t size = summary_size(job->d);
    double *level = job->tree;
    for (ptrdiff_t count = job->n_leaves, span = job->leaf_rows; count > 1; level += count * size, count /= 2, span *= 2)
        for (ptrdiff_t node = 0; node + 2 <= count; node += 2)
            merge(job->d, level + node * size, fade_between(job, (node + 1) * span - 1, (node + 2) * span - 1),
                  level + (node + 1) * size, level + (count + node / 2) * size);
}

static void advance(const window_job *job, series_rows series, double *seed, double *scratch)
{
    const ptrdiff_t size = summary_size(job->d);
    row_reader reader = open_reader(job, scratch + size);
    ptrdiff_t now = series.start;
    add_range(job, &reader, series.start, series.stop - 1, 1, &now, seed);
    merge(job->d, seed, fade_between(job, now, series.stop - 1), memset(scratch, 0, (size_t)size * sizeof(double)), seed);
}

ISA_TABLE(window_kernels) = {scratch_size, sum_leaves, join_leaves, solve, advance};
