// XLA's messages, as far as they mean something here.
#pragma once

#include "base/text.h"
#include "systolic.h"

// Reads a CompileOptionsProto. These may all fail (base/arena.h).
sy_compile_options read_plugin_options(Arena *arena, Bytes message);
// An OpSharding.
Bytes write_sharding(Arena *arena, const sy_port *port);
