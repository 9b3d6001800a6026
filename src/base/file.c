#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static _Noreturn void fail_to(Arena *arena, const char *verb, const char *path, int error) {
  fail(arena, error == ENOENT ? SY_NOT_FOUND : SY_FAILED_PRECONDITION, "cannot %s %s: %s", verb,
       path, strerror(error));
}

typedef struct {
  Arena *arena;
  const char *path;
  int file;
  Bytes content;
} Reading;

static void read_to_end(void *context) {
  Reading *r = context;
  struct stat about;
  size_t capacity = BUFSIZ + (fstat(r->file, &about) == 0 ? (size_t)about.st_size : 0), size = 0;
  char *bytes = NEW(r->arena, char, capacity);
  for (ssize_t count; (count = read(r->file, bytes + size, capacity - size));) {
    if (count < 0 && errno != EINTR) fail_to(r->arena, "read", r->path, errno);
    if (count > 0) size += (size_t)count;
    if (size < capacity) continue;
    capacity *= 2;
    bytes = memcpy(NEW(r->arena, char, capacity), bytes, size);
  }
  r->content = (Bytes){bytes, size};
}

Bytes file_read(Arena *arena, const char *path) {
  Reading reading = {arena, path, open(path, O_RDONLY | O_CLOEXEC)};
  if (reading.file < 0) fail_to(arena, "read", path, errno);
  sy_status status = arena_guard(arena, read_to_end, &reading);
  close(reading.file);
  arena_require(arena, status);
  return reading.content;
}

// These two return an errno, or 0.
static int write_piece(int file, Bytes piece) {
  for (size_t done = 0; done < piece.size;) {
    ssize_t count = write(file, piece.at + done, piece.size - done);
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) done += (size_t)count;
  }
  return 0;
}

static int write_pieces(int file, const Bytes *pieces, int count) {
  int error = 0;
  for (int i = 0; i < count && !error; i++) error = write_piece(file, pieces[i]);
  return error;
}

static void write_in_place(Arena *arena, const char *path, const Bytes *pieces, int count) {
  int file = open(path, O_WRONLY | O_CLOEXEC);
  if (file < 0) fail_to(arena, "write", path, errno);
  int error = write_pieces(file, pieces, count);
  if (close(file) && !error) error = errno;
  if (error) fail_to(arena, "write", path, error);
}

typedef struct {
  const char *path, *directory;
  char *name; // Room for one that no other writer has.
  size_t name_size;
  mode_t mode;
  bool is_named;
} Draft;

// Creates the draft, or if `unnamed` is a file, gives it the draft's name. Returns as open does.
static int name_draft(Draft *draft, int unnamed) {
  static atomic_uint serial;
  char link[32];
  snprintf(link, sizeof link, "/proc/self/fd/%d", unnamed);
  int result;
  do {
    snprintf(draft->name, draft->name_size, "%s.%d-%u.tmp", draft->path, getpid(), serial++);
    result = unnamed < 0 ? open(draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, draft->mode)
                         : linkat(AT_FDCWD, link, AT_FDCWD, draft->name, AT_SYMLINK_FOLLOW);
  } while (result < 0 && errno == EEXIST);
  draft->is_named = result >= 0;
  return result;
}

// Where the file system allows, a draft has no name until it is whole, so a kill leaves nothing.
static int replace(Draft *draft, const Bytes *pieces, int count, bool is_durable) {
  int file = access("/proc/self/fd", X_OK) == 0
                 ? open(draft->directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, draft->mode)
                 : -1;
  if (file < 0) file = name_draft(draft, -1);
  if (file < 0) return errno;
  int error = write_pieces(file, pieces, count);
  if (!error && is_durable && fsync(file)) error = errno;
  if (!error && !draft->is_named && name_draft(draft, file) < 0) error = errno;
  if (close(file) && !error) error = errno;
  if (!error && rename(draft->name, draft->path)) error = errno;
  if (error && draft->is_named) unlink(draft->name);
  return error;
}

void file_write(Arena *arena, const char *path, const Bytes *pieces, int count,
                FileOptions options) {
  struct stat old;
  bool exists = stat(path, &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    write_in_place(arena, path, pieces, count);
    return;
  }
  char resolved[PATH_MAX];
  Draft draft = {exists && realpath(path, resolved) ? resolved : path};
  draft.directory = dirname(arena_format(arena, "%s", draft.path));
  draft.name_size = strlen(draft.path) + sizeof ".2147483647-4294967295.tmp";
  draft.name = NEW(arena, char, draft.name_size);
  draft.mode = options.mode ? options.mode : exists ? old.st_mode & 0777 : 0666;
  int error = replace(&draft, pieces, count, options.is_durable);
  if (error) fail_to(arena, "write", path, error);
}

void make_directories(Arena *arena, const char *directory, mode_t mode) {
  char *path = arena_format(arena, "%s/", directory);
  for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = '\0';
    if (mkdir(path, mode) != 0 && errno != EEXIST) fail_to(arena, "create", path, errno);
  }
}
