// Shardy's meshes, shardings and ops, and mhlo.sharding. A program for one partition is imported
// without them: its values keep their global shapes, so they do not change what it computes.
#include "formats/mlir/importer.h"

#include <string.h>

typedef struct {
  LIST(const char *) names;
  Ints sizes;
  Ints partitions; // Its device_ids.
} NamedMesh;

static bool is_partitioned(const Import *im) { return im->scope->importer->partition_count > 1; }

static MlirAttrs items_of(const Import *im, const MlirAttr *attr, const char *name) {
  const MlirAttr *array = mlir_field(attr, name);
  return array ? import_kind(im, name, array, MLIR_ARRAY)->items : (MlirAttrs){0};
}

static int64_t integer_of(const Import *im, const MlirAttr *attr, const char *name,
                          int64_t lowest) {
  int64_t value = import_kind(im, name, mlir_field(attr, name), MLIR_INTEGER)->integer;
  if (value < lowest || value > MOST_PARTITIONS)
    import_fail(im, SY_INVALID_ARGUMENT, "expected a %s from %lld to %d, found %lld", name,
                (long long)lowest, MOST_PARTITIONS, (long long)value);
  return value;
}

static const char *name_of(const Import *im, const MlirAttr *axis) {
  return import_kind(im, "an axis", mlir_field(axis, "name"), MLIR_STRING)->text.at;
}

// `attr` is a mesh, or the name of one.
static NamedMesh import_mesh(const Import *im, const MlirAttr *attr) {
  if (attr && (attr->kind == MLIR_SYMBOL || attr->kind == MLIR_STRING))
    attr = table_get(&im->scope->importer->meshes, attr->text.at, attr->text.size);
  MlirAttrs axes = items_of(im, import_kind(im, "the mesh", attr, MLIR_STRUCT), "axes");
  NamedMesh mesh = {.partitions = import_ints(im, "device_ids", mlir_field(attr, "device_ids"))};
  EACH (axis, axes) {
    PUSH(im->arena, &mesh.names, name_of(im, *axis));
    PUSH(im->arena, &mesh.sizes, integer_of(im, *axis, "size", 1));
    if (mesh.sizes.count > MOST_RANK || ints_product(mesh.sizes) > MOST_PARTITIONS)
      import_fail(im, SY_UNIMPLEMENTED, "expected a mesh of at most %d axes and %d devices",
                  MOST_RANK, MOST_PARTITIONS);
  }
  return mesh;
}

static MeshAxis find_axis(const Import *im, const NamedMesh *mesh, const char *name) {
  int64_t stride = 1;
  for (int i = mesh->names.count - 1; i >= 0; stride *= mesh->sizes.at[i--])
    if (!strcmp(mesh->names.at[i], name)) return (MeshAxis){stride, mesh->sizes.at[i]};
  import_fail(im, SY_INVALID_ARGUMENT, "expected an axis of the mesh, found \"%s\"", name);
}

static MeshAxes import_axes(const Import *im, const NamedMesh *mesh, MlirAttrs references) {
  MeshAxes axes = {0};
  EACH (reference, references) {
    bool is_name = (*reference)->kind == MLIR_STRING;
    MeshAxis axis = find_axis(im, mesh, is_name ? (*reference)->text.at : name_of(im, *reference));
    const MlirAttr *part = mlir_field(*reference, "sub_axis_info");
    if (part) {
      int64_t size = integer_of(im, part, "size", 1),
              end = size * integer_of(im, part, "pre_size", 1);
      if (axis.size % end)
        import_fail(im, SY_INVALID_ARGUMENT, "expected a part of \"%s\", whose size is %lld",
                    name_of(im, *reference), (long long)axis.size);
      axis = (MeshAxis){axis.stride * (axis.size / end), size};
    }
    if (axis.size > 1) PUSH(im->arena, &axes, axis);
  }
  return axes;
}

// The position at which `axes` have the digits of `index`, and all other axes have zero.
static int64_t position_along(MeshAxes axes, int64_t index) {
  int64_t position = 0;
  for (int i = axes.count - 1; i >= 0; index /= axes.at[i--].size)
    position += index % axes.at[i].size * axes.at[i].stride;
  return position;
}

Ints import_mesh_groups(const Import *im, const MlirAttr *groups, int64_t *out_group_size) {
  NamedMesh mesh = import_mesh(im, mlir_field(groups, "mesh"));
  MeshAxes axes = import_axes(im, &mesh, items_of(im, groups, "axes"));
  const char *fault = sharding_fault(im->arena, &(Sharding){.replicated = axes}, 0);
  if (fault) import_fail(im, SY_INVALID_ARGUMENT, "the replica groups: %s", fault);
  int64_t count = ints_product(mesh.sizes);
  if (mesh.partitions.count && mesh.partitions.count != count)
    import_fail(im, SY_INVALID_ARGUMENT, "expected %lld device_ids, found %d", (long long)count,
                mesh.partitions.count);
  *out_group_size = mesh_axes_size(axes);
  Ints positions = NO_INTS;
  for (int64_t first = 0; first < count; first++)
    for (int64_t i = 0; mesh_axes_index(axes, first) == 0 && i < *out_group_size; i++)
      PUSH(im->arena, &positions, first + position_along(axes, i));
  return mesh.partitions.count ? ints_pick(im->arena, mesh.partitions, positions) : positions;
}

static Ints import_order(const Import *im, const NamedMesh *mesh) {
  int64_t size = ints_product(mesh->sizes);
  int count = im->scope->importer->partition_count;
  if (size == 1) return NO_INTS;
  if (size != count)
    import_fail(im, SY_INVALID_ARGUMENT, "expected a mesh of %d devices, found one of %lld", count,
                (long long)size);
  if (mesh->partitions.count && mesh->partitions.count != count)
    import_fail(im, SY_INVALID_ARGUMENT, "expected %d device_ids, found %d", count,
                mesh->partitions.count);
  return ints_are_identity(mesh->partitions) ? NO_INTS : mesh->partitions;
}

static Annotation import_sharding(const Import *im, const MlirAttr *attr) {
  NamedMesh mesh = import_mesh(im, mlir_field(attr, "mesh_or_ref"));
  Sharding *sharding = NEW(im->arena, Sharding, 1);
  if (!mesh.names.count && mesh.partitions.count == 1)
    return (Annotation){sharding, true, mesh.partitions.at[0]};
  const MlirAttr *reduction = mlir_field(attr, "reduction_op");
  if (reduction &&
      (reduction->kind == MLIR_INTEGER ? reduction->integer : !bytes_spell(reduction->text, "sum")))
    import_fail(im, SY_UNIMPLEMENTED, "only sums may be left unreduced");
  MlirAttrs dims = items_of(im, attr, "dim_shardings");
  EACH (dim, dims) {
    DimSharding own = {import_axes(im, &mesh, items_of(im, *dim, "axes")),
                       !integer_of(im, *dim, "is_closed", 0)};
    if (mlir_field(*dim, "priority")) own.priority = (int)integer_of(im, *dim, "priority", 0);
    PUSH(im->arena, &sharding->dims, own);
  }
  sharding->replicated = import_axes(im, &mesh, items_of(im, attr, "replicated_axes"));
  sharding->unreduced = import_axes(im, &mesh, items_of(im, attr, "unreduced_axes"));
  sharding->partitions = import_order(im, &mesh);
  return (Annotation){sharding};
}

// `attr` is one of Shardy's shardings, a list of them, or NULL.
static Annotations import_shardings(const Import *im, const MlirAttr *attr) {
  Annotations annotations = {0};
  if (!attr || !is_partitioned(im)) return annotations;
  MlirAttrs items = attr->kind == MLIR_ARRAY ? attr->items : (MlirAttrs){&attr, 1};
  EACH (item, items) PUSH(im->arena, &annotations, import_sharding(im, *item));
  return annotations;
}

Annotations import_annotations(const Import *im, MlirFields attrs) {
  if (!is_partitioned(im)) return (Annotations){0};
  const MlirAttr *shardy = mlir_find(attrs, "sdy.sharding"),
                 *xla = mlir_find(attrs, "mhlo.sharding");
  if (shardy || !xla || !import_kind(im, "mhlo.sharding", xla, MLIR_STRING)->text.size)
    return import_shardings(im, shardy);
  HloScanner s = hlo_scanner(im->arena, xla->text, "mhlo.sharding");
  return read_annotations(&s, im->scope->importer->partition_count);
}

Annotations import_port_annotations(const Import *im, const char *list, int index) {
  const MlirAttr *attrs = mlir_item(mlir_find(im->op->attrs, list), index);
  bool has_fields = attrs && attrs->kind == MLIR_DICTIONARY;
  return import_annotations(im, has_fields ? attrs->fields : (MlirFields){0});
}

Nodes import_constraint(Import *im) {
  const MlirAttr *attr = mlir_find(im->op->attrs, "sharding");
  if (!attr) attr = mlir_find(im->op->attrs, "out_sharding");
  return build_annotated(im->b, im->operands, import_shardings(im, attr));
}

Nodes import_named_computation(Import *im) {
  Annotations ins = import_shardings(im, mlir_find(im->op->attrs, "in_shardings"));
  Annotations outs = import_shardings(im, mlir_find(im->op->attrs, "out_shardings"));
  im->operands = build_annotated(im->b, im->operands, ins);
  return build_annotated(im->b, import_in_place(im), outs);
}

static MeshAxes only_among(Arena *arena, MeshAxes axes, MeshAxes manual) {
  MeshAxes kept = {0};
  EACH (axis, axes)
    EACH (other, manual)
      if (axis->stride == other->stride && axis->size == other->size) PUSH(arena, &kept, *axis);
  return kept;
}

// Takes values into or out of manual code, under the constraints that `list` names.
static Nodes cross_boundary(Import *im, Op op, Nodes values, const char *list, MeshAxes manual) {
  Annotations annotations = import_shardings(im, mlir_find(im->op->attrs, list));
  if (op == OP_TO_LOCAL) values = build_annotated(im->b, values, annotations);
  values = nodes_copy(im->arena, values);
  for (int i = 0; i < values.count; i++) {
    const Sharding *whole = annotated_sharding(im->arena, im->op->source, annotations, i,
                                               values.count, values.at[i]->shape);
    if (!whole) continue;
    Sharding boundary = {
        .replicated = manual, only_among(im->arena, whole->unreduced, manual), whole->partitions};
    EACH (dim, whole->dims)
      PUSH(im->arena, &boundary.dims, (DimSharding){only_among(im->arena, dim->axes, manual)});
    values.at[i] = build_boundary(im->b, op, values.at[i], &boundary);
  }
  return op == OP_TO_LOCAL ? values : build_annotated(im->b, values, annotations);
}

static MeshAxes import_manual_axes(const Import *im) {
  const MlirAttr *names = mlir_find(im->op->attrs, "manual_axes");
  static const char *const lists[] = {"in_shardings", "out_shardings"};
  for (int i = 0; i < COUNT_OF(lists) && names; i++) {
    const MlirAttr *sharding;
    for (int k = 0; (sharding = mlir_item(mlir_find(im->op->attrs, lists[i]), k)); k++) {
      NamedMesh mesh = import_mesh(im, mlir_field(sharding, "mesh_or_ref"));
      if (mesh.names.count)
        return import_axes(im, &mesh, import_kind(im, "manual_axes", names, MLIR_ARRAY)->items);
    }
  }
  return (MeshAxes){0};
}

Nodes import_manual_computation(Import *im) {
  MeshAxes manual = import_manual_axes(im);
  if (manual.count && !is_partitioned(im))
    import_fail(im, SY_INVALID_ARGUMENT,
                "needs several devices, but the module's mhlo.num_partitions is 1");
  im->operands = cross_boundary(im, OP_TO_LOCAL, im->operands, "in_shardings", manual);
  return cross_boundary(im, OP_TO_GLOBAL, import_in_place(im), "out_shardings", manual);
}
