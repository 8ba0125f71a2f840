/* How training quantizes, as scalars. */
#ifndef EXINT_NUMERICS_TRAINING_H
#define EXINT_NUMERICS_TRAINING_H

#include "numerics/half.h"

#include <stdbool.h>

typedef struct {
    float target; /* where the bound is mapped to; 0 leaves values as they are */
    float limit;  /* of the clamp; may be infinite */
    float bound;  /* 0: the largest magnitude */
    bool has_po2_scale, rounds;
    bool has_halves; /* if it rounds: to the middles between integers */

    /* Noise is (random bits >> noise_shift) * noise_unit + noise_offset, all exact. A unit of 0 means none. */
    uint32_t keys[2], noise_shift;
    float noise_unit, noise_offset;
} exint_scheme;

/* Magnitudes are compared as integers, which puts NaN above infinity. */
EXINT_NUMERIC uint32_t exint_magnitude_bits(float x) { return exint_bits_of(x) & 0x7FFFFFFF; }

/* The largest bound that counts as 0, because the scale would overflow. */
EXINT_NUMERIC float exint_vanishing_bound(float target) { return target * 0x1p-128F; }

/* The scale for values with that largest magnitude; its reciprocal is their step. A value that is not finite makes both
 * NaN, and so every result that it would have had a part in. */
EXINT_NUMERIC float exint_scale_for(const exint_scheme *scheme, uint32_t magnitude_bits) {
    if (magnitude_bits >= 0x7F800000) return exint_float_of(0x7FC00000);
    if (scheme->target == 0) return 1;
    float bound = scheme->bound > 0 ? scheme->bound : exint_float_of(magnitude_bits);
    float scale = scheme->target / (bound > exint_vanishing_bound(scheme->target) ? bound : 1);
    if (!scheme->has_po2_scale) return scale;
    uint32_t bits = exint_bits_of(scale);
    if (bits >= 0x00800000) return exint_float_of(bits & 0x7F800000);
    return exint_float_of(exint_bits_of(scale * 0x1p24F) & 0x7F800000) * 0x1p-24F;
}

/* MurmurHash3's finalizer, with a key added before it and another between its multiplications. For one counter and
 * a uniform first key the result is uniform, as each stage is a bijection. `x` may be a vector. */
#define EXINT_SCRAMBLE(x, keys)                                                                                        \
    ((x) += (keys)[0], (x) ^= (x) >> 16, (x) *= 0x85EBCA6BU, (x) ^= (x) >> 13 ^ (keys)[1], (x) *= 0xC2B2AE35U,         \
     (x) ^= (x) >> 16)

EXINT_NUMERIC float exint_noise_at(const exint_scheme *scheme, uint32_t counter) {
    EXINT_SCRAMBLE(counter, scheme->keys);
    return (float)(counter >> scheme->noise_shift) * scheme->noise_unit + scheme->noise_offset;
}

/* The code for x; with halves, less 0.5. NaN gives the lowest. `counter` is the element's place in its operand. */
EXINT_NUMERIC float exint_whole_code(const exint_scheme *scheme, float x, float scale, uint32_t counter) {
    float y = x * scale;
    if (scheme->noise_unit != 0) y += exint_noise_at(scheme, counter);
    y = y > -scheme->limit ? y : -scheme->limit;
    y = y < scheme->limit ? y : scheme->limit;
    if (!scheme->rounds) return y;
    return scheme->has_halves ? floorf(y) : rintf(y);
}

/* What a whole code lacks. Adding -0.0 changes no bits. */
EXINT_NUMERIC float exint_code_fraction(const exint_scheme *scheme) { return scheme->has_halves ? 0.5F : -0.0F; }

#endif
