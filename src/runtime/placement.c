#include "runtime/placement.h"

#include "spmd/spmd.h"
#include "tpu/lower.h"
#include "tpu/search.h"

static Port *replicate_unsharded(Arena *arena, const Port *ports, int count) {
  static const Sharding replicated;
  Port *copy = arena_copy(arena, ports, (size_t)count * sizeof *ports);
  for (int i = 0; i < count; i++)
    if (!copy[i].sharding) copy[i].sharding = &replicated;
  return copy;
}

Module partition_module(const Module *module, const sy_compile_options *asked,
                        const CompileOptions *options) {
  if (module->replica_count > MOST_PARTITIONS)
    fail(module->arena, SY_UNIMPLEMENTED, "expected at most %d replicas, found %d", MOST_PARTITIONS,
         module->replica_count);
  if (module->partition_count == 1) return *module;
  Module fixed = *module;
  const Function *entry = module->entry;
  if (asked->replicate_parameters)
    fixed.parameters = replicate_unsharded(fixed.arena, fixed.parameters, entry->parameters.count);
  if (asked->replicate_results)
    fixed.results = replicate_unsharded(fixed.arena, fixed.results, entry->results.count);
  return spmd_partition(&fixed, options);
}

sy_device **choose_devices(Arena *arena, sy_client *client, int replicas, int partitions,
                           const sy_compile_options *asked) {
  long long count = (long long)replicas * partitions;
  if (asked->devices ? asked->device_count != count : client->device_count < count)
    fail(arena, SY_INVALID_ARGUMENT,
         "the program needs %lld devices (%d replicas x %d partitions), but has %d%s", count,
         replicas, partitions, asked->devices ? asked->device_count : client->device_count,
         client->connection ? "" : arena_format(arena, "; try host-%lld", count));
  sy_device **devices = NEW(arena, sy_device *, count);
  bool *taken = NEW(arena, bool, asked->devices ? client->device_count : 0);
  int share = client->device_count / client->ranks.count;
  int first = count <= share ? client->ranks.rank * share : 0;
  for (int i = 0; i < count; i++) {
    int id = asked->devices ? asked->devices[i] : first + i;
    if (id < 0 || id >= client->device_count)
      fail(arena, SY_INVALID_ARGUMENT, "there is no device %d among the %d here", id,
           client->device_count);
    if (asked->devices && taken[id])
      fail(arena, SY_INVALID_ARGUMENT, "device %d is named twice", id);
    if (asked->devices) taken[id] = true;
    devices[i] = &client->devices[id];
  }
  return devices;
}

Placement place_module(sy_client *client, const Module *module, const sy_compile_options *asked,
                       const CompileOptions *options) {
  if (asked->auto_shard)
    module = shard_automatically(module, client->slice,
                                 asked->devices ? asked->device_count : client->device_count);
  sy_device **devices =
      choose_devices(module->arena, client, module->replica_count, module->partition_count, asked);
  Placement placement = {module, partition_module(module, asked, options), devices};
  if (!client->slice) return placement;
  const Chip *chip = &client->slice->chip;
  Module lowered = tpu_lower(&placement.local, chip);
  Estimate estimate = tpu_estimate(&placement.local, client->slice);
  placement.hbm = estimate.hbm;
  placement.time = (RunTime){estimate.cost.seconds, estimate.cost.link};
  if (placement.hbm.peak > chip->usable_hbm_bytes)
    arena_raise(module->arena, hbm_exhausted(chip, placement.hbm.peak, placement.hbm.buffers));
  placement.local = lowered;
  return placement;
}
