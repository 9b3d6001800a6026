#include "tpu/discovery.h"

#include "base/text.h"

#include <ctype.h>
#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { GOOGLE = 0x1ae0, ANY_SUBSYSTEM = -1 };

static const struct {
  const char *chip;
  long device, subsystem;
} pci_ids[] = {
    {"v2", 0x27, 0x4e},           {"v3", 0x27, 0x4f},           {"v4", 0x5e, ANY_SUBSYSTEM},
    {"v5e", 0x63, ANY_SUBSYSTEM}, {"v5p", 0x62, ANY_SUBSYSTEM}, {"v6e", 0x6f, ANY_SUBSYSTEM},
    {"7x", 0x76, ANY_SUBSYSTEM},
};

static const char VIRTUAL_ADVICE[] = "for a virtual TPU, name a slice such as v5e-8 or v4-32, or "
                                     "set TPU_ACCELERATOR_TYPE and use the device \"virtual\"";

// NULL if it is unset or empty.
static const char *variable(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

static const char *root(void) {
  return variable("SYSTOLIC_SYSROOT") ? getenv("SYSTOLIC_SYSROOT") : "";
}

typedef LIST(const char *) Paths;

typedef struct {
  Arena *arena;
  glob_t found;
  Paths paths;
} Listing;

static void keep_paths(void *context) {
  Listing *listing = context;
  for (size_t i = 0; i < listing->found.gl_pathc; i++)
    PUSH(listing->arena, &listing->paths,
         arena_format(listing->arena, "%s", listing->found.gl_pathv[i]));
}

// What matches `pattern` within `folder`, sorted.
static Paths list_paths(Arena *arena, const char *folder, const char *pattern) {
  Text whole = {arena};
  for (const char *c = folder; *c; c++)
    text_format(&whole, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
  text_format(&whole, "/%s", pattern);
  Listing listing = {arena};
  if (glob(text_string(&whole), 0, NULL, &listing.found)) return listing.paths;
  sy_status status = arena_guard(arena, keep_paths, &listing);
  globfree(&listing.found);
  arena_require(arena, status);
  return listing.paths;
}

// Chips

// -1 if it cannot be read.
static long read_id(Arena *arena, const char *folder, const char *name) {
  FILE *file = fopen(arena_format(arena, "%s/%s", folder, name), "re");
  if (!file) return -1;
  char text[32];
  long id = fgets(text, sizeof text, file) ? strtol(text, NULL, 16) : -1;
  fclose(file);
  return id;
}

static const Chip *identify(Arena *arena, const char *folder) {
  if (read_id(arena, folder, "vendor") != GOOGLE) return NULL;
  long device = read_id(arena, folder, "device");
  long subsystem = read_id(arena, folder, "subsystem_device");
  for (int i = 0; i < COUNT_OF(pci_ids); i++)
    if (pci_ids[i].device == device &&
        (pci_ids[i].subsystem == ANY_SUBSYSTEM || pci_ids[i].subsystem == subsystem))
      return chip_parse(&(const char *){pci_ids[i].chip});
  return NULL;
}

// Chips since v5 are reached through their IOMMU group.
static const char *device_file(Arena *arena, const char *folder, const AttachedChip *chip) {
  const char *path = arena_format(arena, "/dev/accel%d", chip->index);
  if (chip->chip->generation >= 5) {
    char group[PATH_MAX] = "";
    if (readlink(arena_format(arena, "%s/iommu_group", folder), group, sizeof group - 1) < 0)
      return NULL;
    path = arena_format(arena, "/dev/vfio/%s", basename(group));
  }
  return access(arena_format(arena, "%s%s", root(), path), F_OK) ? NULL : path;
}

static AttachedChips scan_bus(Arena *arena) {
  AttachedChips chips = {0};
  Paths folders = list_paths(arena, root(), "sys/bus/pci/devices/*");
  EACH (folder, folders) {
    const Chip *model = identify(arena, *folder);
    if (!model) continue;
    const char *name = basename(*folder);
    const char *address = arena_string(arena, name, strcspn(name, "."));
    // The functions at one address are the cores of one chip.
    if (chips.count && !strcmp(chips.at[chips.count - 1].address, address)) continue;
    AttachedChip chip = {model, chips.count, address};
    chip.path = device_file(arena, *folder, &chip);
    PUSH(arena, &chips, chip);
  }
  return chips;
}

static const char *visibility_variable(void) {
  return variable("TPU_VISIBLE_CHIPS") ? "TPU_VISIBLE_CHIPS" : "TPU_VISIBLE_DEVICES";
}

// -1 unless the text is a plain number.
static int parse_index(const char *text) {
  char *end;
  long index = strtol(text, &end, 10);
  return end == text || *end || index < 0 || index > INT_MAX ? -1 : (int)index;
}

AttachedChips find_tpu_chips(Arena *arena) {
  AttachedChips chips = scan_bus(arena);
  const char *name = visibility_variable(), *list = variable(name);
  EACH (chip, chips) chip->is_visible = !list;
  char *rest = list && chips.count ? arena_format(arena, "%s", list) : NULL;
  for (const char *item; (item = strsep(&rest, ","));) {
    int index = parse_index(item);
    if (index < 0 || index >= chips.count)
      fail(arena, SY_INVALID_ARGUMENT, "%s is \"%s\"; expected numbers from 0 to %d, with commas",
           name, list, chips.count - 1);
    chips.at[index].is_visible = true;
  }
  return chips;
}

void require_tpu_chips(Arena *arena) {
  AttachedChips chips = find_tpu_chips(arena);
  if (!chips.count)
    fail(arena, SY_NOT_FOUND,
         "this machine has no TPU: nothing under %s/sys/bus/pci/devices has Google's vendor id "
         "(%#x) and a TPU's device id, so there is no /dev/accel* or /dev/vfio/* to open; %s",
         root(), GOOGLE, VIRTUAL_ADVICE);
}

void keep_libtpu_offline(Arena *arena) {
  if (!variable("TPU_SKIP_MDS_QUERY") && !scan_bus(arena).count &&
      setenv("TPU_SKIP_MDS_QUERY", "1", true))
    arena_raise(arena, status_out_of_memory());
}

// The library

// One of the paths that match, or NULL.
static const char *find_in(Arena *arena, const char *folder, const char *pattern) {
  Paths paths = folder ? list_paths(arena, folder, pattern) : (Paths){0};
  return paths.count ? paths.at[paths.count - 1] : NULL;
}

// The same for each folder of a variable such as PATH.
static const char *find_in_list(Arena *arena, const char *name, const char *pattern) {
  char *rest = variable(name) ? arena_format(arena, "%s", variable(name)) : NULL;
  const char *found = NULL;
  for (const char *folder; !found && (folder = strsep(&rest, ":"));)
    if (*folder) found = find_in(arena, folder, pattern);
  return found;
}

// Our own wheel and libtpu's would be neighbours.
static const char *beside_us(Arena *arena) {
  Dl_info self;
  const char *slash =
      dladdr(pci_ids, &self) && self.dli_fname ? strrchr(self.dli_fname, '/') : NULL;
  if (!slash) return NULL;
  return find_in(arena, arena_string(arena, self.dli_fname, (size_t)(slash - self.dli_fname)),
                 "../libtpu/libtpu.so");
}

#define IN_PREFIX "lib/python3*/*-packages/libtpu/libtpu.so"

const char *find_libtpu(Arena *arena) {
  static const struct {
    const char *variable, *pattern;
  } places[] = {{"PYTHONPATH", "libtpu/libtpu.so"},
                {"VIRTUAL_ENV", IN_PREFIX},
                {"CONDA_PREFIX", IN_PREFIX},
                {"HOME", ".local/" IN_PREFIX}};
  static const char *const system_places[] = {"usr/local/" IN_PREFIX, "usr/" IN_PREFIX,
                                              "usr/lib/libtpu.so", "lib/libtpu.so"};
  const char *found = variable("TPU_LIBRARY_PATH");
  if (!found) found = beside_us(arena);
  for (int i = 0; !found && i < COUNT_OF(places); i++)
    found = find_in_list(arena, places[i].variable, places[i].pattern);
  for (int i = 0; !found && i < COUNT_OF(system_places); i++)
    found = find_in(arena, root(), system_places[i]);
  return found;
}

const char *require_libtpu(Arena *arena) {
  const char *path = find_libtpu(arena);
  if (path) return path;
  fail(arena, SY_NOT_FOUND,
       "cannot find libtpu.so: TPU_LIBRARY_PATH is not set, and there is no libtpu wheel beside "
       "Systolic, on PYTHONPATH, in the active environment, or in ~/.local, /usr/local or /usr; "
       "install it with `pip install libtpu`, or, %s",
       VIRTUAL_ADVICE);
}

// The slice

TpuIdentity find_tpu_identity(Arena *arena) {
  const char *worker = variable("TPU_WORKER_ID");
  TpuIdentity identity = {variable("TPU_NAME"), variable("TPU_ACCELERATOR_TYPE"),
                          worker ? parse_index(worker) : -1};
  if (worker && identity.worker < 0)
    fail(arena, SY_INVALID_ARGUMENT, "TPU_WORKER_ID is \"%s\"; expected a number from 0", worker);
  return identity;
}

// Machines are commonly named after their slice: "my-v4-32-east".
static const char *slice_within(Arena *arena, const char *name) {
  for (const char *start = name; *start; start++) {
    const char *rest = start;
    if ((start != name && isalnum((unsigned char)start[-1])) || !chip_parse(&rest)) continue;
    size_t size = *rest == '-' ? strspn(rest + 1, "0123456789") : 0;
    if (*rest == ':') size = strspn(rest + 1, "0123456789x");
    if (size) return arena_string(arena, start, (size_t)(rest + 1 - start) + size);
  }
  return NULL;
}

// One host's worth of chips. "5e" is taken for "v5e".
static const char *host_of_generation(Arena *arena, const char *generation) {
  const char *rest =
      arena_format(arena, "%s%s", isdigit((unsigned char)*generation) ? "v" : "", generation);
  const Chip *chip = chip_parse(&rest);
  if (!chip || *rest)
    fail(arena, SY_INVALID_ARGUMENT,
         "TPU_GENERATION is \"%s\"; expected v2, v3, v4, v5e, v5p, v6e or 7x", generation);
  return arena_format(arena, "%s-%d", chip->name, chip->chips_per_host * chip->cores_per_chip);
}

const char *virtual_slice_name(Arena *arena) {
  const char *type = variable("TPU_ACCELERATOR_TYPE"), *name = variable("TPU_NAME");
  if (type && !slice_within(arena, type))
    fail(arena, SY_INVALID_ARGUMENT,
         "TPU_ACCELERATOR_TYPE is \"%s\"; expected a slice, such as v5e-8", type);
  if (type) return type;
  const char *named = name ? slice_within(arena, name) : NULL;
  if (named) return named;
  if (variable("TPU_GENERATION")) return host_of_generation(arena, variable("TPU_GENERATION"));
  fail(arena, SY_INVALID_ARGUMENT,
       "the device \"virtual\" needs a slice such as v5e-8 in TPU_ACCELERATOR_TYPE or TPU_NAME, or "
       "a chip such as v5e in TPU_GENERATION");
}
