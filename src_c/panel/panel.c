#include "panel/panel.h"
#include "panel/dots.h"
#include "panel/project.h"
#include "simd/arch/transposes.h"

INLINE void pack_column(const char *restrict source, ptrdiff_t row_stride, int item_size, ptrdiff_t count,
                        double shift, double *restrict column)
{
    for (ptrdiff_t t = 0; t < count; t++)
        column[t] = read_item(source + t * row_stride, item_size) - shift;
}

/* Transpose `count` rows of d ≥ 2 adjacent columns. The count is a multiple of PANEL_STEP. */
INLINE void pack_rows(const char *source, ptrdiff_t row_stride, int item_size, ptrdiff_t d, ptrdiff_t count,
                      const double *restrict shift, double *restrict panel, ptrdiff_t stride, stretch *fetch)
{
    ptrdiff_t next = 0;
    for (; next + 4 <= d; next += 4)
        for (ptrdiff_t t = 0; t < count; t += PANEL_STEP) {
            tick(fetch);
            pack_8x4(source + t * row_stride + next * item_size, row_stride, item_size, shift + next,
                     panel + next * stride + t, stride);
        }
    for (; next < d; next += 2) {
        const ptrdiff_t c = next + 2 <= d ? next : d - 2; /* an odd d packs one column twice */
        const double pair_shift[2] = {shift[c], shift[c + 1]};
        for (ptrdiff_t t = 0; t < count; t += 4)
            pack_4x2(source + t * row_stride + c * item_size, row_stride, item_size, pair_shift,
                     panel + c * stride + t, panel + (c + 1) * stride + t);
    }
}

/* Copy `count` adjacent rows of each column, with as many ticks as a transposition has. */
INLINE void pack_columns(const rows_view *rows, int item_size, ptrdiff_t first, ptrdiff_t count,
                         const double *restrict shift, double *restrict panel, ptrdiff_t stride, lookahead *ahead)
{
    for (ptrdiff_t c = 0; c < rows->n_columns; c++, panel += stride) {
        const char *source = rows_address(rows, first, c);
        if (c % 4 != 3) {
            pack_column(source, item_size, item_size, count, shift[c], panel);
            continue;
        }
        stretch fetch = take_stretch(ahead, count / PANEL_STEP);
        for (ptrdiff_t t = 0; t < count; t += PANEL_STEP) {
            tick(&fetch);
            pack_column(source + t * item_size, item_size, item_size, PANEL_STEP, shift[c], panel + t);
        }
    }
}

INLINE void pack_items(const rows_view *rows, int item_size, ptrdiff_t first, ptrdiff_t count,
                       const double *restrict shift, double *restrict panel, ptrdiff_t stride,
                       lookahead *ahead)
{
    const ptrdiff_t d = rows->n_columns, row_stride = rows->row_stride;
    ptrdiff_t done = count / PANEL_STEP * PANEL_STEP;

    if (rows->column_stride == item_size && d >= 2) {
        stretch fetch = take_stretch(ahead, count / PANEL_STEP * (d / 4));
        if (d < SHORT_ROW)
            pack_rows(rows_address(rows, first, 0), row_stride, item_size, d, done, shift, panel, stride, &fetch);
        else
            for (ptrdiff_t t = 0; t < done; t += PANEL_STEP)
                pack_rows(rows_address(rows, first + t, 0), row_stride, item_size, d, PANEL_STEP, shift, panel + t,
                          stride, &fetch);
    } else if (row_stride == item_size) {
        pack_columns(rows, item_size, first, done, shift, panel, stride, ahead);
    } else {
        done = 0;
    }
    if (done == count && count % PANEL_STEP == 0)
        return;
    for (ptrdiff_t c = 0; c < d; c++) {
        const char *source = rows_address(rows, first + done, c);
        double *column = panel + c * stride;
        pack_column(source, row_stride, item_size, count - done, shift[c], column + done);
        for (ptrdiff_t t = count; t % PANEL_STEP; t++)
            column[t] = 0;
    }
}

static void pack_ahead(const rows_view *rows, ptrdiff_t first, ptrdiff_t count, const double *shift,
                       double *panel, ptrdiff_t stride, lookahead *ahead)
{
    if (rows->item_size == 4)
        pack_items(rows, 4, first, count, shift, panel, stride, ahead);
    else
        pack_items(rows, 8, first, count, shift, panel, stride, ahead);
}

static void pack(const rows_view *rows, ptrdiff_t first, ptrdiff_t count, const double *shift, double *panel,
                 ptrdiff_t stride)
{
    lookahead nothing = look_ahead(rows, 0, 0, 0);
    pack_ahead(rows, first, count, shift, panel, stride, &nothing);
}

ISA_TABLE(panel_kernels) = {pack, pack_ahead, project, multiply, square_less, dots, run, count_tiles};
