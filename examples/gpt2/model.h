// One decoding step of GPT-2. model_jit.c compiles it as the program starts, and model_aot.c links
// an object file that was compiled ahead of time.
//
// The program that export.py writes takes the weights, the cache, a token and its position, and
// gives the new cache and the next token. It donates the cache, which is then updated in place.
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdint.h>
#include <systolic_status.h>

enum { CACHE_ARRAYS = 24, MOST_PARAMETERS = 256, LONGEST_NAME = 127 };

typedef struct Model Model;

Model *model_load(const char *folder);
void model_free(Model *model);
// How many positions the cache has.
int64_t model_context(const Model *model);
// Adds the token to the cache, and returns the likeliest one to follow.
int32_t model_step(Model *model, int32_t token, int32_t position);

// generate.c gives both of them these. All end the program if they fail.

_Noreturn void stop(const char *problem, const char *detail);
void check(sy_status status);
void *allocate(size_t bytes);
const char *join(char path[PATH_MAX], const char *folder, const char *name);
// How many of this many parameters are weights.
int count_weights(int parameter_count);
// JAX names the parameter for the tensor `h.0.ln_1.bias` "weights['h.0.ln_1.bias']".
const char *tensor_name(char name[LONGEST_NAME + 1], const char *parameter);
