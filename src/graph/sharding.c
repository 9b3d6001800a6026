#include "graph/sharding.h"

int64_t mesh_axes_size(MeshAxes axes) {
  int64_t size = 1;
  EACH (axis, axes) size *= axis->size;
  return size;
}

int64_t mesh_axes_index(MeshAxes axes, int64_t position) {
  int64_t index = 0;
  EACH (axis, axes) index = index * axis->size + position / axis->stride % axis->size;
  return index;
}

static bool is_below(MeshAxis low, MeshAxis high) {
  return high.stride % (low.stride * low.size) == 0;
}

// Whether no digit tells anything of another.
static bool mesh_axes_are_independent(MeshAxes axes) {
  for (int i = 0; i < axes.count; i++)
    for (int j = 0; j < i; j++)
      if (!is_below(axes.at[i], axes.at[j]) && !is_below(axes.at[j], axes.at[i])) return false;
  return true;
}

static MeshAxes axes_of_dim(const Sharding *sharding, int dim) {
  return dim < sharding->dims.count ? sharding->dims.at[dim].axes : (MeshAxes){0};
}

// Those of the first `rank` dimensions, then the unreduced ones.
static MeshAxes used_axes(Arena *arena, const Sharding *sharding, int rank) {
  MeshAxes all = {0};
  for (int i = 0; i <= rank; i++) {
    MeshAxes axes = i < rank ? axes_of_dim(sharding, i) : sharding->unreduced;
    EACH (axis, axes) PUSH(arena, &all, *axis);
  }
  return all;
}

static bool is_permutation(Arena *arena, Ints ints) {
  bool *seen = NEW(arena, bool, ints.count);
  EACH (value, ints) {
    if (*value < 0 || *value >= ints.count || seen[*value]) return false;
    seen[*value] = true;
  }
  return true;
}

const char *sharding_fault(Arena *arena, const Sharding *sharding, int rank) {
  if (sharding->dims.count && sharding->dims.count != rank)
    return arena_format(arena, "expected a sharding of %d dimensions, found one of %d", rank,
                        sharding->dims.count);
  if (!mesh_axes_are_independent(used_axes(arena, sharding, rank)) ||
      !mesh_axes_are_independent(sharding->replicated))
    return "expected a sharding to use each axis of the mesh at most once, found one twice";
  if (!is_permutation(arena, sharding->partitions))
    return "expected a sharding to name each partition once, found others";
  return NULL;
}

TileGrid sharding_to_grid(Arena *arena, const Sharding *sharding, int rank, int partition_count) {
  TileGrid grid = {.unreduced = mesh_axes_size(sharding->unreduced)};
  for (int i = 0; i < rank; i++) PUSH(arena, &grid.dims, mesh_axes_size(axes_of_dim(sharding, i)));
  MeshAxes all = used_axes(arena, sharding, rank);
  grid.replicated = partition_count / mesh_axes_size(all);
  grid.partitions = LIST_NEW(arena, Ints, partition_count);
  int64_t *copies = NEW(arena, int64_t, mesh_axes_size(all));
  for (int position = 0; position < partition_count; position++) {
    int64_t tile = mesh_axes_index(all, position);
    grid.partitions.at[tile * grid.replicated + copies[tile]++] =
        sharding->partitions.count ? sharding->partitions.at[position] : position;
  }
  return grid;
}

// Reads the digits off the `size` entries of a grid that are `step` apart, from its first corner.
static MeshAxes guess_axes(Arena *arena, const int64_t *corners, int64_t size, int64_t step) {
  MeshAxes minor_first = {0}, axes = {0};
  while (size > 1) {
    MeshAxis axis = {corners[step], 2};
    while (axis.size < size && corners[axis.size * step] == axis.size * axis.stride) axis.size++;
    if (!axis.stride || size % axis.size) return axes;
    PUSH(arena, &minor_first, axis);
    size /= axis.size;
    step *= axis.size;
  }
  for (int i = minor_first.count - 1; i >= 0; i--) PUSH(arena, &axes, minor_first.at[i]);
  return axes;
}

// The grid with every entry replaced by the lowest along `loose`.
static Ints lowest_along(Arena *arena, Ints partitions, int64_t size, int64_t step) {
  Ints lowest = ints_copy(arena, partitions);
  for (int i = 0; i < lowest.count; i++) {
    int64_t first = i - i / step % size * step;
    lowest.at[first] = min64(lowest.at[first], partitions.at[i]);
  }
  return lowest;
}

static bool axes_fit(MeshAxes axes, Ints partitions, int64_t size, int64_t step) {
  EACH (axis, axes)
    if (partitions.count % (axis->stride * axis->size)) return false;
  for (int i = 0; i < partitions.count; i++)
    if (mesh_axes_index(axes, partitions.at[i]) != i / step % size) return false;
  return true;
}

MeshAxes *axes_of_grid(Arena *arena, Ints dims, Ints partitions, int loose, Ints *order) {
  Ints steps = ints_strides(arena, dims), corners = partitions;
  if (loose >= 0) corners = lowest_along(arena, partitions, dims.at[loose], steps.at[loose]);
  MeshAxes *axes = NEW(arena, MeshAxes, dims.count), all = {0};
  bool fits = true;
  for (int i = 0; i < dims.count && fits; i++) {
    if (i == loose || dims.at[i] == 1) continue;
    axes[i] = guess_axes(arena, corners.at, dims.at[i], steps.at[i]);
    fits = axes_fit(axes[i], partitions, dims.at[i], steps.at[i]);
    EACH (axis, axes[i]) PUSH(arena, &all, *axis);
  }
  *order = NO_INTS;
  if (fits && mesh_axes_are_independent(all)) return axes;
  *order = partitions;
  for (int i = 0; i < dims.count; i++) {
    axes[i] = (MeshAxes){0};
    if (i != loose && dims.at[i] > 1) PUSH(arena, &axes[i], (MeshAxis){steps.at[i], dims.at[i]});
  }
  return axes;
}

static void encode_axes(Arena *arena, Ints *code, MeshAxes axes) {
  PUSH(arena, code, axes.count);
  EACH (axis, axes) {
    PUSH(arena, code, axis->stride);
    PUSH(arena, code, axis->size);
  }
}

Ints sharding_encode(Arena *arena, const Sharding *sharding) {
  Ints code = NO_INTS;
  PUSH(arena, &code, sharding->dims.count);
  EACH (dim, sharding->dims) {
    PUSH(arena, &code, dim->is_open);
    PUSH(arena, &code, dim->priority);
    encode_axes(arena, &code, dim->axes);
  }
  encode_axes(arena, &code, sharding->replicated);
  encode_axes(arena, &code, sharding->unreduced);
  return ints_join(arena, code, sharding->partitions);
}

typedef struct {
  Arena *arena;
  Ints code;
  int next;
  bool is_bad;
} Decoder;

static int64_t decode_int(Decoder *d, int64_t lowest) {
  int64_t value = d->next < d->code.count ? d->code.at[d->next++] : -1;
  d->is_bad |= value < lowest || value > MOST_PARTITIONS;
  return d->is_bad ? lowest : value;
}

static MeshAxes decode_axes(Decoder *d) {
  MeshAxes axes = {0};
  for (int64_t left = decode_int(d, 0); left && !d->is_bad; left--) {
    int64_t stride = decode_int(d, 1);
    PUSH(d->arena, &axes, (MeshAxis){stride, decode_int(d, 2)});
  }
  return axes;
}

const Sharding *node_sharding(Arena *arena, const Node *node) {
  Ints code = node_ints(node, ATTR_SHARDING);
  Decoder d = {arena, code};
  Sharding *sharding = NEW(arena, Sharding, 1);
  for (int64_t left = decode_int(&d, 0); left && !d.is_bad; left--) {
    DimSharding dim = {.is_open = decode_int(&d, 0)};
    dim.priority = (int)decode_int(&d, 0);
    dim.axes = decode_axes(&d);
    PUSH(arena, &sharding->dims, dim);
  }
  sharding->replicated = decode_axes(&d);
  sharding->unreduced = decode_axes(&d);
  if (d.is_bad) return NULL;
  sharding->partitions = (Ints){code.at + d.next, code.count - d.next};
  return sharding;
}
