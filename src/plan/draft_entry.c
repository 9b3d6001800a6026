// Drafting the entry function, on the memory of the caller's parameters and results.
#include "plan/scope.h"

// Pairs each parameter that may be donated with a result of its size: the one that it names, or
// else the first free one of its shape.
static int *pair_aliases(const Module *module) {
  const Function *entry = module->entry;
  int *aliases = NEW(module->arena, int, entry->results.count);
  for (int r = 0; r < entry->results.count; r++) aliases[r] = NO_ALIAS;
  for (int p = 0; p < entry->parameters.count; p++) {
    int r = module->parameters[p].alias;
    if (r >= 0 && r < entry->results.count && aliases[r] == NO_ALIAS &&
        shape_bytes(entry->results.at[r]->shape) == shape_bytes(entry->parameters.at[p]->shape))
      aliases[r] = p;
  }
  for (int p = 0; p < entry->parameters.count; p++) {
    for (int r = 0; module->parameters[p].alias == ANY_ALIAS && r < entry->results.count; r++) {
      if (aliases[r] != NO_ALIAS ||
          !shape_equal(entry->results.at[r]->shape, entry->parameters.at[p]->shape))
        continue;
      aliases[r] = p;
      break;
    }
  }
  return aliases;
}

static Storage *port_storage(PlanDraft *draft, Area area, Nodes nodes, int index) {
  Storage *storage = storage_new(draft, area, shape_bytes(nodes.at[index]->shape));
  storage->index = index;
  return storage;
}

PlanDraft plan_draft(const Module *module, const CompileOptions *options) {
  Arena *arena = module->arena;
  const Function *entry = module->entry;
  PlanDraft draft = {arena,
                     options,
                     .result_aliases = pair_aliases(module),
                     .parameter_count = entry->parameters.count,
                     .result_count = entry->results.count,
                     .runs = 1};
  Value *arguments = NEW(arena, Value, entry->parameters.count);
  bool *writable = NEW(arena, bool, entry->parameters.count);
  Storage **destinations = NEW(arena, Storage *, entry->results.count);
  for (int p = 0; p < entry->parameters.count; p++)
    arguments[p].storage = port_storage(&draft, AREA_PARAMETER, entry->parameters, p);
  for (int r = 0; r < entry->results.count; r++) {
    int p = draft.result_aliases[r];
    if (p != NO_ALIAS) writable[p] = true;
    destinations[r] =
        p == NO_ALIAS ? port_storage(&draft, AREA_RESULT, entry->results, r) : arguments[p].storage;
  }
  draft_function(&draft, entry, (Call){arguments, writable, destinations});
  return draft;
}
