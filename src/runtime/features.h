// What a device can do, by name.
#pragma once

#include "base/status.h"
#include "systolic.h"

// `names` are separated by commas, and may be NULL. Fails with SY_FAILED_PRECONDITION for a feature
// that the device lacks, and with SY_INVALID_ARGUMENT for a name that is none.
MUST_USE sy_status device_check_features(const sy_device *device, const char *names);
