#include "spmd/spmd.h"

#include "spmd/compress.h"
#include "spmd/merge.h"
#include "spmd/partition.h"

// The shardings of a program. Manual code can run only on a mesh that fits it, so it comes first.
typedef struct {
  const Module *module;
  Table seen;
  Shardings manual, others;
} Census;

static void check_axes(const Census *census, Source source, MeshAxes axes) {
  EACH (axis, axes)
    if (census->module->partition_count % (axis->stride * axis->size))
      fail_at(census->module->arena, source, SY_INVALID_ARGUMENT,
              "expected a sharding for %d partitions, found one for a multiple of %lld",
              census->module->partition_count, (long long)axis->stride * axis->size);
}

static void count_sharding(Census *census, Shardings *list, const Sharding *sharding,
                           Source source) {
  int count = census->module->partition_count;
  EACH (dim, sharding->dims) check_axes(census, source, dim->axes);
  check_axes(census, source, sharding->replicated);
  check_axes(census, source, sharding->unreduced);
  if (sharding->partitions.count && sharding->partitions.count != count)
    fail_at(census->module->arena, source, SY_INVALID_ARGUMENT,
            "expected a sharding for %d partitions, found one for %d", count,
            sharding->partitions.count);
  PUSH(census->module->arena, list, sharding);
}

static void count_function(Census *census, const Function *function) {
  Arena *arena = census->module->arena;
  if (!table_add_address(arena, &census->seen, function)) return;
  EACH (item, function->nodes) {
    const Node *node = *item;
    EACH (region, node->regions) count_function(census, *region);
    int64_t partition = node_int(node, ATTR_PARTITION);
    if (partition < 0 || partition >= census->module->partition_count)
      fail_node(arena, node, SY_INVALID_ARGUMENT, "expected a partition below %d, found %lld",
                census->module->partition_count, (long long)partition);
    Ints code = node_ints(node, ATTR_SHARDING);
    if (!code.count) continue;
    if (node->op != OP_CONSTRAIN)
      count_sharding(census, &census->manual, node_sharding(arena, node), node->source);
    else if (table_add(arena, &census->seen, code.at, (size_t)code.count * sizeof *code.at))
      count_sharding(census, &census->others, node_sharding(arena, node), node->source);
  }
}

static Shardings count_ports(Census *census, const Port *ports, Nodes nodes) {
  Shardings shardings = LIST_NEW(census->module->arena, Shardings, nodes.count);
  for (int i = 0; i < nodes.count; i++) {
    shardings.at[i] = ports[i].sharding;
    if (ports[i].sharding)
      count_sharding(census, &census->others, ports[i].sharding, nodes.at[i]->source);
  }
  return shardings;
}

static Port *ports_with(Arena *arena, const Port *ports, Shardings shardings) {
  Port *copy = NEW(arena, Port, shardings.count);
  for (int i = 0; i < shardings.count; i++) {
    copy[i] = ports[i];
    copy[i].sharding = shardings.at[i];
  }
  return copy;
}

// A result can take over a parameter's memory only if their shards are alike. A parameter whose
// size no result has stays the caller's.
static void settle_aliases(Module *module) {
  const Function *entry = module->entry;
  Table sizes = {0};
  EACH (result, entry->results)
    table_add(module->arena, &sizes, &(int64_t){shape_bytes((*result)->shape)}, sizeof(int64_t));
  for (int i = 0; i < entry->parameters.count; i++) {
    Shape shape = entry->parameters.at[i]->shape;
    int *alias = &module->parameters[i].alias;
    if (*alias >= 0 &&
        (*alias >= entry->results.count || !shape_equal(shape, entry->results.at[*alias]->shape)))
      *alias = ANY_ALIAS;
    if (!table_get(&sizes, &(int64_t){shape_bytes(shape)}, sizeof(int64_t))) *alias = NO_ALIAS;
  }
}

Module spmd_partition(const Module *module, const CompileOptions *options) {
  Arena *arena = module->arena;
  if ((int64_t)module->partition_count * module->replica_count > MOST_PARTITIONS)
    fail(arena, SY_UNIMPLEMENTED, "expected at most %d devices, found %d x %d", MOST_PARTITIONS,
         module->replica_count, module->partition_count);
  Census census = {module};
  Shardings parameters = count_ports(&census, module->parameters, module->entry->parameters);
  Shardings results = count_ports(&census, module->results, module->entry->results);
  count_function(&census, module->entry);
  EACH (sharding, census.others) PUSH(arena, &census.manual, *sharding);
  Mesh mesh = mesh_for(module, census.manual);

  Module local = *module;
  local.entry = partition(&(Partitioner){&mesh}, module->entry, parameters, results);
  if (options->gradient_compression)
    local.entry = compress_gradients(&local, options->gradient_compression);
  local.entry = merge_all_reduces(arena, local.entry);
  local.parameters = ports_with(arena, module->parameters, parameters);
  local.results = ports_with(arena, module->results, results);
  settle_aliases(&local);
  return local;
}
