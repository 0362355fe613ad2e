#include "monitor/monitor.h"
#include "monitor/spectra.h"

static void add_rows(const rows_view *rows, ptrdiff_t first, ptrdiff_t count, const double *shift,
                     const double *before, double *after, ptrdiff_t step)
{
    enum { WIDTH = LANES < PANEL_HELD ? LANES : PANEL_HELD };
#if LANES == 8
    typedef double strip __attribute__((vector_size(8 * WIDTH)));
#else
    typedef vec strip;
#endif
    const ptrdiff_t d = rows->n_columns;
    double z[MONITOR_MAX_COLUMNS + PANEL_HELD];
    const int is_contiguous = rows->item_size == 8 && rows->column_stride == 8;
    z[d] = 1;
    for (ptrdiff_t t = first; t < first + count; t++, before = after, after += step) {
        ptrdiff_t at = 0;
        /* z is stored in strips, as it is read: a wide load must wait for narrow stores to reach the cache. */
        for (ptrdiff_t c = 0; c < (d + PANEL_HELD - 1) / PANEL_HELD * PANEL_HELD; c += WIDTH) {
            strip values = {0}, shifts;
            if (is_contiguous && c + WIDTH <= d) {
                memcpy(&values, rows_address(rows, t, c), sizeof values);
                memcpy(&shifts, shift + c, sizeof shifts);
                values -= shifts;
            } else if (rows->list) {
                for (int i = 0; i < WIDTH; i++)
                    LANE(values, i) = c + i < d ? rows_number(rows, t, c + i) - shift[c + i] : 1;
            } else {
                UNROLL for (int i = 0; i < WIDTH; i++)
                    LANE(values, i) = c + i < d ? rows_value(rows, t, c + i) - shift[c + i] : 1;
            }
            memcpy(z + c, &values, sizeof values);
        }
        for (ptrdiff_t top = 0; top < d; top += PANEL_HELD) {
            strip held[PANEL_HELD / WIDTH];
            memcpy(held, z + top, sizeof held);
            for (ptrdiff_t j = top; j <= d; j++)
                UNROLL for (int h = 0; h < PANEL_HELD / WIDTH; h++, at += WIDTH) {
                    strip sum;
                    memcpy(&sum, before + at, sizeof sum);
                    sum += held[h] * z[j];
                    memcpy(after + at, &sum, sizeof sum);
                }
        }
    }
}

/* The sums at `at` of LANES checkpoints. */
INLINE vec gather(const checkpoint *points, ptrdiff_t at)
{
    vec sums = ZERO;
    UNROLL for (int lane = 0; lane < LANES; lane++)
        LANE(sums, lane) = points[lane].before[at] + points[lane].since[at];
    return sums;
}

/* The mean and covariance of BATCH checkpoints. */
static void load_moments(const eigenproblems *e, const checkpoint *restrict points, const double *shift)
{
    const ptrdiff_t d = e->d;
    batch *restrict covariance = e->covariance, *restrict offset = e->mean;
    for (int g = 0; g < GROUP; g++, points += LANES) {
        vec share = ZERO;
        for (int lane = 0; lane < LANES; lane++)
            LANE(share, lane) = points[lane].weight;
        share = 1 / share;
        for (ptrdiff_t i = d - 1; i >= 0; i--) {
            ptrdiff_t at = sum_index(d, i, d);
            const vec held = offset[i][g] = gather(points, at) * share;
            for (ptrdiff_t j = d - 1; j >= i; j--) {
                at -= PANEL_HELD;
                covariance[packed(j, i)][g] = gather(points, at) * share - held * offset[j][g];
            }
        }
        for (ptrdiff_t i = 0; i < d; i++)
            offset[i][g] += shift[i];
    }
}

INLINE int well_conditioned(ptrdiff_t d, const batch rank, const batch smallest, const batch largest)
{
    int any = 0;
    EACH(g) any |= mask_any((rank[g] < (double)d) | (smallest[g] <= WELL_CONDITIONED * largest[g]));
    return !any;
}

static void solve(const checkpoint *points, ptrdiff_t count, ptrdiff_t d, const double *shift,
                  double threshold, double value_noise, double *scratch, spectra out)
{
    ptrdiff_t order[MONITOR_MAX_COLUMNS];
    const eigenproblems e = open_eigenproblems(d, threshold, value_noise, order, scratch);

    int easy = 1; /* what the last batch was, the next will probably be */
    for (ptrdiff_t first = 0; first < count; first += BATCH) {
        checkpoint lanes[BATCH];
        batch rank, smallest, largest, trace;
        for (int lane = 0; lane < BATCH; lane++)
            lanes[lane] = points[first + lane < count ? first + lane : count - 1];
        load_moments(&e, lanes, shift);
        solve_directly(&e, easy ? smallest : NULL, largest, trace);
        EACH(g) rank[g] = vec_splat((double)d);
        if (!easy || !well_conditioned(d, rank, smallest, largest)) {
            solve_graded(&e, rank, smallest);
            easy = well_conditioned(d, rank, smallest, largest);
        }
        EACH(g) smallest[g] = vec_min(smallest[g], largest[g]);
        for (int lane = 0; lane < BATCH && first + lane < count; lane++) {
            out.smallest[first + lane] = MEMBER(smallest, lane);
            out.largest[first + lane] = MEMBER(largest, lane);
            out.trace[first + lane] = MEMBER(trace, lane);
            out.rank[first + lane] = (int64_t)MEMBER(rank, lane);
        }
    }
}

ISA_TABLE(monitor_kernels) = {BATCH, add_rows, eigenproblems_size, solve};
