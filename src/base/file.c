#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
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
  if (status) arena_raise(arena, status);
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

static int write_and_close(int file, const Bytes *pieces, int count, bool is_durable) {
  int error = 0;
  for (int i = 0; i < count && !error; i++) error = write_piece(file, pieces[i]);
  if (!error && is_durable && fsync(file)) error = errno;
  if (close(file) && !error) error = errno;
  return error;
}

static void write_in_place(Arena *arena, const char *path, const Bytes *pieces, int count) {
  int file = open(path, O_WRONLY | O_CLOEXEC);
  int error = file < 0 ? errno : write_and_close(file, pieces, count, false);
  if (error) fail_to(arena, "write", path, error);
}

void file_write(Arena *arena, const char *path, const Bytes *pieces, int count,
                FileOptions options) {
  static atomic_uint serial;
  struct stat about;
  if (stat(path, &about) == 0 && !S_ISREG(about.st_mode)) {
    write_in_place(arena, path, pieces, count);
    return;
  }
  const char *draft;
  int file;
  do {
    draft = arena_format(arena, "%s.%d-%u.tmp", path, getpid(), serial++);
    file = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, options.mode ? options.mode : 0666);
  } while (file < 0 && errno == EEXIST);
  if (file < 0) fail_to(arena, "write", path, errno);
  int error = write_and_close(file, pieces, count, options.is_durable);
  if (!error && rename(draft, path)) error = errno;
  if (!error) return;
  unlink(draft);
  fail_to(arena, "write", path, error);
}

void make_directories(Arena *arena, const char *directory, mode_t mode) {
  char *path = arena_format(arena, "%s/", directory);
  for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = '\0';
    if (mkdir(path, mode) != 0 && errno != EEXIST) fail_to(arena, "create", path, errno);
  }
}
