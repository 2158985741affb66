/* Vectors of the instruction set that this file is compiled for. Only this file names one.
 *
 * `floats` and `doubles` fill one register and take C's operators. Data is laid out in strips of
 * 128 bytes on every instruction set; a strip is PARTS registers. */
#pragma once

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
#error "the kernels need IEEE arithmetic: build them with setup_build.py"
#endif

#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64, TILE_ROWS = 8 };
#elif defined(__AVX2__)
enum { VECTOR_BYTES = 32, TILE_ROWS = 2 };
#elif defined(__aarch64__)
enum { VECTOR_BYTES = 16, TILE_ROWS = 2 };
#else
enum { VECTOR_BYTES = 16, TILE_ROWS = 1 };
#endif

enum {
    FLOAT_STRIP = 32,
    DOUBLE_STRIP = 16,
    FLOAT_LANES = VECTOR_BYTES / 4,
    DOUBLE_LANES = VECTOR_BYTES / 8,
    PARTS = 128 / VECTOR_BYTES,
    HALF_TILE = TILE_ROWS / 2,
    ROW_PADDING = 8, /* a multiple of every TILE_ROWS */
};

#define KERNEL /* marks an entry point for setup_build.py */
#define INLINE static inline __attribute__((always_inline))
#define APART __attribute__((noinline))
#define UNROLLED _Pragma("GCC unroll 16")
#define EACH_PART(part) UNROLLED for (int part = 0; part < PARTS; part++)
#define EACH_ROW(row) UNROLLED for (int row = 0; row < TILE_ROWS; row++)

typedef float floats __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));
typedef double doubles __attribute__((vector_size(VECTOR_BYTES), aligned(8), may_alias));
typedef float half_floats __attribute__((vector_size(VECTOR_BYTES / 2), aligned(4), may_alias));
typedef int32_t float_mask __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t double_mask __attribute__((vector_size(VECTOR_BYTES)));

INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t round_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit * unit; }

INLINE floats splat_floats(float value) { return value - (floats){0}; }
INLINE doubles splat(double value) { return value - (doubles){0}; }
INLINE floats load_floats(const float *from) { return *(const floats *)from; }
INLINE doubles load(const double *from) { return *(const doubles *)from; }
INLINE void store_floats(float *to, floats value) { *(floats *)to = value; }
INLINE void store(double *to, doubles value) { *(doubles *)to = value; }
INLINE void store_narrowed(float *to, doubles value)
{
    *(half_floats *)to = __builtin_convertvector(value, half_floats);
}

INLINE doubles choose(double_mask mask, doubles yes, doubles no)
{
    return (doubles)((mask & (double_mask)yes) | (~mask & (double_mask)no));
}
INLINE doubles absolute(doubles a) { return (doubles)((double_mask)a & INT64_MAX); }

#if defined(__AVX512F__)

INLINE floats fmadd_floats(floats a, floats b, floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINE doubles fmadd(doubles a, doubles b, doubles c) { return _mm512_fmadd_pd(a, b, c); }
INLINE floats minimum_floats(floats a, floats b) { return _mm512_min_ps(a, b); }
INLINE floats maximum_floats(floats a, floats b) { return _mm512_max_ps(a, b); }
INLINE doubles minimum(doubles a, doubles b) { return _mm512_min_pd(a, b); }
INLINE doubles maximum(doubles a, doubles b) { return _mm512_max_pd(a, b); }
INLINE doubles square_root(doubles a) { return _mm512_sqrt_pd(a); }
INLINE doubles load_widened(const float *from) { return _mm512_cvtps_pd(_mm256_loadu_ps(from)); }
INLINE uint32_t below_floats(floats a, floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
INLINE uint32_t below(doubles a, doubles b) { return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ); }
INLINE floats where_below(floats a, floats b, floats yes, floats no)
{
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), no, yes);
}

#else

#if defined(__AVX2__)
INLINE floats fmadd_floats(floats a, floats b, floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINE doubles fmadd(doubles a, doubles b, doubles c) { return _mm256_fmadd_pd(a, b, c); }
INLINE floats minimum_floats(floats a, floats b) { return _mm256_min_ps(a, b); }
INLINE floats maximum_floats(floats a, floats b) { return _mm256_max_ps(a, b); }
INLINE doubles load_widened(const float *from) { return _mm256_cvtps_pd(_mm_loadu_ps(from)); }
INLINE uint32_t below_floats(floats a, floats b) { return _mm256_movemask_ps((floats)(a < b)); }
INLINE uint32_t below(doubles a, doubles b) { return _mm256_movemask_pd((doubles)(a < b)); }
#elif defined(__x86_64__)
INLINE floats fmadd_floats(floats a, floats b, floats c) { return a * b + c; }
INLINE doubles fmadd(doubles a, doubles b, doubles c) { return a * b + c; }
INLINE floats minimum_floats(floats a, floats b) { return _mm_min_ps(a, b); }
INLINE floats maximum_floats(floats a, floats b) { return _mm_max_ps(a, b); }
INLINE doubles load_widened(const float *from) { return (doubles){from[0], from[1]}; }
INLINE uint32_t below_floats(floats a, floats b) { return _mm_movemask_ps((floats)(a < b)); }
INLINE uint32_t below(doubles a, doubles b) { return _mm_movemask_pd((doubles)(a < b)); }
#elif defined(__aarch64__)
INLINE floats fmadd_floats(floats a, floats b, floats c) { return vfmaq_f32(c, a, b); }
INLINE doubles fmadd(doubles a, doubles b, doubles c) { return vfmaq_f64(c, a, b); }
INLINE floats minimum_floats(floats a, floats b) { return vminq_f32(a, b); }
INLINE floats maximum_floats(floats a, floats b) { return vmaxq_f32(a, b); }
INLINE doubles load_widened(const float *from) { return vcvt_f64_f32(vld1_f32(from)); }
INLINE uint32_t below_floats(floats a, floats b)
{
    return vaddvq_u32(vcltq_f32(a, b) & (uint32x4_t){1, 2, 4, 8});
}
INLINE uint32_t below(doubles a, doubles b)
{
    return vaddvq_u64(vcltq_f64(a, b) & (uint64x2_t){1, 2});
}
#else
#error "the C kernels are written for x86-64 and AArch64; the Numba backend runs elsewhere"
#endif

INLINE doubles minimum(doubles a, doubles b) { return choose((double_mask)(a < b), a, b); }
INLINE doubles maximum(doubles a, doubles b) { return choose((double_mask)(a > b), a, b); }
INLINE doubles square_root(doubles a)
{
    UNROLLED for (int lane = 0; lane < DOUBLE_LANES; lane++) a[lane] = sqrt(a[lane]);
    return a;
}
INLINE floats where_below(floats a, floats b, floats yes, floats no)
{
    float_mask mask = a < b;
    return (floats)((mask & (float_mask)yes) | (~mask & (float_mask)no));
}

#endif

/* Input rows hold float32 or float64, by their item size, and are always read as float64. */
INLINE doubles read(const void *rows, int64_t size, int64_t at)
{
    return size == 4 ? load_widened((const float *)rows + at) : load((const double *)rows + at);
}

INLINE double read_one(const void *rows, int64_t size, int64_t at)
{
    return size == 4 ? ((const float *)rows)[at] : ((const double *)rows)[at];
}

/* The `_first` forms touch only `count` items, which may be any number; other lanes read as 0. */
#if defined(__AVX512F__)

INLINE __mmask8 first_lanes(int64_t count)
{
    return count >= DOUBLE_LANES ? 0xff : count <= 0 ? 0 : (1u << count) - 1;
}

INLINE doubles read_first(const void *rows, int64_t size, int64_t at, int64_t count)
{
    if (size == 4)
        return _mm512_cvtps_pd(_mm256_maskz_loadu_ps(first_lanes(count), (const float *)rows + at));
    return _mm512_maskz_loadu_pd(first_lanes(count), (const double *)rows + at);
}

INLINE void store_first(double *to, doubles value, int64_t count)
{
    _mm512_mask_storeu_pd(to, first_lanes(count), value);
}

#else

INLINE doubles read_first(const void *rows, int64_t size, int64_t at, int64_t count)
{
    if (count >= DOUBLE_LANES) return read(rows, size, at);
    doubles value = {0};
    UNROLLED for (int lane = 0; lane < DOUBLE_LANES - 1; lane++)
        if (lane < count) value[lane] = read_one(rows, size, at + lane);
    return value;
}

INLINE void store_first(double *to, doubles value, int64_t count)
{
    if (count >= DOUBLE_LANES) store(to, value);
    else UNROLLED for (int lane = 0; lane < DOUBLE_LANES - 1; lane++)
        if (lane < count) to[lane] = value[lane];
}

#endif

INLINE doubles load_first(const double *from, int64_t count) { return read_first(from, 8, 0, count); }

INLINE void write_first(void *out, int64_t size, int64_t at, doubles value, int64_t count)
{
    if (size == 8) store_first((double *)out + at, value, count);
    else if (count >= DOUBLE_LANES) store_narrowed((float *)out + at, value);
#if defined(__AVX512F__)
    else _mm256_mask_storeu_ps((float *)out + at, first_lanes(count), _mm512_cvtpd_ps(value));
#else
    else for (int lane = 0; lane < count; lane++) ((float *)out)[at + lane] = value[lane];
#endif
}

/* The sum of the lanes, neighbours first. */
INLINE double total(doubles a)
{
#if defined(__AVX512F__)
    a += (doubles)_mm512_permute_pd(a, 0x55);
    a += (doubles)_mm512_permutex_pd(a, 0x4e);
    return a[0] + a[4];
#elif defined(__AVX2__)
    a += (doubles)_mm256_permute_pd(a, 0x5);
    return a[0] + a[2];
#else
    return a[0] + a[1];
#endif
}

/* Swap each lane of a whose number has the bit `distance` set with the lane of b that far below. */
INLINE void exchange_lanes(doubles *a, doubles *b, int distance)
{
    doubles x = *a, y = *b;
#if defined(__AVX512F__)
    __m512i low = _mm512_setr_epi64(0, 1, 8, 9, 4, 5, 12, 13);
    __m512i high = _mm512_setr_epi64(2, 3, 10, 11, 6, 7, 14, 15);
    if (distance == 1) *a = _mm512_unpacklo_pd(x, y), *b = _mm512_unpackhi_pd(x, y);
    if (distance == 2) *a = _mm512_permutex2var_pd(x, low, y), *b = _mm512_permutex2var_pd(x, high, y);
    if (distance == 4) *a = _mm512_shuffle_f64x2(x, y, 0x44), *b = _mm512_shuffle_f64x2(x, y, 0xee);
#elif defined(__AVX2__)
    if (distance == 1) *a = _mm256_unpacklo_pd(x, y), *b = _mm256_unpackhi_pd(x, y);
    if (distance == 2) *a = _mm256_permute2f128_pd(x, y, 0x20), *b = _mm256_permute2f128_pd(x, y, 0x31);
#else
    if (distance == 1) *a = (doubles){x[0], y[0]}, *b = (doubles){x[1], y[1]};
#endif
}

INLINE void exchange_float_lanes(floats *a, floats *b, int distance)
{
    floats x = *a, y = *b;
    if (distance > 1) {
        exchange_lanes((doubles *)a, (doubles *)b, distance / 2);
        return;
    }
#if defined(__AVX512F__)
    *a = _mm512_mask_moveldup_ps(x, 0xaaaa, y), *b = _mm512_mask_movehdup_ps(y, 0x5555, x);
#else
    typedef uint64_t pairs __attribute__((vector_size(VECTOR_BYTES)));
    *a = (floats)(((pairs)x & UINT32_MAX) | (pairs)y << 32);
    *b = (floats)(((pairs)y & ~(uint64_t)UINT32_MAX) | (pairs)x >> 32);
#endif
}

/* Two vectors of doubles, rounded into one of floats. */
INLINE floats narrow_pair(doubles low, doubles high)
{
#if defined(__AVX512F__)
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)), _mm512_cvtpd_ps(high), 1);
#elif defined(__AVX2__)
    return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
#else
    return (floats){low[0], low[1], high[0], high[1]};
#endif
}

INLINE floats load_first_floats(const float *from, int64_t count)
{
    if (count >= FLOAT_LANES) return load_floats(from);
#if defined(__AVX512F__)
    return _mm512_maskz_loadu_ps(count <= 0 ? 0 : (1u << count) - 1, from);
#else
    floats value = {0};
    UNROLLED for (int lane = 0; lane < FLOAT_LANES - 1; lane++)
        if (lane < count) value[lane] = from[lane];
    return value;
#endif
}

typedef uint32_t words __attribute__((vector_size(VECTOR_BYTES)));

typedef uint16_t word_halves __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t signed_halves __attribute__((vector_size(VECTOR_BYTES)));

/* Whether one instruction adds four products of bytes to a lane. The first AVX-512 processors lack it. */
INLINE int has_quads(void)
{
#if defined(__AVX512F__)
    return __builtin_cpu_supports("avx512vnni");
#else
    return 0;
#endif
}

INLINE words load_bytes(const uint8_t *from)
{
#if defined(__AVX2__) && !defined(__AVX512F__)
    return (words)_mm256_lddqu_si256((const __m256i *)from); /* GCC would repeat a plain load for each use */
#else
    return (words)load_floats((const float *)from);
#endif
}

/* Add the products of each lane's unsigned bytes with the four signed ones of `quad`: to the lane if
 * `fused`, which needs has_quads, and else two to each of its halves. */
INLINE word_halves add_byte_products(word_halves sums, words a, const uint8_t *quad, int fused)
{
    uint32_t bits;
    memcpy(&bits, quad, sizeof bits);
    words b = (words){0} + bits;
#if defined(__AVX512F__)
    if (fused) {
        __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
        return sums;
    }
    word_halves pairs = (word_halves)_mm512_maddubs_epi16((__m512i)a, (__m512i)b);
#elif defined(__AVX2__)
    word_halves pairs = (word_halves)_mm256_maddubs_epi16((__m256i)a, (__m256i)b);
#else
    word_halves low = (word_halves)((signed_halves)((word_halves)b << 8) >> 8);
    word_halves pairs = ((word_halves)a & 255) * low + ((word_halves)a >> 8) * (word_halves)((signed_halves)b >> 8);
#endif
    return sums + pairs;
}

/* In each lane, the sum of its signed halves. */
INLINE words add_halves(word_halves sums)
{
    words a = (words)sums;
#if defined(__AVX512F__)
    return (words)_mm512_madd_epi16((__m512i)a, _mm512_set1_epi16(1));
#elif defined(__AVX2__)
    return (words)_mm256_madd_epi16((__m256i)a, _mm256_set1_epi16(1));
#else
    return (words)(((float_mask)(a << 16) >> 16) + ((float_mask)a >> 16));
#endif
}
