// Telling which name a mistyped word was meant to be.
#pragma once

#include <stdbool.h>

// Whether `word` is the start of `name`, or a slip or two of the fingers away from it. Leading
// dashes do not count.
bool resembles(const char *word, const char *name);
