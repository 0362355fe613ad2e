/* `vec` is LANES doubles with the arithmetic operators of C. With one lane it is a plain double, so
 * the generic path needs no compiler extension.
 *
 * In a file that defines SINGLE, the same bytes are 2 × LANES floats. */
#ifndef INSTFAST_TYPES_H
#define INSTFAST_TYPES_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __GNUC__
#ifdef __SANITIZE_ADDRESS__ /* one copy of each access is enough to check, and compiles far sooner */
#define INLINE static inline
#define UNROLL
#define NO_UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#define NO_UNROLL _Pragma("GCC unroll 1")
#endif
#define PREFETCH(address) __builtin_prefetch(address, 0, 2)
#else
#define INLINE static __forceinline
#define PREFETCH(address) ((void)(address))
#define UNROLL
#define NO_UNROLL
#endif

#ifdef SINGLE
typedef float real;
#else
typedef double real;
#endif

enum { VEC_ITEMS = 8 * LANES / sizeof(real) };

#if LANES == 1
typedef double vec;
typedef int64_t mask; /* the result of comparing vecs: nonzero where true */
#define LANE(v, i) (v)
#else
typedef real vec __attribute__((vector_size(8 * LANES)));
typedef __typeof__((vec){0} < (vec){0}) mask;
typedef uint64_t bits __attribute__((vector_size(8 * LANES)));
#define LANE(v, i) (v)[i]
#endif

INLINE vec vec_load(const real *source)
{
    vec v;
    memcpy(&v, source, sizeof v);
    return v;
}

INLINE void vec_store(real *target, vec v) { memcpy(target, &v, sizeof v); }

/* x - 0 is x even for x = -0, so this compiles to a bare broadcast. */
INLINE vec vec_splat(real x) { return x - (vec){0}; }

#ifndef SINGLE
/* Lane i is the float or double at rows[i] + offset. */
INLINE vec load_item(const char *const *rows, ptrdiff_t offset, int item_size)
{
    vec v = vec_splat(0);
    UNROLL for (int lane = 0; lane < LANES; lane++) {
        const char *address = rows[lane] + offset;
        LANE(v, lane) = item_size == 4 ? *(const float *)address : *(const double *)address;
    }
    return v;
}
#endif

#endif
