#pragma once

// A statement for code that must treat every member of a structure, as the key of a cache must. It
// names them all, in order, and stops compiling when the structure gains another: see to that one
// in the code around, and then add it. Nothing is evaluated.
// clang-format off
#define ASSERT_ALL_MEMBERS(Type, ...)                                                              \
  _Pragma("GCC diagnostic push")                                                                   \
  _Pragma("GCC diagnostic error \"-Wmissing-field-initializers\"")                                 \
  (void)sizeof((Type){__VA_ARGS__});                                                               \
  _Pragma("GCC diagnostic pop")                                                                    \
  (void)0
// clang-format on
