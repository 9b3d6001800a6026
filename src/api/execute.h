// The checks of sy_execute, for tasks and shards.
#pragma once

#include "runtime/executable.h"

MUST_USE sy_status check_input_count(const sy_executable *executable, int count);
MUST_USE sy_status check_result_count(const sy_executable *executable, int count);
// As shape_equal, except for tokens and for arrays that a file gave no type.
bool input_fits(const sy_buffer *input, Shape shape);
// Whether an input, wherever it is, may be given for this parameter.
MUST_USE sy_status check_input(const sy_executable *executable, int parameter,
                               const sy_buffer *input, bool is_donated);
