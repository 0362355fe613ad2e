#include "panel/narrow.h"
#include "simd/vec.h"

#ifdef HAS_QUADS

/* ---- adjacent columns ---- */

/* A *record* is what one round of the loop reads, as the vectors a and b:
 *   d = 1, 2   a is 4 / d rows
 *   d = 3      a is a row, and a value of the next that goes unused
 *   d = 4      a is a row
 *   d > 4      a is the first four values of a row and b the last four, which may overlap
 */
enum { RECORDS_PER_FLUSH = 64, N_STREAMS = 4, AHEAD_BYTES = 512 };
enum { A, A_A, A_A1, A_A2, B, B_B, B_B1, B_B2, A_B, A_B1, A2_B, A1_B, N_SUMS }; /* a1 is a rotated by one */

INLINE void add_record(int wide, int item_size, const char *source, ptrdiff_t to_b, const double *shift,
                       quad *sums)
{
    const quad a = load_four(source, item_size) - load_four((const char *)shift, 8);
    const quad a1 = rotate_one(a), a2 = rotate_two(a);
    sums[A] += a;
    sums[A_A] += a * a;
    sums[A_A1] += a * a1;
    sums[A_A2] += a * a2;
    if (wide) {
        const quad b = load_four(source + to_b, item_size) - load_four((const char *)(shift + 4), 8);
        sums[A1_B] += a1 * b;
        sums[A2_B] += a2 * b;
        sums[A_B] += a * b;
        sums[B] += b;
        sums[B_B] += b * b;
        sums[B_B2] += b * rotate_two(b);
        const quad b1 = rotate_one(b);
        sums[B_B1] += b * b1;
        sums[A_B1] += a * b1;
    }
}

/* Read `count` records from each of several consecutive runs at once: memory answers one stream more slowly. */
INLINE void add_streams(int n_streams, int wide, int item_size, const char *source, ptrdiff_t step,
                        ptrdiff_t to_b, ptrdiff_t count, const double *shift, quad *totals)
{
    const int n_sums = wide ? N_SUMS : B, per_flush = RECORDS_PER_FLUSH / n_streams;
    const ptrdiff_t ahead = step * (AHEAD_BYTES / 64) * (wide ? 1 : 2) * (8 / item_size), gap = count * step;
    for (; count > 0; count -= per_flush) {
        quad sums[N_SUMS];
        UNROLL for (int i = 0; i < n_sums; i++)
            sums[i] = quad_splat(0);
        for (ptrdiff_t n = count < per_flush ? count : per_flush; n > 0; n--, source += step)
            UNROLL for (int stream = 0; stream < n_streams; stream++) {
                PREFETCH((const char *)((uintptr_t)source + stream * gap + ahead));
                add_record(wide, item_size, source + stream * gap, to_b, shift, sums);
            }
        UNROLL for (int i = 0; i < n_sums; i++)
            totals[i] += sums[i];
    }
}

INLINE void add_records(int wide, int item_size, const char *source, ptrdiff_t step, ptrdiff_t to_b,
                        ptrdiff_t count, const double *shift, quad *totals)
{
    const ptrdiff_t done = count - count % N_STREAMS;
    add_streams(N_STREAMS, wide, item_size, source, step, to_b, count / N_STREAMS, shift, totals);
    if (done < count)
        add_streams(1, wide, item_size, source + done * step, step, to_b, count - done, shift, totals);
}

/* The sum of products of lanes p ≤ q, where those of b are 4 .. 7. */
static double product_of_lanes(const quad *totals, int p, int q)
{
    const int turn = (q - p) & 3;
    if (p < 4 && q >= 4)
        return turn < 2 ? totals[A_B + turn][p] : totals[turn == 2 ? A2_B : A1_B][q - 4];
    const quad *own = totals + (p < 4 ? A_A : B_B);
    return turn == 3 ? own[1][q & 3] : own[turn][p & 3];
}

static void by_rows(const rows_view *rows, ptrdiff_t first, ptrdiff_t stop, const double *shift, double *matrix)
{
    const int d = (int)rows->n_columns, per_record = d < 3 ? 4 / d : 1;
    const ptrdiff_t count = d == 3 ? stop - first - 1 : (stop - first) / per_record;
    const ptrdiff_t step = per_record * rows->row_stride, to_b = (d - 4) * rows->item_size;
    const char *source = rows_address(rows, first, 0);
    quad totals[N_SUMS] = {{0}};
    double shifts[8];

    for (int lane = 0; lane < 8; lane++)
        shifts[lane] = shift[d > 4 && lane >= 4 ? lane + d - 8 : lane % d];
    if (d > 4 && rows->item_size == 4)
        add_records(1, 4, source, step, to_b, count, shifts, totals);
    else if (d > 4)
        add_records(1, 8, source, step, to_b, count, shifts, totals);
    else if (rows->item_size == 4)
        add_records(0, 4, source, step, 0, count, shifts, totals);
    else
        add_records(0, 8, source, step, 0, count, shifts, totals);
    if (d < 4) { /* a whole record would reach past the last row */
        double last[4];
        for (int lane = 0; lane < 4; lane++) {
            const ptrdiff_t row = first + count * per_record + lane / d;
            last[lane] = row < stop ? rows_value(rows, row, lane % d) : shifts[lane];
        }
        add_records(0, 8, (const char *)last, 0, 0, 1, shifts, totals);
    }

    matrix[0] = (double)(stop - first);
    for (int j = 0; j < d; j++)
        for (int i = -1; i <= j; i++) {
            double sum = 0;
            for (int row = 0; row < per_record; row++) {
                const int p = (i < 4 ? i : i + 8 - d) + row * d, q = (j < 4 ? j : j + 8 - d) + row * d;
                sum += i < 0 ? totals[q < 4 ? A : B][q & 3] : product_of_lanes(totals, p, q);
            }
            matrix[(i + 1) * NARROW_SIDE + j + 1] = matrix[(j + 1) * NARROW_SIDE + i + 1] = sum;
        }
}

/* ---- adjacent rows: lanes run along T, and the sums stay in L1 ---- */

enum { ROUND_ROWS = 8, N_ENTRIES = NARROW_SIDE * (NARROW_SIDE + 1) / 2 };

/* Add `count` rounds of `width` columns to the triangle of Σ z̃ z̃ᵀ, but for its corner. */
INLINE void add_rounds(int width, int item_size, const char *const *columns, ptrdiff_t count,
                       const quad *shifts, quad *totals)
{
    const int n_entries = (width + 1) * (width + 2) / 2;
    for (ptrdiff_t at = 0; count > 0; count -= RECORDS_PER_FLUSH) {
        quad sums[N_ENTRIES];
        for (int i = 0; i < n_entries; i++)
            sums[i] = quad_splat(0);
        for (ptrdiff_t n = count < RECORDS_PER_FLUSH ? count : RECORDS_PER_FLUSH; n > 0; n--) {
            quad top[NARROW_COLUMNS], low[NARROW_COLUMNS];
            UNROLL for (int j = 0; j < width; j++) {
                quad *row = sums + (j + 1) * (j + 2) / 2;
                PREFETCH((const char *)((uintptr_t)columns[j] + at + AHEAD_BYTES));
                top[j] = load_four(columns[j] + at, item_size) - shifts[j];
                low[j] = load_four(columns[j] + at + 4 * item_size, item_size) - shifts[j];
                row[0] += top[j] + low[j];
                UNROLL for (int i = 0; i <= j; i++)
                    row[i + 1] = row[i + 1] + top[i] * top[j] + low[i] * low[j];
            }
            at += ROUND_ROWS * item_size;
        }
        for (int i = 0; i < n_entries; i++)
            totals[i] += sums[i];
    }
}

static void add_any_rounds(int d, int item_size, const char *const *columns, ptrdiff_t count,
                           const quad *shifts, quad *totals)
{
#define FOR_WIDTH(width)                                                                                     \
    (item_size == 4 ? add_rounds(width, 4, columns, count, shifts, totals)                                   \
                    : add_rounds(width, 8, columns, count, shifts, totals))
    d <= 2 ? FOR_WIDTH(2) : d <= 4 ? FOR_WIDTH(4) : d <= 6 ? FOR_WIDTH(6) : FOR_WIDTH(8);
#undef FOR_WIDTH
}

static void by_columns(const rows_view *rows, ptrdiff_t first, ptrdiff_t stop, const double *shift, double *matrix)
{
    const int d = (int)rows->n_columns;
    const ptrdiff_t count = (stop - first) / ROUND_ROWS, done = first + count * ROUND_ROWS;
    const char *columns[NARROW_COLUMNS], *last_columns[NARROW_COLUMNS];
    double last[NARROW_COLUMNS][ROUND_ROWS];
    quad shifts[NARROW_COLUMNS], totals[N_ENTRIES] = {{0}};

    for (int j = 0; j < NARROW_COLUMNS; j++) { /* spare places repeat the last column */
        const int c = j < d ? j : d - 1;
        columns[j] = rows_address(rows, first, c);
        last_columns[j] = (const char *)last[j];
        shifts[j] = quad_splat(shift[c]);
        for (int t = 0; t < ROUND_ROWS; t++)
            last[j][t] = done + t < stop ? rows_number(rows, done + t, c) : shift[c];
    }
    add_any_rounds(d, (int)rows->item_size, columns, count, shifts, totals);
    add_any_rounds(d, 8, last_columns, done < stop, shifts, totals);

    for (int j = 0; j <= d; j++)
        for (int i = 0; i <= j; i++) {
            const quad sum = totals[j * (j + 1) / 2 + i];
            matrix[i * NARROW_SIDE + j] = matrix[j * NARROW_SIDE + i] = (sum[0] + sum[1]) + (sum[2] + sum[3]);
        }
    matrix[0] = (double)(stop - first);
}

static void gramian(const rows_view *rows, ptrdiff_t first, ptrdiff_t stop, const double *shift, double *matrix)
{
    (has_adjacent_columns(rows) ? by_rows : by_columns)(rows, first, stop, shift, matrix);
}

ISA_TABLE(narrow_kernels) = {gramian};
#else
ISA_TABLE(narrow_kernels) = {NULL};
#endif
