#pragma once

#include "base/status.h"

// Starts the profile that SYSTOLIC_PROFILE asks for, if it has not been. Fails if its file cannot
// be written, since nobody can be told at exit.
MUST_USE sy_status profile_from_environment(void);
