// From a program to an executable, by way of the caches.
#pragma once

#include "runtime/cache/container.h"
#include "runtime/executable.h"

// A digest of all that the compiled program depends on. May fail (base/arena.h).
Digest compilation_key(Arena *arena, const sy_client *client, const Origin *origin,
                       const sy_compile_options *asked);

// As sy_compile. `vouched` is NULL, or a trusted container, whose image is used if it is for this
// very compilation.
MUST_USE sy_status compile_origin(sy_client *client, const Origin *origin,
                                  const sy_compile_options *options, const Container *vouched,
                                  sy_executable **out_executable);
// An executable to save: its calls to the host have no handlers.
MUST_USE sy_status compile_unbound(sy_client *client, const Origin *origin,
                                   const sy_compile_options *options,
                                   sy_executable **out_executable);

// As sy_compile for a program that makes no call to the host, but past the cache in memory: for an
// ExecutableMaker that keeps the result there under a key of its own.
MUST_USE sy_status compile_for_cache(sy_client *client, const sy_program *program,
                                     const sy_compile_options *options,
                                     sy_executable **out_executable);
