/* Sums of RBF kernels without the trip through memory: the dot products, the exponential and the
 * product with the right-hand sides all happen in registers. fused_loop.h holds the loop; this file
 * builds it for each instruction set and precision, and reads the arguments. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define MAX_VIEWS 64
#define ROWS 4 /* left rows per register block */

/* A prepared row is [x, s], scaled so that a view's kernel value is 2^(x.z + s_x + s_z). */
typedef struct {
    Py_ssize_t views, m, n, k, depth, width[MAX_VIEWS];
    const double *left[MAX_VIEWS], *right[MAX_VIEWS], *weight;
    void *tile;                         /* m x n in the loop's precision, or NULL to multiply instead */
    const double *by_right, *by_left;   /* n x k; m x k or NULL */
    double *onto_left, *onto_right;     /* m x k += T by_right; n x k += T' by_left */
    int symmetric;                      /* left is right: visit one triangle only */
} Job;

#if defined(__x86_64__)
#include <immintrin.h>
#define TARGET __attribute__((target("avx512f,fma")))
#define BYTES 64
#define COLUMNS 4
#define INTRINSIC(op, type) _mm512_##op##_##type
#define NAME(f) f##_avx512
#include "fused_loop.h"
#define TARGET __attribute__((target("avx2,fma")))
#define BYTES 32
#define COLUMNS 2
#define INTRINSIC(op, type) _mm256_##op##_##type
#define NAME(f) f##_avx2
#include "fused_loop.h"
#endif
#define TARGET
#define BYTES 16
#define COLUMNS 2
#define NAME(f) f##_plain
#include "fused_loop.h"

static int run(const Job *job, int single, int widest) {
#if defined(__x86_64__)
    if (widest >= 64 && __builtin_cpu_supports("avx512f"))
        return single ? loop32_avx512(job) : loop64_avx512(job);
    if (widest >= 32 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return single ? loop32_avx2(job) : loop64_avx2(job);
#endif
    return single ? loop32_plain(job) : loop64_plain(job);
}

typedef struct {
    Py_buffer buffer[2 * MAX_VIEWS + 6];
    int count;
} Borrowed;

/* The data of a C-ordered matrix, of float64 unless `single`. A size of -1 is filled in; any other must match. */
static void *borrow(Borrowed *all, PyObject *array, Py_ssize_t *rows, Py_ssize_t *columns, int flags,
                    int single) {
    if (PyErr_Occurred() || array == Py_None) return NULL;
    Py_buffer *b = &all->buffer[all->count];
    if (PyObject_GetBuffer(array, b, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | flags) < 0) return NULL;
    all->count++;
    if (b->ndim != 2 || strcmp(b->format, single ? "f" : "d") || (*rows >= 0 && *rows != b->shape[0]) ||
        (*columns >= 0 && *columns != b->shape[1])) {
        PyErr_SetString(PyExc_ValueError, "expected float matrices of matching shapes");
        return NULL;
    }
    *rows = b->shape[0];
    *columns = b->shape[1];
    return b->buf;
}

static PyObject *rbf(PyObject *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"left", "right", "weights", "tile", "by_right", "onto_left", "by_left",
                            "onto_right", "symmetric", "single", "widest", NULL};
    PyObject *left, *right, *weights, *tile = Py_None, *by_right = Py_None, *onto_left = Py_None;
    PyObject *by_left = Py_None, *onto_right = Py_None;
    Job job = {.m = -1, .n = -1, .k = -1};
    int single = 0, widest = 64;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!O!O|OOOOOppi", names, &PyList_Type, &left,
                                     &PyList_Type, &right, &weights, &tile, &by_right, &onto_left,
                                     &by_left, &onto_right, &job.symmetric, &single, &widest))
        return NULL;
    job.views = PyList_GET_SIZE(left);
    if (job.views < 1 || job.views > MAX_VIEWS || PyList_GET_SIZE(right) != job.views)
        return PyErr_Format(PyExc_ValueError, "expected 1 to %d views on both sides", MAX_VIEWS);

    Borrowed all = {.count = 0};
    Py_ssize_t one = 1;
    int complete = 1;
    for (Py_ssize_t v = 0; v < job.views; v++) {
        job.width[v] = -1;
        job.left[v] = borrow(&all, PyList_GET_ITEM(left, v), &job.m, &job.width[v], 0, 0);
        job.right[v] = borrow(&all, PyList_GET_ITEM(right, v), &job.n, &job.width[v], 0, 0);
        job.depth += job.width[v];
        complete &= job.left[v] && job.right[v] && job.width[v] > 0;
    }
    job.weight = borrow(&all, weights, &one, &job.views, 0, 0);
    job.tile = borrow(&all, tile, &job.m, &job.n, PyBUF_WRITABLE, single);
    job.by_right = borrow(&all, by_right, &job.n, &job.k, 0, 0);
    job.onto_left = borrow(&all, onto_left, &job.m, &job.k, PyBUF_WRITABLE, 0);
    job.by_left = borrow(&all, by_left, &job.m, &job.k, 0, 0);
    job.onto_right = borrow(&all, onto_right, &job.n, &job.k, PyBUF_WRITABLE, 0);
    complete &= job.weight && (job.tile ? job.k < 0 : job.by_right && job.onto_left);
    complete &= !job.by_left == !job.onto_right && (!job.symmetric || (job.by_left && job.m == job.n));
    if (!PyErr_Occurred() && !complete) PyErr_SetString(PyExc_ValueError, "inconsistent arguments");
    if (!PyErr_Occurred()) {
        int failed;
        if (job.tile) job.k = 0;
        Py_BEGIN_ALLOW_THREADS
        failed = run(&job, single, widest);
        Py_END_ALLOW_THREADS
        if (failed) PyErr_NoMemory();
    }
    while (all.count) PyBuffer_Release(&all.buffer[--all.count]);
    if (PyErr_Occurred()) return NULL;
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"rbf", (PyCFunction)rbf, METH_VARARGS | METH_KEYWORDS, NULL}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fused", NULL, -1, methods};

PyMODINIT_FUNC PyInit__fused(void) { return PyModule_Create(&module); }
