#include "gplm/bases.h"
#include "simd/elementary.h"

static void spline(const double *position, ptrdiff_t count, int n_basis, int offset, sparse_term *term)
{
    const double end = n_basis - 3;
    term->width = 4;
    for (ptrdiff_t t = 0; t < count; t += LANES) {
        const vec x = vec_load(position + t);
        const vec inside = vec_min(vec_max(x, vec_splat(0)), vec_splat(end)); /* a NaN lands on 0 */
        vec interval = vec_min(inside, vec_splat(end - 1));
        for (int i = 0; i < LANES; i++) {
            const int whole = (int)LANE(interval, i);
            term->first[t + i] = offset + whole;
            LANE(interval, i) = whole;
        }
        /* Each value plus its slope times the distance beyond the range, which also passes on a NaN. */
        const vec u = inside - interval, v = 1 - u, beyond = x - inside;
        const vec basis[4] = {
            v * v * (v * (1. / 6) - 0.5 * beyond),
            2. / 3 + u * u * (0.5 * u - 1) + beyond * u * (1.5 * u - 2),
            2. / 3 + v * v * (0.5 * v - 1) - beyond * v * (1.5 * v - 2),
            u * u * (u * (1. / 6) + 0.5 * beyond),
        };
        UNROLL for (int i = 0; i < LANES; i++)
            UNROLL for (int a = 0; a < 4; a++)
                term->values[t + i][a] = LANE(basis[a], i);
    }
}

/* The last of the n edges that is not above x[t], or else the first. The rows bisect in step, with no branch. */
static void locate(const double *x, ptrdiff_t count, const double *edges, int n, int *restrict found)
{
    memset(found, 0, count * sizeof(int));
    for (int half = n / 2; n > 1; n -= half, half = n / 2)
        for (ptrdiff_t t = 0; t < count; t++)
            found[t] += half & -(x[t] >= edges[found[t] + half]);
}

static void uneven_spline(const double *x, ptrdiff_t count, const double *table, int n_basis, int offset,
                          sparse_term *term)
{
    term->width = 4;
    locate(x, count, table, n_basis - 3, term->first);
    for (ptrdiff_t t = 0; t < count; t++) {
        const double *knot = table + term->first[t], *weights = table + n_basis - 2 + 16 * term->first[t];
        const double position = (x[t] - knot[0]) / (knot[1] - knot[0]);
        const double u = position > 0 ? (position < 1 ? position : 1) : 0, v = 1 - u, beyond = position - u;
        const double cubics[4] = {
            v * v * (v - 3 * beyond),
            3 * v * (u * v + beyond * (v - 2 * u)),
            3 * u * (u * v + beyond * (2 * v - u)),
            u * u * (u + 3 * beyond),
        };
        double values[4];
        UNROLL for (int a = 0; a < 4; a++)
            values[a] = (cubics[0] * weights[a] + cubics[1] * weights[4 + a])
                        + (cubics[2] * weights[8 + a] + cubics[3] * weights[12 + a]);
        memcpy(term->values[t], values, sizeof values);
        term->first[t] += offset;
    }
}

static void factor(const double *codes, ptrdiff_t count, int n_levels, int offset, sparse_term *term)
{
    term->width = 1;
    for (ptrdiff_t t = 0; t < count; t++) {
        const int valid = codes[t] >= 0 && codes[t] < n_levels;
        term->first[t] = offset + (valid ? (int)codes[t] : 0);
        term->values[t][0] = valid ? 1 : NAN;
    }
}

static void number(const double *x, ptrdiff_t count, int offset, sparse_term *term)
{
    term->width = 1;
    for (ptrdiff_t t = 0; t < count; t++) {
        term->first[t] = offset;
        term->values[t][0] = x[t];
    }
}

static void wrap(double *x, ptrdiff_t count, double low, double period)
{
    for (ptrdiff_t t = 0; t < count; t++)
        if (!(x[t] >= low && x[t] <= low + period)) {
            const double rest = fmod(x[t] - low, period);
            x[t] = low + (rest < 0 ? rest + period : rest);
        }
}

static void multiply_out(const sparse_term *margin, int step, ptrdiff_t count, sparse_term *terms, ptrdiff_t n_terms)
{
    for (int a = margin->width - 1; a >= 0; a--) /* the first products overwrite their sources */
        for (const sparse_term *source = terms; source < terms + n_terms; source++) {
            sparse_term *target = terms + a * n_terms + (source - terms);
            const int width = target->width = source->width;
            for (ptrdiff_t t = 0; t < count; t++) {
                const double multiple = margin->values[t][a];
                double values[4] = {multiple * source->values[t][0], 0, 0, 0};
                if (width == 4)
                    UNROLL for (int b = 0; b < 4; b++)
                        values[b] = multiple * source->values[t][b];
                memcpy(target->values[t], values, sizeof values);
                target->first[t] = source->first[t] + (margin->first[t] + a) * step;
            }
        }
}

/* e⁻ˣ, stopped where its square would be subnormal and slow. 0 · x passes on NaN and infinity. */
INLINE vec decay(vec x) { return vec_exp(-vec_min(x, vec_splat(300))) + 0 * x; }

INLINE vec profile(int kind, vec square)
{
    if (kind == KERNEL_RBF)
        return decay(0.5 * square);
    const vec r = vec_sqrt((2. * kind - 1) * square), near = vec_min(r, vec_splat(300));
    const vec polynomial = kind == KERNEL_MATERN_1 ? vec_splat(1)
                           : kind == KERNEL_MATERN_3 ? 1 + near
                                                     : 1 + near + near * near * (1. / 3);
    return polynomial * decay(r);
}

static void kernel(int kind, const double *inputs, ptrdiff_t n_inputs, const double *centres,
                   ptrdiff_t n_centres, double *out, ptrdiff_t stride, ptrdiff_t length)
{
    for (ptrdiff_t c = 0; c < n_centres; c++, out += stride, centres += n_inputs) {
        memset(out, 0, length * sizeof(double));
        for (ptrdiff_t j = 0; j < n_inputs; j++) {
            const vec centre = vec_splat(centres[j]);
            for (ptrdiff_t t = 0; t < length; t += LANES) {
                const vec gap = vec_load(inputs + j * stride + t) - centre;
                vec_store(out + t, vec_load(out + t) + gap * gap);
            }
        }
        UNROLL for (int known = KERNEL_RBF; known <= KERNEL_MATERN_5; known++)
            if (kind == known)
                for (ptrdiff_t t = 0; t < length; t += 8)
                    UNROLL for (int v = 0; v < 8; v += LANES)
                        vec_store(out + t + v, profile(known, vec_load(out + t + v)));
    }
}

static void combine(const sparse_term *term, ptrdiff_t count, const double *coefficients, double *out)
{
    for (ptrdiff_t t = 0; t < count; t++) {
        const double *b = term->values[t], *c = coefficients + term->first[t];
        out[t] += term->width == 1 ? b[0] * c[0] : (b[0] * c[0] + b[1] * c[1]) + (b[2] * c[2] + b[3] * c[3]);
    }
}

/* The same for `count` vectors of outputs, which stay in registers. */
INLINE void combine_vectors(int count, const sparse_term *terms, ptrdiff_t n_terms, ptrdiff_t t, const double *dense,
                            ptrdiff_t n_dense, ptrdiff_t stride, const double *matrix, ptrdiff_t width, double *out)
{
    vec sums[8];
    UNROLL for (int v = 0; v < count; v++)
        sums[v] = vec_splat(0);
    for (ptrdiff_t j = 0; j < n_dense; j++, matrix += width)
        UNROLL for (int v = 0; v < count; v++)
            sums[v] += dense[j * stride + t] * vec_load(matrix + v * LANES);
    for (const sparse_term *term = terms; term < terms + n_terms; term++)
        for (int a = 0; a < term->width; a++)
            UNROLL for (int v = 0; v < count; v++)
                sums[v] += term->values[t][a] * vec_load(matrix + (term->first[t] + a) * width + v * LANES);
    UNROLL for (int v = 0; v < count; v++)
        vec_store(out + v * LANES, sums[v]);
}

static void combine_row(const sparse_term *terms, ptrdiff_t n_terms, ptrdiff_t t, const double *dense,
                        ptrdiff_t n_dense, ptrdiff_t stride, const double *matrix, ptrdiff_t width, double *out)
{
    ptrdiff_t k = 0;
    for (; k + 8 * LANES <= width; k += 8 * LANES)
        combine_vectors(8, terms, n_terms, t, dense, n_dense, stride, matrix + k, width, out + k);
    for (; k < width; k += 8)
        combine_vectors(8 / LANES, terms, n_terms, t, dense, n_dense, stride, matrix + k, width, out + k);
}

static void add_scaled(double multiple, const double *restrict a, ptrdiff_t length, double *restrict out)
{
    for (ptrdiff_t k = 0; k < length; k++)
        out[k] += multiple * a[k];
}

static void add_product(double multiple, const double *a, const double *b, ptrdiff_t width, double *out)
{
    for (ptrdiff_t k = 0; k < width; k += LANES)
        vec_store(out + k, vec_load(out + k) + multiple * vec_load(a + k) * vec_load(b + k));
}

/* target[0 .. width) += multiple · source */
INLINE void add_multiple(int width, double *restrict target, double multiple, const double *restrict source)
{
#if LANES > 1
    if (width == 4) {
        typedef double four_doubles __attribute__((vector_size(32), aligned(8), may_alias));
        *(four_doubles *)target += multiple * *(const four_doubles *)source;
        return;
    }
#endif
    for (int i = 0; i < width; i++)
        target[i] += multiple * source[i];
}

INLINE void add_with_dense(int width, const sparse_term *term, ptrdiff_t count, const double *dense,
                           ptrdiff_t n_dense, const double *curvature, const double *score, const double *weight,
                           const sparse_sums sums)
{
    for (ptrdiff_t t = 0; t < count; t++, dense += sums.dense_stride) {
        const double *b = term->values[t];
        const ptrdiff_t first = term->first[t];
        double *target = sums.with_dense + first * sums.dense_stride;
        vec multiples[4];
        UNROLL for (int a = 0; a < width; a++)
            multiples[a] = vec_splat(curvature[t] * b[a]);
        for (ptrdiff_t j = 0; j < n_dense; j += LANES) {
            const vec values = vec_load(dense + j);
            UNROLL for (int a = 0; a < width; a++) {
                double *sum = target + a * sums.dense_stride + j;
                vec_store(sum, vec_load(sum) + multiples[a] * values);
            }
        }
        add_multiple(width, sums.score + first, score[t], b);
        add_multiple(width, sums.count + first, weight[t] > 0, b);
    }
}

INLINE void add_pair(int height, int width, const sparse_term *left, const sparse_term *right, ptrdiff_t count,
                     const double *curvature, const sparse_sums sums)
{
    for (ptrdiff_t t = 0; t < count; t++) {
        double *target = sums.with_sparse + left->first[t] * sums.size + right->first[t];
        UNROLL for (int a = 0; a < height; a++)
            add_multiple(width, target + a * sums.size, curvature[t] * left->values[t][a], right->values[t]);
    }
}

static void accumulate(const sparse_term *terms, ptrdiff_t n_terms, ptrdiff_t count, const double *dense,
                       ptrdiff_t n_dense, const double *curvature, const double *score, const double *weight,
                       const sparse_sums *sums)
{
    for (const sparse_term *term = terms; term < terms + n_terms; term++) {
        if (term->width == 4)
            add_with_dense(4, term, count, dense, n_dense, curvature, score, weight, *sums);
        else
            add_with_dense(1, term, count, dense, n_dense, curvature, score, weight, *sums);
        for (const sparse_term *earlier = terms; earlier <= term; earlier++) {
            if (term->width == 4 && earlier->width == 4)
                add_pair(4, 4, term, earlier, count, curvature, *sums);
            else if (term->width == 4)
                add_pair(4, 1, term, earlier, count, curvature, *sums);
            else if (earlier->width == 4)
                add_pair(1, 4, term, earlier, count, curvature, *sums);
            else
                add_pair(1, 1, term, earlier, count, curvature, *sums);
        }
    }
}

static void add_to_bins(const double *x, const double *edges, int n_bins, const sparse_term *terms,
                        ptrdiff_t n_terms, ptrdiff_t count, const double *dense, ptrdiff_t n_dense,
                        const double *curvature, const double *score, const bin_sums *given)
{
    const bin_sums sums = *given;
    int bins[BASIS_ROWS];
    locate(x, count, edges, n_bins, bins);
    for (ptrdiff_t t = 0; t < count; t++, dense += sums.dense_stride) {
        double *bin = sums.first + bins[t] * sums.stride;
        const double multiple = curvature[t];
        for (ptrdiff_t j = 0; j < n_dense; j += LANES)
            vec_store(bin + j, vec_load(bin + j) + multiple * vec_load(dense + j));
        for (const sparse_term *term = terms; term < terms + n_terms; term++) {
            double *target = bin + sums.dense_stride + term->first[t];
            if (term->width == 4)
                add_multiple(4, target, multiple, term->values[t]);
            else
                add_multiple(1, target, multiple, term->values[t]);
        }
        bin[sums.stride - 2] += score[t];
        bin[sums.stride - 1] += score[t] * score[t];
    }
}

ISA_TABLE(basis_kernels) = {spline, uneven_spline, factor, number, wrap, multiply_out, kernel, combine,
                            combine_row, add_scaled, add_product, accumulate, add_to_bins, locate};
