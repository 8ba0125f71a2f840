#include "train/config.h"

#include "base/context.h"
#include "base/size.h"
#include "numerics/random.h"

enum { MOST_BITS = 22 }; /* with a half and a sign, a code then fits float32 */

exint_train_format exint_train_format_make(int bits) {
    return (exint_train_format){bits, .preserve_zero = bits != 1, .clip = true, .round = true};
}

static bool has_int8_bits(int bits) { return bits >= 2 && bits <= 8; }

exint_train_product exint_train_product_make(int lhs_bits, int rhs_bits) {
    return (exint_train_product){exint_train_format_make(lhs_bits), exint_train_format_make(rhs_bits),
                                 has_int8_bits(lhs_bits) && has_int8_bits(rhs_bits) ? EXINT_INT32 : EXINT_NO_TYPE, 0};
}

typedef struct {
    int lhs_bits, rhs_bits, dlhs_bits, drhs_bits;
    exint_maybe use_fwd_quant;
    exint_noise gradient_noise, saved_noise;
} preset;

static exint_status make(preset p, exint_train_config *config, exint_error *error) {
    if (!config || config->size < offsetof(exint_train_config, group_size))
        return exint_fail(error, EXINT_INVALID, "set config->size to sizeof(exint_train_config) first");
    exint_train_config made = {config->size, exint_train_product_make(p.lhs_bits, p.rhs_bits),
                               exint_train_product_make(p.dlhs_bits, p.dlhs_bits),
                               exint_train_product_make(p.drhs_bits, p.drhs_bits), .group_size = 0};
    made.dlhs.rhs.use_fwd_quant = p.rhs_bits ? p.use_fwd_quant : EXINT_UNSET;
    made.drhs.rhs.use_fwd_quant = p.lhs_bits ? p.use_fwd_quant : EXINT_UNSET;
    made.dlhs.lhs.noise = made.drhs.lhs.noise = p.gradient_noise;
    made.dlhs.rhs.noise = made.drhs.rhs.noise = p.saved_noise;
    memset(config, 0, made.size);
    memcpy(config, &made, exint_min(made.size, sizeof made));
    return exint_train_config_check(config, error);
}

exint_status exint_train_config_make(int lhs_bits, int rhs_bits, int bwd_bits, exint_train_config *config,
                                     exint_error *error) {
    return make((preset){lhs_bits, rhs_bits, bwd_bits, bwd_bits, .use_fwd_quant = EXINT_YES}, config, error);
}

exint_status exint_train_fully_quantized(int fwd_bits, int bwd_bits, exint_train_config *config, exint_error *error) {
    preset p = {fwd_bits, fwd_bits, bwd_bits, bwd_bits, EXINT_YES, EXINT_NOISE_UNIFORM, EXINT_NOISE_UNIFORM};
    return make(p, config, error);
}

exint_status exint_train_config_v3(int fwd_bits, int dlhs_bits, int drhs_bits, exint_train_config *config,
                                   exint_error *error) {
    preset p = {fwd_bits, fwd_bits, dlhs_bits, drhs_bits, EXINT_NO, EXINT_NOISE_UNIFORM, EXINT_NOISE_NONE};
    return make(p, config, error);
}

exint_type exint_train_codes_type(const exint_train_format *format) {
    bool fits = format && format->bits >= 1 && format->bits <= 8 && format->clip && format->round;
    return fits ? EXINT_INT8 : EXINT_FLOAT32;
}

bool exint_is_integer_product(const exint_train_product *product) {
    return exint_train_codes_type(&product->lhs) == EXINT_INT8 && exint_train_codes_type(&product->rhs) == EXINT_INT8 &&
           !product->lhs.use_fake_quant;
}

static float edge_of(const exint_train_format *format) {
    return (float)(1 << (format->bits - 1)) - (format->preserve_zero ? 0.5F : 0);
}

float exint_clip_limit(const exint_train_format *format) { return edge_of(format) - (format->round ? 0.5F : 0); }

static float target_of(const exint_train_format *format) {
    return edge_of(format) - (format->preserve_max_val ? 0.5F : 0);
}

exint_scheme exint_scheme_of(const exint_train_format *format, uint64_t seed, unsigned stream) {
    if (format->bits == 0) return (exint_scheme){.limit = INFINITY};
    uint64_t key = exint_stream_key(seed, stream);
    exint_scheme scheme = {target_of(format),
                           format->clip ? exint_clip_limit(format) : INFINITY,
                           format->calibration == EXINT_CALIBRATION_CONSTANT ? format->bound : 0,
                           format->po2_scale,
                           format->round,
                           format->round && !format->preserve_zero,
                           .keys = {(uint32_t)key, (uint32_t)(key >> 32)}};
    if (format->noise == EXINT_NOISE_UNIFORM)
        scheme.noise_shift = 8, scheme.noise_unit = 0x1p-24F, scheme.noise_offset = -0.5F;
    if (format->noise == EXINT_NOISE_16_BITS)
        scheme.noise_shift = 16, scheme.noise_unit = 0x1p-16F, scheme.noise_offset = 0x1p-17F - 0.5F;
    return scheme;
}

#define REFUSE_IF(condition, ...)                                                                                      \
    if (condition) return exint_fail(error, EXINT_INVALID, __VA_ARGS__)

/* Messages name a field by `product` and `side`, each of which is empty or ends in a dot. */
static exint_status check_format(const exint_train_format *f, const char *product, const char *side,
                                 exint_error *error) {
    REFUSE_IF(f->bits < 0 || f->bits > MOST_BITS, "%s%sbits is %d; expected 1 to %d, or none", product, side, f->bits,
              MOST_BITS);
    REFUSE_IF((unsigned)f->noise > EXINT_NOISE_16_BITS || (unsigned)f->calibration > EXINT_CALIBRATION_CONSTANT ||
                  (unsigned)f->use_fwd_quant > EXINT_YES,
              "%s%snoise, calibration or use_fwd_quant is none of its enum's values", product, side);
    REFUSE_IF(f->bits == 1 && f->preserve_zero, "%s%sbits is 1 and preserve_zero is set, so every code would be 0",
              product, side);
    float least = f->bits ? exint_vanishing_bound(target_of(f)) : 0;
    REFUSE_IF(f->calibration == EXINT_CALIBRATION_CONSTANT && !(f->bound > least && isfinite(f->bound)),
              "%s%scalibration has the bound %g; expected a finite one above %g", product, side, (double)f->bound,
              (double)least);
    return EXINT_OK;
}

static const char *const side_names[] = {"lhs.", "rhs."};

static const exint_train_format *side_of(const exint_train_product *product, size_t side) {
    return side ? &product->rhs : &product->lhs;
}

static exint_status check_product(const exint_train_product *p, const char *name, exint_error *error) {
    exint_type sums = p->accumulator;
    REFUSE_IF(sums != EXINT_NO_TYPE && sums != EXINT_INT32 && sums != EXINT_FLOAT32 && sums != EXINT_FLOAT16 &&
                  sums != EXINT_BFLOAT16,
              "%saccumulator is not int32, float32, float16, bfloat16 or none", name);
    REFUSE_IF(p->shards < 0, "%sshards is %d", name, p->shards);
    REFUSE_IF(sums == EXINT_INT32 && p->lhs.use_fake_quant,
              "%slhs.use_fake_quant multiplies floats, but %saccumulator is int32", name, name);
    for (size_t side = 0; side < 2; side++) {
        const exint_train_format *f = side_of(p, side);
        const char *s = side_names[side];
        EXINT_TRY(check_format(f, name, s, error));
        REFUSE_IF(sums == EXINT_INT32 && !has_int8_bits(f->bits), "%saccumulator is int32, but %s%sbits is not 2 to 8",
                  name, name, s);
        REFUSE_IF(sums == EXINT_INT32 && !(f->clip && f->round),
                  "%saccumulator is int32, but without %s%s%s the codes are not int8", name, name, s,
                  f->clip ? "round" : "clip");
        REFUSE_IF(p->lhs.use_fake_quant && f->bits && !f->po2_scale, "%slhs.use_fake_quant needs %s%spo2_scale", name,
                  name, s);
    }
    return EXINT_OK;
}

exint_status exint_check_forward(const exint_train_product *product, const char *prefix, exint_error *error) {
    REFUSE_IF(!product, "the product is NULL");
    EXINT_TRY(check_product(product, prefix, error));
    REFUSE_IF(product->shards, "%sshards (local_aqt) is set, but only backward products have shards", prefix);
    for (size_t side = 0; side < 2; side++)
        REFUSE_IF(side_of(product, side)->use_fwd_quant, "%s%suse_fwd_quant is set, but this is a forward product",
                  prefix, side_names[side]);
    return EXINT_OK;
}

/* What MatMulNBits can express. */
static exint_status check_groups(const exint_train_product *p, int size, exint_error *error) {
    const exint_train_format *x = &p->lhs, *w = &p->rhs;
    REFUSE_IF(size < 16 || size > 1024 || (size & (size - 1)),
              "group_size is %d; expected a power of two from 16 to 1024", size);
    REFUSE_IF(exint_train_codes_type(w) != EXINT_INT8, "group_size needs fwd.rhs.bits of 1 to 8, with clip and round");
    REFUSE_IF(x->bits && !(x->bits == 8 && x->preserve_max_val && x->preserve_zero && x->clip && x->round &&
                           !x->po2_scale && !x->noise && x->calibration == EXINT_CALIBRATION_ABS_MAX),
              "group_size needs fwd.lhs in float, or with 8 bits, preserve_max_val and the other fields' defaults");
    REFUSE_IF(x->use_fake_quant || x->clip_gradient || w->clip_gradient,
              "group_size rules out use_fake_quant and clip_gradient in fwd");
    REFUSE_IF(exint_type_size(p->accumulator) == 2, "group_size is set, but fwd.accumulator has 16 bits");
    return EXINT_OK;
}

exint_status exint_train_format_check(const exint_train_format *format, exint_error *error) {
    REFUSE_IF(!format, "the format is NULL");
    return check_format(format, "", "", error);
}

exint_status exint_train_product_check(const exint_train_product *product, exint_error *error) {
    REFUSE_IF(!product, "the product is NULL");
    return check_product(product, "", error);
}

exint_status exint_train_config_check(const exint_train_config *config, exint_error *error) {
    REFUSE_IF(!config, "the configuration is NULL");
    exint_train_config c;
    EXINT_TRY(exint_read_sized(config, &c, sizeof c, "exint_train_config", error));
    static const char *const names[] = {"fwd.", "dlhs.", "drhs."};
    const exint_train_product *products[] = {&c.fwd, &c.dlhs, &c.drhs};
    EXINT_TRY(exint_check_forward(&c.fwd, names[0], error));
    for (size_t i = 1; i < EXINT_COUNT(products); i++) {
        const exint_train_product *p = products[i];
        size_t saved = 2 - i;
        bool is_quantized = side_of(&c.fwd, saved)->bits != 0;
        EXINT_TRY(check_product(p, names[i], error));
        REFUSE_IF(p->lhs.use_fwd_quant, "%slhs.use_fwd_quant is set, but that operand is the gradient", names[i]);
        REFUSE_IF(is_quantized != (p->rhs.use_fwd_quant != EXINT_UNSET),
                  "%srhs.use_fwd_quant is %s, but fwd.%sbits is %s", names[i], is_quantized ? "not set" : "set",
                  side_names[saved], is_quantized ? "set" : "not");
    }
    for (size_t i = 0; i < 2 * EXINT_COUNT(products); i++)
        REFUSE_IF(side_of(products[i / 2], i % 2)->has_shared_axes,
                  "%s%scalib_shared_axes is set, but a contraction shares scales along the contracted axes",
                  names[i / 2], side_names[i % 2]);
    return c.group_size ? check_groups(&c.fwd, c.group_size, error) : EXINT_OK;
}
