// How Systolic reports failure. Included by systolic.h.
#ifndef SYSTOLIC_STATUS_H
#define SYSTOLIC_STATUS_H

#ifdef __cplusplus
extern "C" {
#endif

#define SY_API __attribute__((visibility("default")))
#define SY_MUST_USE __attribute__((warn_unused_result))

// The numbers are those of gRPC and PJRT.
typedef enum sy_code {
  SY_OK = 0,
  SY_CANCELLED = 1,
  SY_INVALID_ARGUMENT = 3,
  SY_DEADLINE_EXCEEDED = 4,
  SY_NOT_FOUND = 5,
  SY_RESOURCE_EXHAUSTED = 8,
  SY_FAILED_PRECONDITION = 9,
  SY_ABORTED = 10,
  SY_UNIMPLEMENTED = 12,
  SY_INTERNAL = 13,
  SY_UNAVAILABLE = 14,
  SY_DATA_LOSS = 15,
} sy_code;

// NULL is success. The receiver of any other status owns it, and passes it to sy_status_free.
typedef struct sy_error *sy_status;
#define SY_FALLIBLE SY_API SY_MUST_USE sy_status

SY_API sy_code sy_status_code(sy_status status);
// Names the cause and the place. Valid until the status is freed.
SY_API const char *sy_status_message(sy_status status);
SY_API void sy_status_free(sy_status status);
// Makes a status, for a callback to return. The message is formatted as by printf.
SY_API SY_MUST_USE sy_status sy_status_make(sy_code code, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));

#ifdef __cplusplus
}
#endif
#endif
