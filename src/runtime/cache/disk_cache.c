#include "runtime/cache/disk_cache.h"

#include "base/file.h"
#include "runtime/cache/container.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
  DEFAULT_MEBIBYTES = 1024,
  // A larger program is mostly constants, which take as long to load as to compile.
  MOST_ENTRY_BYTES = 64 << 20,
  BLOCK_BYTES = 4096,   // An entry is charged in whole blocks.
  MOST_ENTRIES = 20000, // So that making room takes a fraction of a second.
  KEPT_PERCENT = 80,    // Making room goes this far, so that it is rare.
  LOCK_TRIES = 1000,    // A millisecond apart: a stopped process must not hold others up for ever.
  NAME_LENGTH = 2 * sizeof(Digest),
};

static const char *setting(const char *name) {
  const char *value = secure_getenv(name);
  return value && *value ? value : NULL;
}

static bool is_ours(const char *path) {
  struct stat about;
  return stat(path, &about) == 0 && about.st_uid == geteuid();
}

static sy_status choose_limit(size_t asked, int64_t *out_bytes) {
  const char *text = setting("SYSTOLIC_CACHE_MB");
  char *end = "";
  long long mebibytes = text ? strtoll(text, &end, 10) : DEFAULT_MEBIBYTES;
  if (*end || mebibytes < 1 || mebibytes > INT32_MAX)
    return sy_status_make(SY_INVALID_ARGUMENT,
                          "SYSTOLIC_CACHE_MB is '%s'; expected a positive whole number", text);
  *out_bytes = asked > INT64_MAX / 100 ? INT64_MAX / 100 : asked ? (int64_t)asked : mebibytes << 20;
  return NULL;
}

// Under sudo, HOME may be another user's, who could not then remove what we left there.
static const char *choose_base(const char *asked, const char **out_rest) {
  const char *base = asked && *asked ? asked : setting("SYSTOLIC_CACHE");
  *out_rest = "";
  if (base) return strcmp(base, "off") != 0 ? base : NULL;
  base = setting("XDG_CACHE_HOME");
  *out_rest = "/systolic";
  if (base && *base == '/') return base;
  base = setting("HOME");
  *out_rest = "/.cache/systolic";
  return base && is_ours(base) ? base : NULL;
}

sy_status disk_cache_locate(const char *directory, size_t most_bytes, DiskCache *out_disk) {
  DiskCache disk = {0};
  char here[PATH_MAX] = "";
  const char *rest, *base = choose_base(directory, &rest);
  bool is_relative = base && *base != '/';
  if (base && build_id().size && (!is_relative || getcwd(here, sizeof here))) {
    TRY(choose_limit(most_bytes, &disk.most_bytes));
    if (snprintf(disk.directory, sizeof disk.directory, "%s%s%s%s/executables-%u", here,
                 is_relative ? "/" : "", base, rest, geteuid()) >= PATH_MAX)
      return sy_status_make(SY_INVALID_ARGUMENT, "the path of the cache is too long: %s", base);
  }
  *out_disk = disk;
  return NULL;
}

static const char *entry_path(const DiskCache *disk, Arena *arena, const Digest *key) {
  char name[NAME_LENGTH + 1] = "";
  for (int i = 0; i < NAME_LENGTH; i++)
    name[i] = "0123456789abcdef"[key->bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
  return arena_format(arena, "%s/%s", disk->directory, name);
}

static void check_private(Arena *arena, const char *path, const struct stat *about, mode_t type) {
  if ((about->st_mode & S_IFMT) != type || about->st_uid != geteuid() ||
      about->st_mode & (S_IWGRP | S_IWOTH))
    fail(arena, SY_FAILED_PRECONDITION, "%s is not this user's alone", path);
}

typedef struct {
  const DiskCache *disk;
  Arena *arena;
  const Digest *key;
  int file;
  Bytes image;
} Lookup;

// The checks are of the open file, so that it cannot be exchanged after them.
static void read_entry(void *context) {
  Lookup *l = context;
  const char *path = entry_path(l->disk, l->arena, l->key);
  struct stat about, directory;
  l->file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (l->file < 0 || fstat(l->file, &about) || lstat(l->disk->directory, &directory)) return;
  check_private(l->arena, l->disk->directory, &directory, S_IFDIR);
  check_private(l->arena, path, &about, S_IFREG);
  size_t size = (size_t)min64(about.st_size, MOST_ENTRY_BYTES);
  char *bytes = NEW(l->arena, char, size);
  Container entry;
  arena_require(
      l->arena,
      container_read((Bytes){bytes, (size_t)max64(read(l->file, bytes, size), 0)}, &entry));
  if (!container_has_key(&entry, l->key)) fail(l->arena, SY_DATA_LOSS, "%s is misnamed", path);
  futimens(l->file, NULL);
  l->image = entry.sections[SECTION_IMAGE];
}

sy_status disk_cache_read(const DiskCache *disk, Arena *arena, const Digest *key,
                          Bytes *out_image) {
  Lookup lookup = {disk, arena, key, .file = -1};
  sy_status status = arena_guard(arena, read_entry, &lookup);
  if (lookup.file >= 0) close(lookup.file);
  if (lookup.image.size) *out_image = lookup.image;
  return status;
}

typedef struct {
  int64_t bytes, entries;
} Usage;

typedef struct {
  const char *name;
  int64_t bytes;
  struct timespec used;
} Stored;

typedef struct {
  const DiskCache *disk;
  Arena *arena;
  const char *path;
  Bytes content;
  int ledger;
  DIR *listing;
  DiskWrite outcome;
} Writing;

static int64_t charge(size_t bytes) { return round_up((int64_t)bytes, BLOCK_BYTES); }

static int by_use(const void *left, const void *right) {
  struct timespec a = ((const Stored *)left)->used, b = ((const Stored *)right)->used;
  if (a.tv_sec != b.tv_sec) return a.tv_sec < b.tv_sec ? -1 : 1;
  return (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

// Counts afresh, removes the drafts of writers that were killed, and evicts down to `most`.
static Usage make_room(Writing *w, Usage most) {
  w->listing = opendir(w->disk->directory);
  int directory = w->listing ? dirfd(w->listing) : -1;
  if (directory < 0) fail(w->arena, SY_FAILED_PRECONDITION, "cannot list %s", w->disk->directory);
  LIST(Stored) stored = {0};
  Usage usage = {0};
  for (const struct dirent *item; (item = readdir(w->listing));) {
    struct stat about;
    const char *name = item->d_name;
    if (strspn(name, "0123456789abcdef") != NAME_LENGTH ||
        fstatat(directory, name, &about, AT_SYMLINK_NOFOLLOW) ||
        (name[NAME_LENGTH] && unlinkat(directory, name, 0) == 0))
      continue;
    int64_t bytes = charge((size_t)about.st_size);
    PUSH(w->arena, &stored, (Stored){arena_format(w->arena, "%s", name), bytes, about.st_mtim});
    usage = (Usage){usage.bytes + bytes, usage.entries + 1};
  }
  if (stored.count) qsort(stored.at, (size_t)stored.count, sizeof(Stored), by_use);
  EACH (oldest, stored) {
    if (usage.bytes <= most.bytes && usage.entries <= most.entries) break;
    if (unlinkat(directory, oldest->name, 0)) continue;
    usage = (Usage){usage.bytes - oldest->bytes, usage.entries - 1};
    w->outcome.evictions++;
  }
  return usage;
}

static void lock_ledger(Writing *w) {
  const char *path = arena_format(w->arena, "%s/ledger", w->disk->directory);
  w->ledger = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
  for (int tries = 0; w->ledger < 0 || flock(w->ledger, LOCK_EX | LOCK_NB); tries++) {
    if (w->ledger < 0 || errno != EWOULDBLOCK || tries == LOCK_TRIES)
      fail(w->arena, SY_UNAVAILABLE, "cannot lock %s: %s", path, strerror(errno));
    usleep(1000);
  }
}

// The ledger is charged first and never credited, so it errs only towards counting afresh.
static void write_entry(void *context) {
  Writing *w = context;
  lock_ledger(w);
  int64_t bytes = charge(w->content.size), most = w->disk->most_bytes;
  Usage usage;
  if (pread(w->ledger, &usage, sizeof usage, 0) != sizeof usage || usage.bytes < 0 ||
      usage.entries < 0 || usage.bytes > most - bytes || usage.entries >= MOST_ENTRIES)
    usage =
        make_room(w, (Usage){most * KEPT_PERCENT / 100 - bytes, MOST_ENTRIES * KEPT_PERCENT / 100});
  usage = (Usage){usage.bytes + bytes, usage.entries + 1};
  if (pwrite(w->ledger, &usage, sizeof usage, 0) != sizeof usage)
    fail(w->arena, SY_RESOURCE_EXHAUSTED, "cannot write in %s", w->disk->directory);
  file_write(w->arena, w->path, &w->content, 1, (FileOptions){.mode = 0600});
  w->outcome.is_written = true;
}

bool disk_cache_admits(const DiskCache *disk, size_t bytes) {
  return disk->most_bytes && charge(bytes) <= min64(disk->most_bytes / 2, MOST_ENTRY_BYTES);
}

DiskWrite disk_cache_write(const DiskCache *disk, Arena *arena, const Digest *key, Bytes image) {
  Container entry = {{[SECTION_KEY] = {(const char *)key, sizeof *key}, [SECTION_IMAGE] = image}};
  if (!image.size || !disk_cache_admits(disk, container_size(&entry))) return (DiskWrite){0};
  struct stat about = {0};
  if (lstat(disk->directory, &about)) {
    make_directories(arena, disk->directory, 0700);
    lstat(disk->directory, &about);
  }
  check_private(arena, disk->directory, &about, S_IFDIR);
  Writing w = {disk, arena, entry_path(disk, arena, key), container_bytes(arena, &entry), -1};
  sy_status status = arena_guard(arena, write_entry, &w);
  if (w.listing) closedir(w.listing);
  if (w.ledger >= 0) {
    flock(w.ledger, LOCK_UN); // Closing is not enough if the process has forked meanwhile.
    close(w.ledger);
  }
  arena_require(arena, status);
  return w.outcome;
}
