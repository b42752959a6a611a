/* The fused RBF loop for one instruction set (TARGET, BYTES per vector, COLUMNS vectors per register
 * block). The file includes itself once for each precision. */
#ifndef REAL

#define REAL double
#define BITS int64_t
#define MANTISSA 52
#define LOWEST -300 /* far below rounding, yet clear of slow subnormal numbers */
#define SUFFIX pd
#define LOCAL(f) NAME(f##64)
/* 2^f on [-1/2, 1/2], interpolated at Chebyshev points; highest power first. */
#define SERIES                                                                                     \
    7.072585949269224e-09, 1.0208690299958306e-07, 1.321544258792169e-06, 1.5252657260200837e-05,  \
        0.0001540353044173605, 0.0013333558230164974, 0.009618129107606888, 0.05550410866444772,   \
        0.24022650695910097, 0.69314718055995, 1.0
#include "fused_loop.h"

#define REAL float
#define BITS int32_t
#define MANTISSA 23
#define LOWEST -50
#define SUFFIX ps
#define LOCAL(f) NAME(f##32)
#define SERIES                                                                                     \
    0.0013390863364671234, 0.009676031918322054, 0.05550357114219078, 0.2402210748530834,          \
        0.6931471880262288, 1.0000000754548972
#include "fused_loop.h"

#undef TARGET
#undef BYTES
#undef COLUMNS
#undef INTRINSIC
#undef NAME

#else

#define VECTOR LOCAL(vector)
#define INTEGERS LOCAL(integers)
#define LANES ((Py_ssize_t)(BYTES / sizeof(REAL)))
#define PANEL (COLUMNS * LANES)
#define EACH_ROW _Pragma("GCC unroll 4") for (int r = 0; r < ROWS; r++)
#define EACH_COLUMN _Pragma("GCC unroll 4") for (int c = 0; c < COLUMNS; c++)
#define BATCH (2 * COLUMNS)
#define EACH_IN_BATCH _Pragma("GCC unroll 8") for (int b = 0; b < BATCH; b++)
#define EXPAND(macro, op, type) macro(op, type)
typedef REAL VECTOR __attribute__((vector_size(BYTES), may_alias));
typedef BITS INTEGERS __attribute__((vector_size(BYTES)));

/* sum += weight * 2^e for BATCH vectors. They advance together, to hide each step's latency. */
TARGET static inline __attribute__((always_inline)) void LOCAL(add_powers)(
    VECTOR *restrict sum, const VECTOR *restrict exponents, REAL weight) {
    static const REAL series[] = {SERIES};
    const VECTOR zero = {0}, lowest = zero + LOWEST;
    /* Adding 1.5 * 2^MANTISSA rounds e and leaves that integer in the low bits, ready to be
     * shifted into the exponent field. */
    const REAL shifter = (REAL)1.5 * ((BITS)1 << MANTISSA);
    VECTOR whole[BATCH], fraction[BATCH], p[BATCH];
    EACH_IN_BATCH {
        VECTOR e = exponents[b];
#ifdef INTRINSIC
        e = EXPAND(INTRINSIC, max, SUFFIX)(EXPAND(INTRINSIC, min, SUFFIX)(e, zero), lowest);
#else
        const INTEGERS inside = e > lowest;
        e = (VECTOR)(((INTEGERS)e & inside & (e < zero)) | ((INTEGERS)lowest & ~inside));
#endif
        whole[b] = e + shifter;
        fraction[b] = e - (whole[b] - shifter);
        p[b] = zero + series[0];
    }
    _Pragma("GCC unroll 12") for (size_t i = 1; i < sizeof series / sizeof *series; i++)
        EACH_IN_BATCH p[b] = p[b] * fraction[b] + series[i];
    EACH_IN_BATCH sum[b] += weight * (VECTOR)((INTEGERS)p[b] + ((INTEGERS)whole[b] << MANTISSA));
}

/* Right rows are packed a chunk at a time, transposed into panels that stay in the nearest cache
 * while all the left rows stream past. Rows and columns past the end are padded with zeros. */
TARGET static int LOCAL(loop)(const Job *job) {
    const Py_ssize_t m = job->m, n = job->n, k = job->k, depth = job->depth;
    Py_ssize_t chunk = 32768 / (depth * sizeof(REAL)) / PANEL * PANEL;
    chunk = chunk < 256 ? 256 : chunk > 512 ? 512 : chunk;
    const size_t count = chunk * (depth + 2 * k) + ROWS * k * LANES + (m + ROWS) * (depth + k);
    char *memory = calloc(count * sizeof(REAL) + BYTES, 1);
    if (!memory) return 1;
    REAL *packed = (REAL *)(memory + BYTES - (uintptr_t)memory % BYTES);
    REAL *by_right = packed + chunk * depth, *onto_right = by_right + chunk * k;
    VECTOR *onto_left = (VECTOR *)(onto_right + chunk * k);
    REAL *left = (REAL *)(onto_left + ROWS * k), *by_left = left + (m + ROWS) * depth;

    for (Py_ssize_t i = 0; i < m; i++) {
        REAL *to = left + i / ROWS * ROWS * depth + i % ROWS;
        for (Py_ssize_t v = 0; v < job->views; v++)
            for (Py_ssize_t d = 0; d < job->width[v]; d++, to += ROWS)
                *to = job->left[v][i * job->width[v] + d];
    }
    if (job->by_left)
        for (Py_ssize_t i = 0; i < m * k; i++) by_left[i] = job->by_left[i];

    for (Py_ssize_t start = 0; start < n; start += chunk) {
        const Py_ssize_t size = n - start < chunk ? n - start : chunk;
        memset(packed, 0, chunk * (depth + 2 * k) * sizeof(REAL));
        for (Py_ssize_t j = 0; j < size; j++) {
            REAL *to = packed + j / PANEL * PANEL * depth + j % PANEL;
            for (Py_ssize_t v = 0; v < job->views; v++)
                for (Py_ssize_t d = 0; d < job->width[v]; d++, to += PANEL)
                    *to = job->right[v][(start + j) * job->width[v] + d];
            for (Py_ssize_t q = 0; q < k; q++) by_right[q * chunk + j] = job->by_right[(start + j) * k + q];
        }

        for (Py_ssize_t i = 0; i < (job->symmetric ? start + size : m); i += ROWS) {
            /* The square on the diagonal is visited whole, so it has no mirror image. */
            const int mirror = job->by_left && (!job->symmetric || i < start);
            for (Py_ssize_t j = 0; j < size; j += PANEL) {
                const REAL *x = left + i * depth;
                const VECTOR *z = (const VECTOR *)(packed + j * depth);
                VECTOR sum[ROWS][COLUMNS], dot[ROWS][COLUMNS];
                EACH_ROW EACH_COLUMN sum[r][c] = (VECTOR){0};
                for (Py_ssize_t v = 0; v < job->views; v++) {
                    const Py_ssize_t last = job->width[v] - 1;
                    const REAL weight = job->weight[v];
                    EACH_ROW EACH_COLUMN dot[r][c] = x[last * ROWS + r] + z[last * COLUMNS + c];
                    for (Py_ssize_t d = 0; d < last; d++, x += ROWS, z += COLUMNS)
                        EACH_ROW EACH_COLUMN dot[r][c] += x[r] * z[c];
                    x += ROWS, z += COLUMNS;
                    _Pragma("GCC unroll 4") for (int b = 0; b < ROWS * COLUMNS; b += BATCH)
                        LOCAL(add_powers)((VECTOR *)sum + b, (VECTOR *)dot + b, weight);
                }
                if (job->tile) {
                    EACH_ROW if (i + r < m) {
                        REAL *to = (REAL *)job->tile + (i + r) * n + start + j;
                        if (size - j >= PANEL) memcpy(to, sum[r], sizeof sum[r]);
                        else memcpy(to, sum[r], (size - j) * sizeof(REAL));
                    }
                }
                for (Py_ssize_t q = 0; q < k; q++) {
                    const VECTOR *by = (const VECTOR *)(by_right + q * chunk + j);
                    EACH_ROW {
                        VECTOR total = onto_left[q * ROWS + r];
                        EACH_COLUMN total += sum[r][c] * by[c];
                        onto_left[q * ROWS + r] = total;
                    }
                    if (!mirror) continue;
                    VECTOR *onto = (VECTOR *)(onto_right + q * chunk + j);
                    EACH_COLUMN {
                        VECTOR total = onto[c];
                        EACH_ROW total += sum[r][c] * by_left[(i + r) * k + q];
                        onto[c] = total;
                    }
                }
            }
            for (Py_ssize_t q = 0; q < k; q++) EACH_ROW {
                const VECTOR lanes = onto_left[q * ROWS + r];
                REAL total = 0;
                for (int lane = 0; lane < LANES; lane++) total += lanes[lane];
                if (i + r < m) job->onto_left[(i + r) * k + q] += total;
                onto_left[q * ROWS + r] = (VECTOR){0};
            }
        }
        if (job->by_left)
            for (Py_ssize_t j = 0; j < size; j++)
                for (Py_ssize_t q = 0; q < k; q++) job->onto_right[(start + j) * k + q] += onto_right[q * chunk + j];
    }
    free(memory);
    return 0;
}

#undef REAL
#undef BITS
#undef MANTISSA
#undef LOWEST
#undef SUFFIX
#undef LOCAL
#undef SERIES

#endif
