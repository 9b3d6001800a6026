// Blocks for 3 x 3 convolutions by Winograd's F(2 x 2, 3 x 3), with 16 products in place of 36.
//
// A tile's 4 x 4 inputs and the filter are each expanded to 16 terms. Each term is summed over
// channels as an ordinary product, and the 16 sums reduce to the tile's 2 x 2 outputs. For the
// filter's gradient, the inputs and the outputs' gradients are expanded, summed over tiles and
// reduced to 3 x 3 taps. Sums are reduced after every block, so they never leave L1.
//
// The transforms only add and halve, so the error is about that of the direct sum. But they would
// turn an infinity into NaN, so a result that is not finite sends the job to its fallback.
#include "base/interrupt.h"
#include "routines/contraction/block.h"
#include "routines/contraction/pack.h"
#include "routines/contraction/tuning.h"
#include <string.h>

// Tiles

typedef struct {
  int64_t image, corner[2];
} Place;

static Place place_of(const Tiling *tiling, int64_t tile) {
  int64_t down = ceil_div(tiling->pixels[0].extent, 2),
          across = ceil_div(tiling->pixels[1].extent, 2);
  return (Place){tile / across / down, {tile / across % down * 2, tile % across * 2}};
}

static void next_place(const Tiling *tiling, Place *place) {
  for (int axis = 1; axis >= 0; axis--) {
    if ((place->corner[axis] += 2) < tiling->pixels[axis].extent) return;
    place->corner[axis] = 0;
  }
  place->image++;
}

// One of the three arrays, from some channel on, as the squares that tiles take from it.
typedef struct {
  const char *at, *outside;
  int side;
  int64_t image_stride, strides[2], extents[2], padding[2];
} Images;

static inline const char *find_pixel(const Images *images, Place place, int64_t down,
                                     int64_t across) {
  int64_t y = place.corner[0] - images->padding[0] + down,
          x = place.corner[1] - images->padding[1] + across;
  if (y < 0 || y >= images->extents[0] || x < 0 || x >= images->extents[1]) return images->outside;
  return images->at + place.image * images->image_stride + y * images->strides[0] +
         x * images->strides[1];
}

static void aim_pixels(Square *square, Images images, Place place) {
  for (int down = 0; down < images.side; down++)
    for (int across = 0; across < images.side; across++)
      square->pixels[down * images.side + across] =
          (char *)find_pixel(&images, place, down, across);
}

static int64_t nowhere_bytes(const Contraction *job) {
  return max64(max64(job->block_units, job->block_columns), GRADIENT_GROUP_ROWS) * 4;
}

static Images input_images(const Block *block, int64_t channel) {
  const Tiling *t = &block->job->tiling;
  return (Images){block->entry.left + channel * 4,
                  block->nowhere,
                  4,
                  t->images.left,
                  {t->pixels[0].left, t->pixels[1].left},
                  {t->inputs[0], t->inputs[1]},
                  {t->padding[0], t->padding[1]}};
}

static Images output_images(const Block *block) {
  const Tiling *t = &block->job->tiling;
  return (Images){block->entry.output.at + block->columns.begin * 4,
                  block->nowhere + nowhere_bytes(block->job),
                  2,
                  t->images.result * 4,
                  {t->pixels[0].result * 4, t->pixels[1].result * 4},
                  {t->pixels[0].extent, t->pixels[1].extent}};
}

static Images gradient_images(const Block *block) {
  const Tiling *t = &block->job->tiling;
  return (Images){block->entry.right + block->columns.begin * 4,
                  block->nowhere,
                  2,
                  t->images.right,
                  {t->pixels[0].right, t->pixels[1].right},
                  {t->pixels[0].extent, t->pixels[1].extent}};
}

// The filter's gradient, where each input channel is an image of one tile.
static Images tap_images(const Block *block) {
  const Tiling *t = &block->job->tiling;
  return (Images){block->entry.output.at + block->columns.begin * 4,
                  NULL,
                  3,
                  block->job->rows.axes[0].result * 4,
                  {t->taps[0].result * 4, t->taps[1].result * 4},
                  {3, 3}};
}

// Transforms `count` tiles from `place` on, whose terms are `stride` apart.
static void transform_tiles(Block *block, Transform kind, const Images *images, Place place,
                            int64_t count, Square *square, int64_t stride) {
  for (int64_t i = 0; i < count; i++, square->terms += stride) {
    aim_pixels(square, *images, place);
    block->needs_fallback |= !block->kernels->transform[kind](square);
    if (kind == TRANSFORM_FILTER_GRADIENT)
      place.image++;
    else
      next_place(&block->job->tiling, &place);
  }
}

// Terms

// The left operand's terms are [term][tile][channel], and the sums are [term][row][column].
static int64_t left_tile_stride(const Contraction *job) {
  return round_up((job->method == METHOD_WINOGRAD ? job->block_units : GRADIENT_GROUP_ROWS) * 4,
                  CACHE_LINE);
}

static int64_t left_term_stride(const Contraction *job) {
  int64_t tiles = job->method == METHOD_WINOGRAD ? TILE_ROWS : job->block_units;
  return padded_stride(tiles * left_tile_stride(job));
}

static int64_t sums_term_stride(const Contraction *job) {
  return padded_stride(TILE_ROWS * job->block_columns * 4);
}

static void carve_block(Block *block, char *base, size_t *used, int64_t rows) {
  (void)rows;
  const Contraction *job = block->job;
  block->column_offsets = carve(base, used, job->block_columns * (int64_t)sizeof(int64_t));
  block->packed_left = carve(base, used, TERMS * left_term_stride(job));
  block->sums = carve(base, used, TERMS * sums_term_stride(job));
  block->nowhere = carve(base, used, 2 * nowhere_bytes(job));
  if (base) memset(block->nowhere, 0, 2 * nowhere_bytes(job));
}

// Expands `channels` of the inputs of some tiles.
static void expand_inputs(Block *block, Range tiles, Range channels) {
  const Contraction *job = block->job;
  Images inputs = input_images(block, channels.begin);
  Square square = {.bytes = range_size(channels) * 4,
                   .terms = block->packed_left,
                   .term_stride = left_term_stride(job),
                   .panel_stride = panel_row_bytes(block->kernels)};
  transform_tiles(block, TRANSFORM_INPUT, &inputs, place_of(&job->tiling, tiles.begin),
                  range_size(tiles), &square, left_tile_stride(job));
}

static void reduce_sums(Block *block, Transform kind, Images images, Place place, int rows) {
  Square square = {.bytes = range_size(block->columns) * 4,
                   .terms = block->sums,
                   .term_stride = sums_term_stride(block->job),
                   .panel_stride = panel_row_bytes(block->kernels),
                   .adds = !block->is_first};
  transform_tiles(block, kind, &images, place, rows, &square, block->job->block_columns * 4);
}

// What one strip prefetches.
typedef struct {
  const char *at[TERMS * WINOGRAD_TERM_CHUNKS];
  const char **end;
} ChunkList;

// Lists the 2 x 2 pixels of each tile that the tiles before it do not share.
static void list_new_pixels(ChunkList *list, const Block *block, const Images *images, Range tiles,
                            int64_t bytes) {
  const Tiling *tiling = &block->job->tiling;
  Place place = place_of(tiling, tiles.begin);
  int64_t skipped = images->side - 2;
  for (int64_t tile = tiles.begin; tile < tiles.end; tile++, next_place(tiling, &place)) {
    for (int64_t pixel = 0; pixel < 4; pixel++) {
      const char *at = find_pixel(images, place, skipped + pixel / 2, skipped + pixel % 2);
      for (int64_t done = 0; done < bytes && list->end < list->at + COUNT_OF(list->at);
           done += CHUNK_BYTES)
        *list->end++ = at + done;
    }
  }
}

// Multiplies each term of a strip, whose rows start at `left` and are `spacing` apart.
static void multiply_terms(Block *block, int rows, const char *left, int64_t spacing, int64_t step,
                           ChunkList *list) {
  const Contraction *job = block->job;
  Run run = {.units = range_size(block->depth)};
  Strip strip = block_strip(block);
  strip.rows = rows;
  strip.left_step = step;
  strip.runs = &run;
  strip.run_count = 1;
  int64_t steps = run.units * ceil_div(range_size(block->columns), block->panel_columns);
  int64_t room =
      min64(COUNT_OF(list->at), TERMS * steps / LEAST_CHUNK_INTERVAL) - (list->end - list->at);
  list->end = lookahead_take(&block->next_right, min64(room, block->chunks_per_strip), list->end);
  int64_t chunks = list->end - list->at;
  strip.chunks.interval = ceil_div(TERMS * steps, chunks + TERMS);

  int64_t left_stride = left_term_stride(job), sums_stride = sums_term_stride(job),
          bytes = block_bytes(block);
  for (int64_t term = 0; term < TERMS; term++, strip.panels += bytes) {
    for (int r = 0; r < rows; r++) {
      strip.left[r] = left + term * left_stride + r * spacing;
      strip.sums[r] = block->sums + term * sums_stride + r * job->block_columns * 4;
    }
    strip.chunks.next = list->at + chunks * term / TERMS;
    strip.chunks.end = list->at + chunks * (term + 1) / TERMS;
    block->kernels->multiply[ARITHMETIC_F32](&strip);
  }
}

// The convolution

static int64_t tap_offset(const Tiling *tiling, int tap) {
  return tap / 3 * tiling->taps[0].right + tap % 3 * tiling->taps[1].right;
}

// Packs the 9 taps where the first 9 terms will be, and expands them there.
static void pack_filter(Block *block) {
  const Contraction *job = block->job;
  int64_t depth = range_size(block->depth), count = range_size(block->columns);
  for (int64_t i = 0; i < count; i++)
    block->column_offsets[i] = (block->columns.begin + i) * job->columns.axes[0].right;
  Lines columns = {.kernels = block->kernels,
                   .format = job->right_format,
                   .offsets = block->column_offsets,
                   .count = count,
                   .step = job->depth.axes[0].right,
                   .runs = &(Run){block->depth.begin * job->depth.axes[0].right, 0, depth, depth},
                   .run_count = 1};
  for (int tap = 0; tap < 9; tap++) {
    columns.base = block->entry.right + tap_offset(&job->tiling, tap);
    pack_panels(&columns, block->panels + tap * block_bytes(block), block->panel_columns,
                block->panel_stride);
  }
  int64_t row_bytes = panel_row_bytes(block->kernels);
  Square square = {.bytes = depth * row_bytes,
                   .terms = block->panels,
                   .term_stride = block_bytes(block),
                   .panel_stride = row_bytes};
  for (int64_t i = 0; i < count; i += block->panel_columns, square.terms += block->panel_stride) {
    for (int tap = 0; tap < 9; tap++) square.pixels[tap] = square.terms + tap * square.term_stride;
    block->kernels->transform[TRANSFORM_FILTER](&square);
  }
}

static Lookahead filter_source(const Contraction *job, const char *right, Range columns,
                               Range depth) {
  Lookahead ahead = plain_blocks.source(job, right, columns, depth);
  ahead.planes *= 9;
  ahead.plane_stride = job->tiling.taps[1].right;
  return ahead;
}

static void multiply_tiles(Block *block, const Piece *piece, Range tiles, int64_t sums_row) {
  (void)piece, (void)sums_row;
  const Contraction *job = block->job;
  Images inputs = input_images(block, block->depth.begin), outputs = output_images(block);
  for (int rows; range_size(tiles) > 0 && checkpoint(); tiles.begin += rows) {
    rows = strip_rows(range_size(tiles));
    Range these = {tiles.begin, tiles.begin + rows};
    Range next = {these.end, min64(these.end + TILE_ROWS, tiles.end)};
    ChunkList list;
    list.end = list.at;
    list_new_pixels(&list, block, &inputs, next, range_size(block->depth) * 4);
    list_new_pixels(&list, block, &outputs, these, range_size(block->columns) * 4);
    expand_inputs(block, these, block->depth);
    multiply_terms(block, rows, block->packed_left, left_tile_stride(job), 4, &list);
    reduce_sums(block, TRANSFORM_OUTPUT, outputs, place_of(&job->tiling, these.begin), rows);
  }
}

const BlockKind winograd_blocks = {TERMS, carve_block, pack_filter, multiply_tiles, filter_source};

// The filter's gradient

static void pack_gradients(Block *block) {
  Images gradients = gradient_images(block);
  Square square = {.bytes = range_size(block->columns) * 4,
                   .terms = block->panels,
                   .term_stride = block_bytes(block),
                   .panel_stride = block->panel_stride};
  transform_tiles(block, TRANSFORM_GRADIENT, &gradients,
                  place_of(&block->job->tiling, block->depth.begin), range_size(block->depth),
                  &square, panel_row_bytes(block->kernels));
}

// The pixels from the first tile's row on, taken to be evenly spaced.
static Lookahead gradient_source(const Contraction *job, const char *right, Range columns,
                                 Range tiles) {
  const Tiling *tiling = &job->tiling;
  Place place = place_of(tiling, tiles.begin);
  right += place.image * tiling->images.right + place.corner[0] * tiling->pixels[0].right;
  return lookahead_of(right + columns.begin * 4, 4 * range_size(tiles) + 2 * place.corner[1],
                      tiling->pixels[1].right, range_size(columns) * 4);
}

static void multiply_channels(Block *block, const Piece *piece, Range channels, int64_t sums_row) {
  (void)piece, (void)sums_row;
  for (int64_t first = channels.begin; first < channels.end && checkpoint();
       first += GRADIENT_GROUP_ROWS) {
    int64_t count = min64(GRADIENT_GROUP_ROWS, channels.end - first);
    expand_inputs(block, block->depth, (Range){first, first + count});
    for (int done = 0, rows; done < count; done += rows) {
      rows = strip_rows(count - done);
      ChunkList list;
      list.end = list.at;
      multiply_terms(block, rows, block->packed_left + done * 4L, 4, left_tile_stride(block->job),
                     &list);
      reduce_sums(block, TRANSFORM_FILTER_GRADIENT, tap_images(block), (Place){first + done}, rows);
    }
  }
}

const BlockKind winograd_gradient_blocks = {TERMS, carve_block, pack_gradients, multiply_channels,
                                            gradient_source};
