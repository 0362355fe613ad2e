/* The bases of partially linear models, for one block of rows. They know nothing of the loss.
 *
 * Kernel features are dense columns of a panel (panel.h). A spline has four nonzero values in a row and a
 * factor has one, so those terms are kept sparse. A row-wise product of such margins is several sparse terms:
 * a tensor product of two splines is four runs of four values.
 */
#ifndef INSTFAST_BASES_H
#define INSTFAST_BASES_H

#include "runtime/isa.h"

enum { BASIS_ROWS = 192 };
enum { KERNEL_RBF, KERNEL_MATERN_1, KERNEL_MATERN_3, KERNEL_MATERN_5 }; /* Matérn with 2ν = 1, 3, 5 */

/* Row t is values[t][0 .. width) at sparse columns first[t] ..; width is 4 or 1. */
typedef struct {
    double values[BASIS_ROWS][4];
    int first[BASIS_ROWS];
    int width;
} sparse_term;

/* Sums over the sparse columns, of which there are `size`. */
typedef struct {
    ptrdiff_t size, dense_stride;
    double *score, *count; /* Σ score · b, and Σ b over the rows of positive weight */
    double *with_dense;    /* size × dense_stride */
    double *with_sparse;   /* size × size; the blocks on and below the diagonal */
} sparse_sums;

/* The sums of one bin: Σ curvature · x over the dense and then the sparse columns, Σ score and Σ score². */
typedef struct {
    ptrdiff_t dense_stride, stride; /* the second is from one bin to the next, and ends with the two scores */
    double *first;
} bin_sums;

typedef struct {
    /* Cubic B-splines on uniform knots, at `position` counted in intervals; linear beyond the ends. */
    void (*spline)(const double *position, ptrdiff_t count, int n_basis, int offset, sparse_term *term);

    /* The same on any knots. `table` holds the n_basis − 2 knots, and then for each interval the 4 × 4 weights
     * of Bernstein's cubics (rows) in its B-splines (columns). */
    void (*uneven_spline)(const double *x, ptrdiff_t count, const double *table, int n_basis, int offset,
                          sparse_term *term);

    /* Indicators of codes. A code out of range gives NaN. */
    void (*factor)(const double *codes, ptrdiff_t count, int n_levels, int offset, sparse_term *term);

    /* x itself, as one column. */
    void (*number)(const double *x, ptrdiff_t count, int offset, sparse_term *term);

    /* Move each x by whole periods to between low and low + period. */
    void (*wrap)(double *x, ptrdiff_t count, double low, double period);

    /* Replace n_terms terms by their margin->width × n_terms products with the margin's values. One column
     * of the margin stands for `step` columns of the product. */
    void (*multiply_out)(const sparse_term *margin, int step, ptrdiff_t count, sparse_term *terms,
                         ptrdiff_t n_terms);

    /* out[c] = k(‖x − centres[c]‖), for inputs and centres already divided by the length scale */
    void (*kernel)(int kind, const double *inputs, ptrdiff_t n_inputs, const double *centres,
                   ptrdiff_t n_centres, double *out, ptrdiff_t stride, ptrdiff_t length);

    /* out[t] += the term's row t · coefficients */
    void (*combine)(const sparse_term *term, ptrdiff_t count, const double *coefficients, double *out);

    /* out = row t of the design times a matrix, whose rows are `width` long, a multiple of 8. Dense column j
     * starts at dense + j * stride. */
    void (*combine_row)(const sparse_term *terms, ptrdiff_t n_terms, ptrdiff_t t, const double *dense,
                        ptrdiff_t n_dense, ptrdiff_t stride, const double *matrix, ptrdiff_t width, double *out);

    /* out += multiple · a, for any length */
    void (*add_scaled)(double multiple, const double *a, ptrdiff_t length, double *out);

    /* out += multiple · a ∘ b */
    void (*add_product)(double multiple, const double *a, const double *b, ptrdiff_t width, double *out);

    /* Add the block to the sums. dense[t] is row t of the dense columns, with a stride that is a multiple
     * of 8. In each row, the terms' columns must increase. The curvature may be negative. */
    void (*accumulate)(const sparse_term *terms, ptrdiff_t n_terms, ptrdiff_t count, const double *dense,
                       ptrdiff_t n_dense, const double *curvature, const double *score, const double *weight,
                       const sparse_sums *sums);

    /* Add each row to the bin of its x. Bin b starts at edges[b], and the first takes all that is lower. */
    void (*add_to_bins)(const double *x, const double *edges, int n_bins, const sparse_term *terms,
                        ptrdiff_t n_terms, ptrdiff_t count, const double *dense, ptrdiff_t n_dense,
                        const double *curvature, const double *score, const bin_sums *sums);

    /* The bin of each x alone. */
    void (*locate)(const double *x, ptrdiff_t count, const double *edges, int n_bins, int *found);
} basis_kernels;

DECLARE_ISA_TABLES(basis_kernels)

#endif
