#include "base/cpu.h"

#include "base/system.h"

#include <exint/context.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const isa_names[EXINT_ISA_COUNT] = {"portable", "avx2", "avxvnni", "avx512", "avx512vnni",
                                                       "amx",      "neon", "dotprod", "i8mm"};

static exint_once detected = EXINT_NEW_ONCE;
static bool available[EXINT_ISA_COUNT] = {[EXINT_ISA_PORTABLE] = true};
static char cpu_name[49] = "unknown";

#if defined(__x86_64__)
#include <cpuid.h>

typedef struct {
    unsigned eax, ebx, ecx, edx;
} cpuid_leaf;

static cpuid_leaf cpuid(unsigned leaf, unsigned subleaf) {
    cpuid_leaf r = {0};
    (void)__get_cpuid_count(leaf, subleaf, &r.eax, &r.ebx, &r.ecx, &r.edx);
    return r;
}

static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

static void read_cpu_name(void) {
    cpuid_leaf parts[4] = {cpuid(0x80000002, 0), cpuid(0x80000003, 0), cpuid(0x80000004, 0), {0}};
    const char *name = (const char *)parts;
    name += strspn(name, " ");
    size_t length = strlen(name);
    while (length > 0 && name[length - 1] == ' ') length--;
    if (length > 0) (void)snprintf(cpu_name, sizeof cpu_name, "%.*s", (int)length, name);
}

static void detect(void) {
    enum { YMM_STATE = 0x6, ZMM_STATE = 0xE6, TILE_STATE = 0x60000, AVX_VNNI = 1 << 4, AMX_TILE_AND_INT8 = 3 << 24 };
    read_cpu_name();
    if (!has_all(cpuid(1, 0).ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return;
    unsigned saved, high;
    __asm__("xgetbv" : "=a"(saved), "=d"(high) : "c"(0));
    cpuid_leaf features = cpuid(7, 0);
    bool avx2 = has_all(saved, YMM_STATE) && has_all(features.ebx, bit_AVX2 | bit_BMI | bit_BMI2);
    bool avx512 = avx2 && has_all(saved, ZMM_STATE) &&
                  has_all(features.ebx, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
    available[EXINT_ISA_AVX2] = avx2;
    available[EXINT_ISA_AVXVNNI] = avx2 && features.eax >= 1 && has_all(cpuid(7, 1).eax, AVX_VNNI);
    available[EXINT_ISA_AVX512] = avx512;
    available[EXINT_ISA_AVX512VNNI] = avx512 && has_all(features.ecx, bit_AVX512VNNI);
    available[EXINT_ISA_AMX] = available[EXINT_ISA_AVX512VNNI] && has_all(features.edx, AMX_TILE_AND_INT8) &&
                               has_all(saved, TILE_STATE) && exint_system_offers_tiles();
}
#elif defined(__aarch64__)
static void detect(void) {
    exint_arm_facts facts = exint_system_describe_arm();
    available[EXINT_ISA_NEON] = true;
    available[EXINT_ISA_DOTPROD] = facts.has_dotprod;
    available[EXINT_ISA_I8MM] = facts.has_dotprod && facts.has_i8mm;
    if (*facts.name) (void)snprintf(cpu_name, sizeof cpu_name, "%s", facts.name);
}
#else
static void detect(void) {}
#endif

const char *exint_isa_name(exint_isa isa) { return isa_names[isa]; }

bool exint_isa_available(exint_isa isa) {
    exint_call_once(&detected, detect);
    return available[isa];
}

const char *exint_cpu_name(void) {
    exint_call_once(&detected, detect);
    return cpu_name;
}

const char *exint_available_isa(size_t index) {
    for (exint_isa isa = 0; isa < EXINT_ISA_COUNT; isa++)
        if (exint_isa_available(isa) && index-- == 0) return isa_names[isa];
    return NULL;
}

exint_status exint_isa_choose(const char *cap, exint_isa *isa, exint_error *error) {
    const char *source = cap ? "isa" : "EXINT_ISA";
    if (!cap) cap = getenv("EXINT_ISA");
    exint_isa best = EXINT_ISA_COUNT - 1;
    if (cap && *cap) {
        while (best > 0 && strcmp(cap, isa_names[best]) != 0) best--;
        if (strcmp(cap, isa_names[best]) != 0)
            return exint_fail(
                error, EXINT_INVALID,
                "%s is '%s'; expected portable, avx2, avxvnni, avx512, avx512vnni, amx, neon, dotprod or i8mm", source,
                cap);
        if (best != EXINT_ISA_PORTABLE && (best >= EXINT_ISA_NEON) != exint_isa_available(EXINT_ISA_NEON))
            return exint_fail(error, EXINT_INVALID, "%s is '%s', which belongs to another architecture", source, cap);
    }
    while (!exint_isa_available(best)) best--;
    *isa = best;
    return EXINT_OK;
}
