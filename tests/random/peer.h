// The Python process (peer.py) that runs programs on XLA and on NumPy. Forked children share it.
#pragma once

#include "generator.h"

enum { EXIT_PEER_LOST = 3 };

// Replaces any earlier one.
void peer_start(const char *python);
void peer_stop(void);

// These may fail (base/arena.h). If XLA takes the peer down, they exit with EXIT_PEER_LOST.
bool ask_xla(Arena *arena, const RandomProgram *program, Arrays *out_results);
Arrays ask_numpy(Arena *arena, const RandomProgram *program);
