/* Four adjacent doubles, as a cubic spline has in each row, whatever the width of `vec`. */
#ifndef INSTFAST_RUNS_H
#define INSTFAST_RUNS_H

#include "simd/vec.h"

#if LANES >= 4
typedef double run __attribute__((vector_size(32), aligned(8), may_alias));

#define run_scaled(multiple, values) ((multiple) * (values))
#define run_times(multiple, source) ((multiple) * *(const run *)(source))
#define run_add(target, values) (*(run *)(target) += (values))
#else
typedef struct {
    vec parts[4 / LANES];
} run;

INLINE run run_scaled(double multiple, run values)
{
    UNROLL for (int i = 0; i < 4 / LANES; i++)
        values.parts[i] = multiple * values.parts[i];
    return values;
}

INLINE run run_times(double multiple, const double *source)
{
    run values;
    UNROLL for (int i = 0; i < 4 / LANES; i++)
        values.parts[i] = multiple * vec_load(source + i * LANES);
    return values;
}

INLINE void run_add(double *target, run values)
{
    UNROLL for (int i = 0; i < 4 / LANES; i++)
        vec_store(target + i * LANES, vec_load(target + i * LANES) + values.parts[i]);
}
#endif

#endif
