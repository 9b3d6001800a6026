// Writing executables to the disk cache without holding up whoever compiles or runs them. A thread
// exists only while something waits. Any thread may call these.
#pragma once

#include "systolic.h"

// Has the executable written shortly, with the machine code that it has by then, and holds it
// meanwhile. It must not be a bound copy.
void write_back_later(sy_executable *executable);
// Writes all that waits, and returns whether there was any.
bool write_back_flush(void);
