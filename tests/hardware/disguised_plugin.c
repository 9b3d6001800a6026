// Our own plugin, made to look like those that the tests cannot have. $DISGUISE chooses:
//   old      a table that ends early, with traps where the later slots would be
//   new      a later version with a longer table
//   ancient  a version from before structures could grow
//   libtpu   compiles for topologies, and prints what it is asked
#include "pjrt/abi.h"
#include "systolic_status.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXTRA_SLOTS = 16 };

static const PJRT_Api *ours;
static struct {
  PJRT_Api api;
  void *later[EXTRA_SLOTS];
} table;

static void trap(void) { abort(); }

static void end_table_at(size_t size) {
  table.api.struct_size = size;
  for (size_t at = size; at < sizeof table; at += sizeof(void *))
    memcpy((char *)&table + at, (void *)&(void (*)(void)){trap}, sizeof(void *));
}

static void print_option(const PJRT_NamedValue *option) {
  printf(" %.*s=", (int)option->name_size, option->name);
  if (option->type == PJRT_NamedValue_kString)
    printf("'%.*s'", (int)option->value_size, option->string_value);
  if (option->type == PJRT_NamedValue_kInt64) printf("%ld", (long)option->int64_value);
  if (option->type == PJRT_NamedValue_kFloat) printf("%.2f", option->float_value);
  if (option->type == PJRT_NamedValue_kBool) printf("%s", option->bool_value ? "yes" : "no");
  for (size_t i = 0; option->type == PJRT_NamedValue_kInt64List && i < option->value_size; i++)
    printf("%s%ld", i ? "," : "", (long)option->int64_array_value[i]);
}

// One client of virtual devices stands behind the topology.
static PJRT_Client *client;

static PJRT_Error *create_topology(void *erased) {
  PJRT_TopologyDescription_Create_Args *args = erased;
  printf("topology %.*s", (int)args->topology_name_size, args->topology_name);
  for (size_t i = 0; i < args->num_options; i++) print_option(&args->create_options[i]);
  putchar('\n');
  PJRT_NamedValue device = {sizeof device, .name = "device", .name_size = strlen("device"),
                            .string_value = args->topology_name,
                            .value_size = args->topology_name_size};
  PJRT_Client_Create_Args create = {sizeof create, NULL, &device, 1};
  PJRT_Error *error = ours->PJRT_Client_Create(&create);
  if (error) return error;
  client = create.client;
  PJRT_Client_TopologyDescription_Args topology = {sizeof topology, NULL, client};
  error = ours->PJRT_Client_TopologyDescription(&topology);
  args->topology = topology.topology;
  return error;
}

static PJRT_Error *destroy_topology(void *erased) {
  (void)erased;
  return ours->PJRT_Client_Destroy(
      &(PJRT_Client_Destroy_Args){sizeof(PJRT_Client_Destroy_Args), NULL, client});
}

static PJRT_Error *compile_for_topology(void *erased) {
  PJRT_Compile_Args *args = erased;
  PJRT_Client_Compile_Args compile = {sizeof compile,
                                      NULL,
                                      client,
                                      args->program,
                                      args->compile_options,
                                      args->compile_options_size};
  PJRT_Error *error = ours->PJRT_Client_Compile(&compile);
  if (error) return error;
  PJRT_LoadedExecutable_GetExecutable_Args get = {sizeof get, NULL, compile.executable};
  error = ours->PJRT_LoadedExecutable_GetExecutable(&get);
  if (error) return error;
  args->executable = get.executable;
  return ours->PJRT_LoadedExecutable_Destroy(&(PJRT_LoadedExecutable_Destroy_Args){
      sizeof(PJRT_LoadedExecutable_Destroy_Args), NULL, compile.executable});
}

static void pose_as_libtpu(void) {
  const char *skips = getenv("TPU_SKIP_MDS_QUERY");
  printf("loaded with TPU_SKIP_MDS_QUERY=%s\n", skips ? skips : "");
  table.api.PJRT_TopologyDescription_Create = create_topology;
  table.api.PJRT_TopologyDescription_Destroy = destroy_topology;
  table.api.PJRT_Compile = compile_for_topology;
}

SY_API const PJRT_Api *GetPjrtApi(void) {
  void *library = dlopen(OWN_PLUGIN, RTLD_LAZY);
  const char *disguise = getenv("DISGUISE");
  if (!library || !disguise) return NULL;
  ours = ((const PJRT_Api *(*)(void))dlsym(library, "GetPjrtApi"))();
  table.api = *ours;
  int *minor = &table.api.pjrt_api_version.minor_version;
  if (!strcmp(disguise, "old")) {
    *minor = 30;
    end_table_at(offsetof(PJRT_Api, PJRT_Executable_OutputElementTypes));
  } else if (!strcmp(disguise, "new")) {
    *minor = 999;
    end_table_at(sizeof table.api);
    table.api.struct_size = sizeof table;
  } else if (!strcmp(disguise, "ancient")) {
    *minor = 10;
  } else {
    pose_as_libtpu();
  }
  return &table.api;
}
