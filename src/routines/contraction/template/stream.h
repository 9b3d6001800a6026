// Microkernels for skinny and small products, which convert the right operand as they read it.
#pragma once

#include "routines/contraction/template/units.h"

enum {
  ACROSS_VECTORS = 4,
  ALONG_ROWS = VECTOR_REGISTERS / 8,
  ALONG_COLUMNS = 4,
};

INLINE Arithmetic stream_arithmetic(Format format) {
  if (format == FORMAT_COPY_64) return ARITHMETIC_F64;
  return format == FORMAT_S8_TO_S32 || format == FORMAT_U8_TO_S32 ? ARITHMETIC_S32 : ARITHMETIC_F32;
}

// Small products in f32 and f64 get a tile of every shape. Converted operands are mostly large
// and do with a few, which halves the time that this file takes to compile.
INLINE bool has_every_tile(Format format) {
  return VECTOR_BYTES > 16 && format_table[format].is_verbatim;
}

// The next block's rows, which tiles prefetch in the order of memory, `step` bytes at each
// position.
typedef struct {
  const char *row;
  int64_t row_bytes, row_stride, step;
  int64_t done;
} NextRows;

// Takes what a tile of this depth prefetches, and returns its start.
INLINE const char *take_next_rows(NextRows *next, int64_t depth) {
  const char *start = next->row + next->done;
  next->done += next->step * depth;
  if (next->done < next->row_bytes) return start;
  next->done = 0;
  next->row += next->row_stride;
  return start;
}

// One tile, at `column`, whose last vector has `last_lines` columns.
INLINE void across_tile(Format format, int rows, int vectors, const Stream *s, int64_t column,
                        int64_t last_lines, bool adds, NextRows *next) {
  Arithmetic arithmetic = stream_arithmetic(format);
  int64_t unit = format_unit_bytes(format), lanes = format_lanes(format);
  int64_t load_bytes = lanes * format_bytes(format);
  Vec sums[TILE_ROWS][ACROSS_VECTORS] = {0};
  const char *left = s->left, *right = s->right + column * format_bytes(format);
  const char *wanted = rows > 2 ? take_next_rows(next, s->depth) : NULL;
  for (int64_t k = s->depth; k > 0; k--, left += s->left_step, right += s->right_stride) {
    if (rows > 2) __builtin_prefetch(wanted += next->step, 0, 2);
    Vec columns[ACROSS_VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) {
      columns[v] =
          load_along(format, right + v * load_bytes, v == vectors - 1 ? last_lines : lanes);
    }
    UNROLLED for (int r = 0; r < rows; r++) {
      Vec factor = vec_broadcast(left + r * s->left_stride, (int)unit);
      UNROLLED for (int v = 0; v < vectors; v++) {
        sums[r][v] = multiply_add(arithmetic, sums[r][v], factor, columns[v]);
      }
    }
  }
  UNROLLED for (int r = 0; r < rows; r++) {
    char *to = s->sums + r * s->sums_stride + column * unit;
    UNROLLED for (int64_t v = 0; v < vectors; v++) {
      store_sums(arithmetic, to + v * VECTOR_BYTES, sums[r][v],
                 (v == vectors - 1 ? last_lines : lanes) * unit, adds);
    }
  }
}

INLINE void across_rows(Format format, int rows, const Stream *s, bool adds, NextRows *next) {
  int vectors = rows <= 2 ? ACROSS_VECTORS : TILE_VECTORS;
  int64_t lanes = format_lanes(format), column = 0, rest = s->columns & (lanes - 1);
  for (; column + vectors * lanes <= s->columns; column += vectors * lanes)
    across_tile(format, rows, vectors, s, column, lanes, adds, next);
  if (!has_every_tile(format)) {
    for (; column < s->columns; column += lanes)
      across_tile(format, rows, 1, s, column, min64(lanes, s->columns - column), adds, next);
    return;
  }
  for (; vectors > 2 && column + 2 * lanes <= s->columns; column += 2 * lanes)
    across_tile(format, rows, 2, s, column, lanes, adds, next);
  if (s->columns - column > lanes)
    across_tile(format, rows, 2, s, column, rest, adds, next);
  else if (s->columns - column == lanes)
    across_tile(format, rows, 1, s, column, lanes, adds, next);
  else if (rest)
    across_tile(format, rows, 1, s, column, rest, adds, next);
}

INLINE int across_strip_rows(Format format, int64_t remaining) {
  if (has_every_tile(format)) return strip_rows(remaining);
  return remaining >= 4 ? 4 : remaining >= 2 ? 2 : 1;
}

// Passes every strip of rows over one block.
INLINE void across_block(Format format, Stream s, bool adds, NextRows next) {
  for (int64_t remaining = s.rows, rows; remaining > 0; remaining -= rows) {
    rows = across_strip_rows(format, remaining);
    switch (rows) {
    case 1: across_rows(format, 1, &s, adds, &next); break;
    case 2: across_rows(format, 2, &s, adds, &next); break;
    case 3: across_rows(format, 3, &s, adds, &next); break;
    case 4: across_rows(format, 4, &s, adds, &next); break;
    case 5: across_rows(format, 5, &s, adds, &next); break;
    case TILE_ROWS: across_rows(format, TILE_ROWS, &s, adds, &next); break;
    }
    s.left += rows * s.left_stride;
    s.sums += rows * s.sums_stride;
  }
}

// Spreads the prefetching of a block over all the tiles of the one before.
INLINE NextRows next_rows(Format format, const Stream *block) {
  int64_t strips = ceil_div(block->rows, across_strip_rows(format, 2L * TILE_ROWS));
  int64_t tiles = strips * ceil_div(block->columns, (int64_t)TILE_VECTORS * format_lanes(format));
  int64_t row_bytes = block->columns * format_bytes(format);
  return (NextRows){block->right + block->depth * block->right_stride, row_bytes,
                    block->right_stride,
                    ceil_div(row_bytes, max64(tiles / block->depth, 1) * block->depth)};
}

// A block is a few rows of the right operand, which are swept together from end to end. Where
// memory is the limit they lie far apart, and the next block takes the row after each: memory then
// sees a few long streams, which is what its prefetchers serve best. With more to compute, a block
// is adjacent rows, and prefetches the next.
INLINE void across_entry(Format format, const Stream *stream, int64_t entry) {
  int64_t blocks = stream->blocks, adjacent = stream->adjacent_rows;
  int64_t spacing = adjacent ? 1 : blocks;
  Stream s = *stream;
  s.left_step *= spacing;
  s.right_stride *= spacing;
  s.sums += entry * stream->entry_strides.result;
  for (int64_t k = 0; k < blocks; k++) {
    int64_t first = adjacent ? k * adjacent : k, rest = stream->depth - first;
    s.depth = adjacent ? min64(adjacent, rest) : blocks == 1 ? rest : ceil_div(rest, blocks);
    s.right = stream->right + entry * stream->entry_strides.right + first * stream->right_stride;
    s.left = stream->left + entry * stream->entry_strides.left + first * stream->left_step;
    bool prefetches = adjacent && k + 1 < blocks;
    across_block(format, s, k > 0, prefetches ? next_rows(format, &s) : (NextRows){s.right, 1});
  }
}

INLINE void stream_across(Format format, const Stream *stream) {
  for (int64_t entry = 0; entry < stream->entries; entry++) across_entry(format, stream, entry);
}

typedef struct {
  const char *columns[ALONG_COLUMNS];
  Vec sums[ALONG_ROWS][ALONG_COLUMNS];
} AlongTile;

// Adds the products of up to a vector of elements, from `k` on.
INLINE void along_step(Format format, int rows, const Stream *s, AlongTile *tile, int64_t k,
                       int64_t elements) {
  Format left_format = format == FORMAT_COPY_64 ? format : FORMAT_COPY_32;
  Vec left[ALONG_ROWS];
  UNROLLED for (int r = 0; r < rows; r++) {
    const char *at = s->left + r * s->left_stride + k * format_bytes(left_format);
    left[r] = load_along(left_format, at, elements);
  }
  UNROLLED for (int c = 0; c < ALONG_COLUMNS; c++) {
    Vec right = load_along(format, tile->columns[c] + k * format_bytes(format), elements);
    UNROLLED for (int r = 0; r < rows; r++) {
      tile->sums[r][c] = multiply_add(stream_arithmetic(format), tile->sums[r][c], left[r], right);
    }
  }
}

// The tile's columns are `spacing` apart, for the same reason. Past the last, it repeats `column`.
INLINE void along_tile(Format format, int rows, const Stream *s, int64_t column, int64_t spacing) {
  int64_t unit = format_unit_bytes(format), lanes = format_lanes(format), k = 0;
  AlongTile tile = {0};
  UNROLLED for (int c = 0; c < ALONG_COLUMNS; c++) {
    int64_t own = column + c * spacing;
    tile.columns[c] = s->right + (own < s->columns ? own : column) * s->right_stride;
  }
  for (; k + lanes <= s->depth; k += lanes) along_step(format, rows, s, &tile, k, lanes);
  if (k < s->depth) along_step(format, rows, s, &tile, k, s->depth & (lanes - 1));
  UNROLLED for (int r = 0; r < rows; r++) {
    UNROLLED for (int c = 0; c < ALONG_COLUMNS; c += 2) {
      Vec two = sum_lanes(stream_arithmetic(format), tile.sums[r][c], tile.sums[r][c + 1]);
      UNROLLED for (int64_t i = 0; i < 2; i++) {
        int64_t own = column + (c + i) * spacing;
        if (own < s->columns)
          memcpy(s->sums + r * s->sums_stride + own * unit, (const char *)&two + i * unit, unit);
      }
    }
  }
}

INLINE void along_entry(Format format, const Stream *stream, int64_t entry) {
  Stream s = *stream;
  s.right += entry * stream->entry_strides.right;
  int64_t spacing = ceil_div(s.columns, ALONG_COLUMNS);
  for (int64_t column = 0; column < spacing; column++) {
    for (int64_t row = 0, rows; row < s.rows; row += rows) {
      s.left = stream->left + entry * stream->entry_strides.left + row * s.left_stride;
      s.sums = stream->sums + entry * stream->entry_strides.result + row * s.sums_stride;
      rows = s.rows - row >= ALONG_ROWS ? ALONG_ROWS : min64(2, s.rows - row);
      if (rows == ALONG_ROWS)
        along_tile(format, ALONG_ROWS, &s, column, spacing);
      else if (rows == 2)
        along_tile(format, 2, &s, column, spacing);
      else
        along_tile(format, 1, &s, column, spacing);
    }
  }
}

INLINE void stream_along(Format format, const Stream *stream) {
  for (int64_t entry = 0; entry < stream->entries; entry++) along_entry(format, stream, entry);
}
