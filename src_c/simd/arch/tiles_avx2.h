/* The loops of the panel's tiles in assembly; dots.h and project.h have the same in C.
 *
 * A full tile needs all 16 registers of AVX2, and then compilers spill sums and reload operands, at two
 * thirds of the speed. The assembler's own conditions cut one text down to each shape.
 *
 * Sums take registers from 0 up, and their second copies from 6 up. The shorter side of the tile is *kept*
 * in registers from 14 down, and the other side passes through register 15.
 */
#ifndef INSTFAST_TILES_AVX2_H
#define INSTFAST_TILES_AVX2_H

#include "simd/tile_shapes.h"

#ifdef SINGLE
#define PACKED "ps "
#define BROADCAST "vbroadcastss "
#else
#define PACKED "pd "
#define BROADCAST "vbroadcastsd "
#endif

#define IF(condition, text) ".if " condition "\n" text ".endif\n"
#define FOR_EACH_SUM(text) ".irp sum, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11\n" text ".endr\n"
#define FOR_BOTH_HALVES(text) ".irp half, 0, 1\n" text ".endr\n"
#define LOAD(address, target) "vmovu" PACKED address ", " target "\n"
#define STORE(source, address) "vmovu" PACKED source ", " address "\n"

#define KEPT_0 "%%ymm14"
#define KEPT_1 "%%ymm13"
#define KEPT_2 "%%ymm12"
#define KEPT_3 "%%ymm11" /* only in a triangle, which has ten sums */
#define PASSING "%%ymm15"

#define CLEAR_SUMS FOR_EACH_SUM("vxorps %%xmm\\sum, %%xmm\\sum, %%xmm\\sum\n")
#define ADD_TO(slot, kept)                                                                                   \
    FOR_EACH_SUM(IF("\\sum == " slot, "vfmadd231" PACKED kept ", " PASSING ", %%ymm\\sum\n"))
#define TICK                                                                                                 \
    "prefetcht1 (%[next])\n"                                                                                 \
    "prefetcht1 (%[next], %[second])\n"                                                                      \
    "add %[step], %[next]\n"
/* Named at their full width, or clang would return without vzeroupper. */
#define EVERY_REGISTER                                                                                       \
    "ymm0", "ymm1", "ymm2", "ymm3", "ymm4", "ymm5", "ymm6", "ymm7", "ymm8", "ymm9", "ymm10", "ymm11",        \
    "ymm12", "ymm13", "ymm14", "ymm15", "cc", "memory"

/* One half of a round of a rectangle. The macros `held` and `streamed` each load one vector. */
#define ADD(h, c, kept)                                                                                      \
    IF("(" #h " < %c[height]) && (" #c " < %c[width])",                                                      \
       ADD_TO("\\half * %c[copy] + " #c " * %c[height] + " #h, kept))
#define KEEP_STREAMED(streamed, c) IF(#c " < %c[width]", streamed(c, KEPT_##c))
#define KEEP_HELD(held, h) IF(#h " < %c[height]", held(h, KEPT_##h))
#define PASS_HELD(held, h)                                                                                   \
    IF(#h " < %c[height]", held(h, PASSING) ADD(h, 0, KEPT_0) ADD(h, 1, KEPT_1) ADD(h, 2, KEPT_2))
#define PASS_STREAMED(streamed, c)                                                                           \
    IF(#c " < %c[width]", streamed(c, PASSING) ADD(0, c, KEPT_0) ADD(1, c, KEPT_1) ADD(2, c, KEPT_2))
#define RECTANGLE(held, streamed)                                                                            \
    IF("%c[width] < %c[height]",                                                                             \
       KEEP_STREAMED(streamed, 0) KEEP_STREAMED(streamed, 1) KEEP_STREAMED(streamed, 2)                      \
       PASS_HELD(held, 0) PASS_HELD(held, 1) PASS_HELD(held, 2) PASS_HELD(held, 3)                           \
       ".else\n"                                                                                             \
       KEEP_HELD(held, 0) KEEP_HELD(held, 1) KEEP_HELD(held, 2)                                              \
       PASS_STREAMED(streamed, 0) PASS_STREAMED(streamed, 1) PASS_STREAMED(streamed, 2)                      \
       PASS_STREAMED(streamed, 3) PASS_STREAMED(streamed, 4) PASS_STREAMED(streamed, 5))

/* ---- dots: one pointer moves down the rows, and every column is an offset from it ---- */

#define AT(offset) "32 * \\half(%[at]" offset ")"
#define COLUMN_0 AT("")
#define COLUMN_1 AT(", %[stride]")
#define COLUMN_2 AT(", %[stride], 2")
#define COLUMN_3 AT(", %[stride3]")
#define COLUMN_4 AT(", %[stride], 4")
#define COLUMN_5 AT(", %[stride5]")
#define LOAD_COLUMN(c, target) LOAD(COLUMN_##c, target)
#define WEIGH(h, source, target)                                                                             \
    "vmul" PACKED AT(", %[factor]") ", " source ", " target "\n" STORE(target, AT(", %[product" #h "]"))
#define LOAD_HELD(h, target) LOAD(AT(", %[held" #h "]"), target) IF("%c[weighted]", WEIGH(h, target, target))

#define JOIN(first, second) "vadd" PACKED "%%ymm" #second ", %%ymm" #first ", %%ymm" #first "\n"
#define DOWN_THE_ROWS(text)                                                                                  \
    ".p2align 4\n"                                                                                           \
    "1:\n" text                                                                                              \
    "add $64, %[at]\n"                                                                                       \
    "cmp %[end], %[at]\n"                                                                                    \
    "jne 1b\n"
/* Once the next block is on its way, a loop without ticks leaves more of a shared core to the FMAs. */
#define DOTS_LOOP(text)                                                                                      \
    CLEAR_SUMS "cmpq $0, %[step]\n"                                                                          \
    "je 2f\n" DOWN_THE_ROWS(TICK FOR_BOTH_HALVES(text))                                                      \
    "jmp 3f\n"                                                                                               \
    "2:\n" DOWN_THE_ROWS(FOR_BOTH_HALVES(text))                                                              \
    "3:\n"                                                                                                   \
    "mov %[sums], %[at]\n"                                                                                   \
    IF("%c[copy]", JOIN(0, 6) JOIN(1, 7) JOIN(2, 8) JOIN(3, 9) JOIN(4, 10) JOIN(5, 11))

/* Add the lanes of registers p, q, r and s to the four sums of column c. None past the height is read. */
#define FOLD_PAIR(p, q, target)                                                                              \
    "vunpckl" PACKED "%%ymm" #q ", %%ymm" #p ", " target "\n"                                                \
    "vunpckh" PACKED "%%ymm" #q ", %%ymm" #p ", %%ymm15\n"                                                   \
    "vadd" PACKED "%%ymm15, " target ", " target "\n"
#ifdef SINGLE
#define FOLD_PAIRS                                                                                           \
    "vblendps $0xcc, %%ymm13, %%ymm12, %%ymm14\n"                                                            \
    "vshufps $0x4e, %%ymm13, %%ymm12, %%ymm12\n"                                                             \
    "vaddps %%ymm14, %%ymm12, %%ymm12\n"                                                                     \
    "vextractf128 $1, %%ymm12, %%xmm14\n"                                                                    \
    "vaddps %%xmm14, %%xmm12, %%xmm12\n"                                                                     \
    "vcvtps2pd %%xmm12, %%ymm12\n"
#else
#define FOLD_PAIRS                                                                                           \
    "vblendpd $0xc, %%ymm13, %%ymm12, %%ymm14\n"                                                             \
    "vperm2f128 $0x21, %%ymm13, %%ymm12, %%ymm12\n"                                                          \
    "vaddpd %%ymm14, %%ymm12, %%ymm12\n"
#endif
#define FLUSH(c, p, q, r, s)                                                                                 \
    IF(#c " < %c[width]",                                                                                    \
       FOLD_PAIR(p, q, "%%ymm12")                                                                            \
       IF("%c[height] > 2", FOLD_PAIR(r, s, "%%ymm13") ".else\n" LOAD("%%ymm12", "%%ymm13")) FOLD_PAIRS      \
       "vaddpd 32 * " #c "(%[at]), %%ymm12, %%ymm12\n"                                                       \
       "vmovupd %%ymm12, 32 * " #c "(%[at])\n")
#define FLUSH_RECTANGLE                                                                                      \
    IF("%c[height] == 4", FLUSH(0, 0, 1, 2, 3) FLUSH(1, 4, 5, 6, 7) FLUSH(2, 8, 9, 10, 11))                  \
    IF("%c[height] == 3", FLUSH(0, 0, 1, 2, 2) FLUSH(1, 3, 4, 5, 5) FLUSH(2, 6, 7, 8, 8)                     \
                          FLUSH(3, 9, 10, 11, 11))                                                           \
    IF("%c[height] == 2", FLUSH(0, 0, 1, 0, 0) FLUSH(1, 2, 3, 0, 0) FLUSH(2, 4, 5, 0, 0)                     \
                          FLUSH(3, 6, 7, 0, 0) FLUSH(4, 8, 9, 0, 0) FLUSH(5, 10, 11, 0, 0))                  \
    IF("%c[height] == 1", FLUSH(0, 0, 0, 0, 0) FLUSH(1, 1, 1, 0, 0) FLUSH(2, 2, 2, 0, 0)                     \
                          FLUSH(3, 3, 3, 0, 0) FLUSH(4, 4, 4, 0, 0) FLUSH(5, 5, 5, 0, 0))
#define FLUSH_TRIANGLE FLUSH(0, 0, 1, 3, 6) FLUSH(1, 2, 2, 4, 7) FLUSH(2, 5, 5, 5, 8) FLUSH(3, 9, 9, 9, 9)

/* A constant takes no register, and the text that would name it is cut. */
#define OFFSET(used, column) "ri"((used) ? (const char *)(column) - (const char *)columns : 0)
#define DOTS_OUTPUTS [at] "+&r"(at), [next] "+&r"(fetch.next)
#define DOTS_INPUTS                                                                                          \
    [second] "r"(fetch.second), [step] "m"(step), [end] "m"(end), [sums] "m"(sums),                          \
    [stride] "r"(stride * sizeof(real)), [factor] OFFSET(weighted, factor),                                \
    [product0] OFFSET(weighted, products[0]), [product1] OFFSET(weighted && height > 1, products[1]),        \
    [product2] OFFSET(weighted && height > 2, products[2]),                                                  \
    [product3] OFFSET(weighted && height > 3, products[3]), [height] "i"(height), [weighted] "i"(weighted)

INLINE void rectangle(int height, int width, int weighted, const real *const *held, const real *factor,
                      real *const *products, const real *columns, ptrdiff_t stride, ptrdiff_t length,
                      stretch fetch, double *sums)
{
    const real *at = columns, *const end = columns + length;
    const ptrdiff_t step = fetch.step;
    __asm__ volatile(DOTS_LOOP(RECTANGLE(LOAD_HELD, LOAD_COLUMN)) FLUSH_RECTANGLE
                     : DOTS_OUTPUTS
                     : DOTS_INPUTS, [held0] OFFSET(1, held[0]), [held1] OFFSET(height > 1, held[1]),
                       [held2] OFFSET(height > 2, held[2]), [held3] OFFSET(height > 3, held[3]),
                       [stride3] OFFSET(width > 3, columns + 3 * stride),
                       [stride5] OFFSET(width > 5, columns + 5 * stride), [width] "i"(width),
                       [copy] "i"(6 * (COPIES(height * width) - 1))
                     : EVERY_REGISTER);
}

#define ADD_PAIR(h, c)                                                                                       \
    IF(#c " <= " #h, ADD_TO("\\half * %c[copy] + " #h " * (" #h " + 1) / 2 + " #c, KEPT_##c))
#define TRIANGLE_ROW(h)                                                                                      \
    IF(#h " < %c[height]",                                                                                   \
       LOAD_COLUMN(h, KEPT_##h)                                                                              \
       IF("%c[weighted]", WEIGH(h, KEPT_##h, PASSING) ".else\n" LOAD(KEPT_##h, PASSING))                     \
       ADD_PAIR(h, 0) ADD_PAIR(h, 1) ADD_PAIR(h, 2) ADD_PAIR(h, 3))

INLINE void triangle(int height, int weighted, const real *factor, real *const *products,
                     const real *columns, ptrdiff_t stride, ptrdiff_t length, stretch fetch,
                     double *sums)
{
    const real *at = columns, *const end = columns + length;
    const ptrdiff_t step = fetch.step;
    __asm__ volatile(DOTS_LOOP(TRIANGLE_ROW(0) TRIANGLE_ROW(1) TRIANGLE_ROW(2) TRIANGLE_ROW(3)) FLUSH_TRIANGLE
                     : DOTS_OUTPUTS
                     : DOTS_INPUTS, [stride3] OFFSET(height > 3, columns + 3 * stride), [width] "i"(height),
                       [copy] "i"(6 * (COPIES(PAIRS(height)) - 1))
                     : EVERY_REGISTER);
}

/* ---- projections: the halves are two inputs, and the sums go straight to the outputs ---- */

#define COEFFICIENT_0 ""
#define COEFFICIENT_1 ", %[row]"
#define COEFFICIENT_2 ", %[row], 2"
#define COEFFICIENT_3 ", %[row3]"
#define LOAD_COEFFICIENT(h, target) BROADCAST "%c[size] * \\half(%[matrix]" COEFFICIENT_##h "), " target "\n"
#define LOAD_INPUT(c, target) LOAD("32 * " #c "(%[panel])", target)
#define ADD_INPUT RECTANGLE(LOAD_COEFFICIENT, LOAD_INPUT) "add %[stride], %[panel]\n"
#define STORE_OUTPUT(h)                                                                                      \
    FOR_EACH_SUM(IF("(\\sum < %c[height] * %c[width]) && ((\\sum %% %c[height]) == " #h ")",                 \
                    STORE("%%ymm\\sum", "32 * (\\sum / %c[height])(%[out])")))                               \
    IF(#h " + 1 < %c[height]", "add %[stride], %[out]\n")

INLINE void project_tile(int height, int width, const real *matrix, ptrdiff_t n_in, const real *panel,
                         real *out, ptrdiff_t stride, stretch fetch)
{
    ptrdiff_t left = n_in;
    __asm__ volatile(CLEAR_SUMS "sub $2, %[left]\n"
                     "jl 2f\n"
                     ".p2align 4\n"
                     "1:\n" TICK FOR_BOTH_HALVES(ADD_INPUT)
                     "add $(2 * %c[size]), %[matrix]\n"
                     "sub $2, %[left]\n"
                     "jge 1b\n"
                     "2: test $1, %[left]\n"
                     "jz 3f\n"
                     ".irp half, 0\n" ADD_INPUT ".endr\n"
                     "3:\n"
                     STORE_OUTPUT(0) STORE_OUTPUT(1) STORE_OUTPUT(2) STORE_OUTPUT(3)
                     : [matrix] "+&r"(matrix), [panel] "+&r"(panel), [out] "+&r"(out), [left] "+&r"(left),
                       [next] "+&r"(fetch.next)
                     : [second] "r"(fetch.second), [step] "r"(fetch.step),
                       [stride] "r"(stride * sizeof(real)), [row] "r"(n_in * sizeof(real)),
                       [row3] "r"(3 * n_in * sizeof(real)),
                       [size] "i"(sizeof(real)), [height] "i"(height), [width] "i"(width), [copy] "i"(0)
                     : EVERY_REGISTER);
}

#endif
