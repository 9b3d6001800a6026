// Many things of a few components each, such as the positions of particles or a mapped state, are
// written as [things, components]. Where a program puts them together a component at a time, they
// are computed and stored as [components, things], so that lanes need no shuffles.
#pragma once

#include "graph/builder.h"

// Rewrites a concatenation of components, and what then follows from it, loops included.
Rewrite put_components_first;
