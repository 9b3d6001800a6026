// Many Fourier transforms of one length, a transform to each lane of a vector.
//
// The operand and the result each hold `slabs` slabs of `count` transforms. Within a slab, either
// each transform is a row, or each is a column. A real transform of length n takes one slab of
// rows, and has n / 2 + 1 complex terms. If n is even, it is computed as a complex one of half
// the length.
#pragma once

#include "base/arena.h"

enum {
  FFT_MOST_RADIX = 61, // A larger prime is quicker by Bluestein's convolution.
  FFT_MOST_STAGES = 32,
};

typedef struct {
  int64_t slabs, count;
  int64_t length; // Of the complex transform.
  double scale;   // Multiplies the result.
  bool is_double, inverse, real;
  bool columns_in, columns_out;
  // A second operand, of one slab in columns, multiplies the first; if inverse, its conjugate does.
  bool weighted;
  bool odd;    // A real transform's length is `length` itself rather than twice that.
  char unused; // Jobs are compared by their bytes, so there must be no padding.
} FftProblem;

static inline bool fft_is_packed(const FftProblem *problem) {
  return problem->real && !problem->odd;
}

// A stage joins `radix` neighbouring transforms of length `span` into one.
typedef struct {
  int64_t radix, span;
  int64_t roots;    // Index among the factors of exp(-2 pi i k / radix), for each k.
  int64_t twiddles; // And of exp(-2 pi i j k / (radix span)), for each j < span and 0 < k < radix.
} FftStage;

typedef struct {
  FftProblem problem;
  int64_t size; // What the stages transform: the length if it is smooth, or else a convolution.
  int64_t stage_count;
  FftStage stages[FFT_MOST_STAGES];
  int64_t real_twiddles;   // Index of exp(-pi i k / length), for k up to length / 2.
  int64_t chirp, response; // Indices of the tables of FftChirp.
  int64_t factor_count;
  // There follow the complex factors, and then, as int32_t, the place of each of `size` terms in
  // the order that the first stage wants.
} FftJob;

static inline size_t fft_complex_bytes(const FftProblem *problem) {
  return problem->is_double ? 2 * sizeof(double) : 2 * sizeof(float);
}
static inline const void *fft_factors(const FftJob *job) { return job + 1; }
static inline const int32_t *fft_places(const FftJob *job) {
  size_t offset = (size_t)job->factor_count * fft_complex_bytes(&job->problem);
  return (const int32_t *)((const char *)fft_factors(job) + offset);
}
static inline size_t fft_job_bytes(const FftJob *job) {
  return (size_t)((const char *)(fft_places(job) + job->size) - (const char *)job);
}

const FftJob *fft_job_new(Arena *arena, const FftProblem *problem);

// Whether no prime factor exceeds FFT_MOST_RADIX.
bool fft_length_is_smooth(int64_t length);
// exp(-2 pi i k / n), with the symmetries of the circle exact.
double _Complex fft_root(int64_t k, int64_t n);

// Since 2 j k = j^2 + k^2 - (k - j)^2, a transform of any length is a cyclic convolution of smooth
// `size`, with a multiplication by a chirp before it and after it (Bluestein).
typedef struct {
  int64_t size;
  double _Complex *chirp;
  double _Complex *response; // The transform of the convolution's filter, divided by `size`.
} FftChirp;

FftChirp fft_chirp(Arena *arena, int64_t length);

// ROUTINE_FFT_MIRROR is the step between the real transform of a long row and the complex one of
// half its length. Forwards it makes length + 1 terms from `length`; backwards, the reverse. Its
// job is a real FftProblem of rows, and its second operand holds what `real_twiddles` would.
enum { FFT_LEAST_MIRRORED = 32 };
