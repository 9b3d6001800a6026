#pragma once

#include "base/text.h"
#include "base/trace.h"

// In the JSON Trace Event Format, which Perfetto and Chrome read. May fail (base/arena.h).
void write_trace(Text *json, const Trace *trace);
