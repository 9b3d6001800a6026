// How much of the machine's memory this process may take. The system grants more than it has, and
// kills a process when the pages are touched, so the allocators ask here first.
#pragma once

#include <stddef.h>

// The machine's memory, or a container's limit if that is lower.
size_t host_capacity(void);
// What could still be taken, given the other processes and all that has been recorded. Slow.
size_t host_room(void);

// How many more bytes may be taken without a new look at the system. If that is less than `wanted`,
// it looks.
size_t host_credit(size_t wanted);
// Notes that the allocators' blocks, touched yet or not, went from one size to another.
void host_record(size_t before, size_t after);
