#include "strips.h"
#include "vec.h"

enum {
    DEPTH = 4, /* vectors in a column */
    ROWS = DEPTH * LANES,
    STRIPS_PER_FLUSH = 32, /* bounds the terms that one lane adds in sequence, and so its rounding */
    LINE = 64,
    ROWS_AHEAD_BYTES = 2048,
    COLUMN_AHEAD_BYTES = 256
};

/* ---- pack ---- */

INLINE double read_item(const char *address, int item_size)
{
    return item_size == 4 ? *(const float *)address : *(const double *)address;
}

/* Transpose two adjacent columns. */
INLINE void pack_pair(const char *source, ptrdiff_t row_stride, int item_size, const double *shift,
                      double *restrict out)
{
    const double left = shift[0], right = shift[1];
#ifdef __AVX2__
    UNROLL for (int t = 0; t < ROWS; t += 4, source += 4 * row_stride) {
        __m256d rows[2]; /* rows[i] holds rows i and i + 2 */
        UNROLL for (int i = 0; i < 2; i++) {
            const char *low = source + i * row_stride, *high = low + 2 * row_stride;
            if (item_size == 4) {
                const __m128 pair = _mm_castsi128_ps(_mm_loadl_epi64((const __m128i_u *)low));
                rows[i] = _mm256_cvtps_pd(_mm_loadh_pi(pair, (const __m64 *)high));
            } else {
                rows[i] = _mm256_loadu2_m128d((const double *)high, (const double *)low);
            }
        }
        _mm256_storeu_pd(out + t, _mm256_unpacklo_pd(rows[0], rows[1]) - left);
        _mm256_storeu_pd(out + ROWS + t, _mm256_unpackhi_pd(rows[0], rows[1]) - right);
        __asm__("" : "+r"(source)); /* or the compiler keeps every row's address, on the stack */
    }
#else
    for (int t = 0; t < ROWS; t++, source += row_stride) {
        out[t] = read_item(source, item_size) - left;
        out[ROWS + t] = read_item(source + item_size, item_size) - right;
    }
#endif
}

INLINE void pack_column(const char *restrict source, ptrdiff_t row_stride, int item_size, double shift,
                        double *restrict out)
{
    UNROLL for (int t = 0; t < ROWS; t += LANES) {
        vec values = vec_splat(0);
        if (item_size == 8 && row_stride == 8)
            values = vec_load((const double *)source + t);
        else
            UNROLL for (int i = 0; i < LANES; i++)
                LANE(values, i) = read_item(source + (t + i) * row_stride, item_size);
        vec_store(out + t, values - shift);
    }
}

INLINE void prefetch_run(uintptr_t start, int n_bytes)
{
    UNROLL for (int offset = 0; offset < n_bytes; offset += LINE)
        PREFETCH((const char *)(start + offset));
}

INLINE void pack_whole(const rows_view *rows, int item_size, ptrdiff_t first, const double *shift, double *out)
{
    const ptrdiff_t d = rows->n_columns, row_stride = rows->row_stride, column_stride = rows->column_stride;
    const char *source = rows_address(rows, first, 0);
    if (row_stride == item_size) {
        for (ptrdiff_t c = 0; c < d; c++, source += column_stride) {
            prefetch_run((uintptr_t)source + COLUMN_AHEAD_BYTES, ROWS * item_size);
            pack_column(source, item_size, item_size, shift[c], out + c * ROWS);
        }
    } else if (column_stride == item_size && d >= 2) {
        const uintptr_t ahead = (uintptr_t)source + ROWS * row_stride + ROWS_AHEAD_BYTES;
        for (ptrdiff_t next = 0; next < d; next += 2) {
            const ptrdiff_t c = next + 2 <= d ? next : d - 2; /* an odd d packs one column twice */
            prefetch_run(ahead + c * ROWS * item_size, 2 * ROWS * item_size);
            pack_pair(source + c * item_size, row_stride, item_size, shift + c, out + c * ROWS);
        }
    } else {
        for (ptrdiff_t c = 0; c < d; c++, source += column_stride)
            pack_column(source, row_stride, item_size, shift[c], out + c * ROWS);
    }
}

/* The constant and the shifted inputs, with zeros after `count` rows. */
static void pack_last(const strip_job *job, ptrdiff_t first, ptrdiff_t count, double *strip)
{
    const double *shift = job->shift;
    for (int t = 0; t < ROWS; t++)
        *strip++ = t < count;
    for (const rows_view *rows = job->inputs; rows < job->inputs + job->n_inputs; rows++)
        for (ptrdiff_t c = 0; c < rows->n_columns; c++, shift++)
            for (int t = 0; t < ROWS; t++)
                *strip++ = t < count ? rows_value(rows, first + t, c) - *shift : 0;
}

INLINE void pack(const strip_job *job, ptrdiff_t first, double *strip)
{
    ptrdiff_t done = 0;
    for (const rows_view *rows = job->inputs; rows < job->inputs + job->n_inputs; rows++) {
        if (rows->item_size == 4)
            pack_whole(rows, 4, first, job->shift + done, strip + (1 + done) * ROWS);
        else
            pack_whole(rows, 8, first, job->shift + done, strip + (1 + done) * ROWS);
        done += rows->n_columns;
    }
}

/* ---- arithmetic ---- */

INLINE void project(int height, const double *matrix, ptrdiff_t n_in, const double *strip, double *out)
{
    vec sums[2][DEPTH];
    UNROLL for (int i = 0; i < height; i++)
        UNROLL for (int v = 0; v < DEPTH; v++)
            sums[i][v] = vec_splat(0);
    for (ptrdiff_t j = 0; j < n_in; j++)
        UNROLL for (int v = 0; v < DEPTH; v++) {
            vec value = vec_load(strip + j * ROWS + v * LANES);
            KEEP_IN_REGISTER(value);
            UNROLL for (int i = 0; i < height; i++)
                sums[i][v] += matrix[i * n_in + j] * value;
        }
    UNROLL for (int i = 0; i < height; i++)
        UNROLL for (int v = 0; v < DEPTH; v++)
            vec_store(out + i * ROWS + v * LANES, sums[i][v]);
}

INLINE void multiply(const plan_step *step, double *strip)
{
    vec factor[DEPTH];
    UNROLL for (int v = 0; v < DEPTH; v++)
        factor[v] = vec_load(strip + step->factors[0] * ROWS + v * LANES);
    const double *column = strip + step->first * ROWS, *const end = column + step->count * ROWS;
    for (double *out = strip + step->target * ROWS; column < end; column += ROWS, out += ROWS)
        UNROLL for (int v = 0; v < DEPTH; v++)
            vec_store(out + v * LANES, factor[v] * vec_load(column + v * LANES));
}

/* The dots of held columns `pair` and the next. */
INLINE void dots(const plan_step *step, int pair, ptrdiff_t count, const double *strip, double *partial)
{
    vec held[2][DEPTH];
    UNROLL for (int h = 0; h < 2; h++) {
        const double *column = strip + step->held[pair + h] * ROWS;
        UNROLL for (int v = 0; v < DEPTH; v++)
            held[h][v] = vec_load(column + v * LANES);
    }
    if (step->kind == WEIGHTED_DOTS)
        UNROLL for (int h = 0; h < 2; h++) {
            const double *column = strip + step->factors[pair + h] * ROWS;
            UNROLL for (int v = 0; v < DEPTH; v++)
                held[h][v] *= vec_load(column + v * LANES);
        }
    const double *column = strip + step->first * ROWS, *const end = column + count * ROWS;
    partial += (step->target + pair) * LANES;
    for (; column < end; column += ROWS, partial += PANEL_HELD * LANES) {
        vec sums[2] = {vec_load(partial), vec_load(partial + LANES)};
        UNROLL for (int v = 0; v < DEPTH; v++) {
            vec value = vec_load(column + v * LANES);
            KEEP_IN_REGISTER(value);
            UNROLL for (int h = 0; h < 2; h++)
                sums[h] += held[h][v] * value;
        }
        vec_store(partial, sums[0]);
        vec_store(partial + LANES, sums[1]);
    }
}

/* Add the lanes of each partial sum to `sums`, and clear them. */
static void flush(double *restrict partial, ptrdiff_t n_sums, double *restrict sums)
{
    for (ptrdiff_t i = 0; i < n_sums; i += PANEL_HELD, partial += PANEL_HELD * LANES) {
#if LANES == 4 && defined(__AVX2__)
        const vec ab = _mm256_hadd_pd(vec_load(partial), vec_load(partial + 4));
        const vec cd = _mm256_hadd_pd(vec_load(partial + 8), vec_load(partial + 12));
        const vec totals = _mm256_blend_pd(ab, cd, 0xc) + _mm256_permute2f128_pd(ab, cd, 0x21);
        vec_store(sums + i, vec_load(sums + i) + totals);
#else
        UNROLL for (int h = 0; h < PANEL_HELD; h++)
            sums[i + h] += vec_sum(vec_load(partial + h * LANES));
#endif
        UNROLL for (int h = 0; h < PANEL_HELD; h++)
            vec_store(partial + h * LANES, vec_splat(0));
    }
}

static ptrdiff_t scratch_size(const strip_job *job) { return job->n_columns * ROWS + job->n_sums * LANES; }

static void sum(const strip_job *shared, ptrdiff_t first, ptrdiff_t stop, double *strip, double *sums)
{
    const strip_job job = *shared;
    double *const projected = strip + job.n_packed * ROWS, *const partial = strip + job.n_columns * ROWS;
    memset(partial, 0, job.n_sums * sizeof(vec));
    for (int t = 0; t < ROWS; t++)
        strip[t] = 1;
    while (first < stop) {
        for (int n = 0; n < STRIPS_PER_FLUSH && first < stop; n++, first += ROWS) {
            ptrdiff_t i = 0;
            if (stop - first >= ROWS)
                pack(&job, first, strip);
            else
                pack_last(shared, first, stop - first, strip);
            for (; i + 2 <= job.n_projected; i += 2)
                project(2, job.projection + i * job.n_packed, job.n_packed, strip, projected + i * ROWS);
            if (i < job.n_projected)
                project(1, job.projection + i * job.n_packed, job.n_packed, strip, projected + i * ROWS);
            for (const plan_step *step = job.steps; step < job.steps + job.n_steps; step++) {
                if (step->kind == MULTIPLY) {
                    multiply(step, strip);
                    continue;
                }
                dots(step, 0, step->count, strip, partial);
                if (step->short_count)
                    dots(step, 2, step->short_count, strip, partial);
            }
        }
        flush(partial, job.n_sums, sums);
    }
}

ISA_TABLE(strip_kernels) = {scratch_size, sum};
