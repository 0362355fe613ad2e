/* The sizes that drivers and every instruction set agree on. */
#ifndef INSTFAST_TILE_SIZES_H
#define INSTFAST_TILE_SIZES_H

enum { PANEL_STEP = 8, SINGLE_STEP = 16 }; /* rows of doubles, and of floats, that a tile takes at a time */
enum { PANEL_HELD = 4 }; /* the most columns that it holds */

#endif
