#include "gplm/elimination.h"
#include "simd/types.h"

#if LANES > 1
typedef double four __attribute__((vector_size(32), aligned(8), may_alias));
#endif

/* One body for a double and for four, where the compiler has vector types. */
#define DEFINE_SWEEP(name, item)                                                                              \
    INLINE void name(ptrdiff_t n_others, const cell_graph graph, ptrdiff_t first, ptrdiff_t stop,             \
                     ptrdiff_t width, const double *right, const double *others, double *leading, double *out) \
    {                                                                                                         \
        for (ptrdiff_t l = first; l < stop; l++) {                                                            \
            const ptrdiff_t begin = graph.starts[l], end = graph.starts[l + 1];                               \
            item own = {0};                                                                                   \
            if (right)                                                                                        \
                own = *(const item *)(right + l * width);                                                     \
            for (ptrdiff_t c = begin; c < end; c++) {                                                         \
                const int32_t *places = graph.places + c * n_others;                                          \
                item sum = *(const item *)(others + places[0] * width);                                       \
                for (ptrdiff_t e = 1; e < n_others; e++)                                                      \
                    sum += *(const item *)(others + places[e] * width);                                       \
                own -= graph.weights[c] * sum;                                                                \
            }                                                                                                 \
            own *= graph.inverse[l];                                                                          \
            if (leading)                                                                                      \
                *(item *)(leading + l * width) = own;                                                         \
            for (ptrdiff_t c = begin; c < end; c++) {                                                         \
                const int32_t *places = graph.places + c * n_others;                                          \
                item sum = own;                                                                               \
                for (ptrdiff_t e = 0; e < n_others; e++)                                                      \
                    sum += *(const item *)(others + places[e] * width);                                       \
                sum *= graph.weights[c];                                                                      \
                for (ptrdiff_t e = 0; e < n_others; e++)                                                      \
                    *(item *)(out + places[e] * width) += sum;                                                \
            }                                                                                                 \
        }                                                                                                     \
    }

DEFINE_SWEEP(sweep_one, double)
#if LANES > 1
DEFINE_SWEEP(sweep_four, four)
#endif

INLINE void sweep_columns(ptrdiff_t n_others, const cell_graph *graph, ptrdiff_t first, ptrdiff_t stop,
                          ptrdiff_t width, const double *right, const double *others, double *leading, double *out)
{
    for (ptrdiff_t k = 0; k < width;) {
        const double *own_right = right ? right + k : NULL;
        double *own_leading = leading ? leading + k : NULL;
#if LANES > 1
        if (width > 1) {
            sweep_four(n_others, *graph, first, stop, width, own_right, others + k, own_leading, out + k);
            k += 4;
            continue;
        }
#endif
        sweep_one(n_others, *graph, first, stop, width, own_right, others + k, own_leading, out + k);
        k++;
    }
}

static void sweep(const cell_graph *graph, ptrdiff_t first, ptrdiff_t stop, ptrdiff_t width, const double *right,
                  const double *others, double *leading, double *out)
{
    if (graph->n_others == 1)
        sweep_columns(1, graph, first, stop, width, right, others, leading, out);
    else if (graph->n_others == 2)
        sweep_columns(2, graph, first, stop, width, right, others, leading, out);
    else
        sweep_columns(graph->n_others, graph, first, stop, width, right, others, leading, out);
}

ISA_TABLE(elimination_kernels) = {sweep};
