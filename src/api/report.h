#pragma once

#include "base/text.h"

// Gives what `write` appends, under its arena's guard, as text for sy_text_release.
MUST_USE sy_status text_for_caller(void (*write)(Text *text, void *context), void *context,
                                   char **out_text);
