/* The operations of vec.h in plain C, for any width. The other files here do the same faster. */
#ifndef INSTFAST_PORTABLE_H
#define INSTFAST_PORTABLE_H

#include "simd/types.h"

/* Vector registers, which set the size of register tiles. */
#if LANES == 8 || defined(__aarch64__)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

/* Stops the compiler from reloading a value for each FMA that uses it, which saturates the load ports. */
#define KEEP_IN_REGISTER(value) ((void)0)

/* A PINNED value that has been through PIN is not fused with later operations. */
#if defined(__aarch64__) && defined(__GNUC__)
#define PINNED
#define PIN(value) __asm__("" : "+w"(value))
#else
#define PINNED volatile
#define PIN(value) ((void)0)
#endif

#ifdef SINGLE

INLINE double vec_sum(vec v)
{
    UNROLL for (int width = LANES; width > 1; width /= 2)
        UNROLL for (int i = 0; i < width; i++)
            v[i] += v[i + width];
    return (double)v[0] + v[1];
}

INLINE vec vec_sqrt(vec v)
{
    for (int i = 0; i < 2 * LANES; i++)
        v[i] = sqrtf(v[i]);
    return v;
}

#else

INLINE double vec_sum(vec v)
{
    double sum = LANE(v, 0);
    for (int i = 1; i < LANES; i++)
        sum += LANE(v, i);
    return sum;
}

INLINE vec vec_select(mask condition, vec if_true, vec if_false)
{
#if LANES == 1
    return condition ? if_true : if_false;
#else
    return (vec)((condition & (mask)if_true) | (~condition & (mask)if_false));
#endif
}

INLINE int mask_any(mask condition)
{
    int64_t any = 0;
    for (int i = 0; i < LANES; i++)
        any |= LANE(condition, i);
    return any != 0;
}

/* Both give b where either argument is NaN. */
INLINE vec vec_max(vec a, vec b) { return vec_select(a > b, a, b); }
INLINE vec vec_min(vec a, vec b) { return vec_select(a < b, a, b); }

INLINE vec vec_sqrt(vec v)
{
    for (int i = 0; i < LANES; i++)
        LANE(v, i) = sqrt(LANE(v, i));
    return v;
}

/* a b + c, fused or not alike wherever it is inlined, which the compiler's own contraction does not promise. */
INLINE vec multiply_add(vec a, vec b, vec c)
{
#if defined(FP_FAST_FMA) || defined(__aarch64__)
    for (int i = 0; i < LANES; i++)
        LANE(c, i) = fma(LANE(a, i), LANE(b, i), LANE(c, i));
    return c;
#else
    return a * b + c;
#endif
}

/* Exchange the lanes that are `step` apart, for a power of two below LANES. */
INLINE vec swap_lanes(vec v, int step)
{
    vec partner = v;
    (void)step;
    UNROLL for (int i = 0; i < LANES; i++)
        LANE(partner, i) = LANE(v, i ^ step);
    return partner;
}

/* LANES adjacent floats or doubles. */
INLINE vec load_adjacent(const char *address, int item_size)
{
    if (item_size == 8)
        return vec_load((const double *)address);
    vec v = vec_splat(0);
    UNROLL for (int lane = 0; lane < LANES; lane++)
        LANE(v, lane) = ((const float *)address)[lane];
    return v;
}

/* As `load_item`, for two and for four items that are adjacent in memory. */
INLINE void load_pair(const char *const *rows, ptrdiff_t offset, int item_size, vec *first, vec *second)
{
    *first = load_item(rows, offset, item_size);
    *second = load_item(rows, offset + item_size, item_size);
}

INLINE void load_quad(const char *const *rows, ptrdiff_t offset, int item_size, vec *items)
{
    load_pair(rows, offset, item_size, items, items + 1);
    load_pair(rows, offset + 2 * item_size, item_size, items + 2, items + 3);
}

#if LANES > 1
/* The numbers that the lanes' bits are as 64-bit integers. */
INLINE vec vec_of_int64(vec raw) { return __builtin_convertvector((mask)raw, vec); }
#endif

#endif

#endif
