/* Inner loops for plain arithmetic. NumPy's use narrower vectors, and first test their operands for overlaps. */

#include <numpy/ndarraytypes.h>
#include <string.h>

#include "vectors.h"

/* A result lies apart from an operand, or exactly on it. */
#if defined(__GNUC__) && !defined(__clang__)
#define EACH(statement) _Pragma("GCC ivdep") for (npy_intp k = 0; k < n; k++) { statement; }
#else
#define EACH(statement) for (npy_intp k = 0; k < n; k++) { statement; }
#endif

typedef void (*ArithmeticLoop)(char** data, const npy_intp* count, const npy_intp* steps, void* unused);

/* `last` is the place of the result, and so the number of operands. */
#define LOOP(name, type, last, operator) \
    static on_vectors name##_##type(char** data, const npy_intp* count, const npy_intp* steps, void* unused) { \
        const npy_intp n = count[0], size = sizeof(npy_##type); \
        const npy_intp i = steps[0] / size, j = steps[last - 1] / size, l = steps[last] / size; \
        const npy_##type *a = (npy_##type*)data[0], *b = (npy_##type*)data[last - 1], x = a[0], y = b[0]; \
        npy_##type* c = (npy_##type*)data[last]; \
        if (i == 1 && j == 1 && l == 1) EACH(c[k] = a[k] operator b[k]) \
        else if (i == 1 && j == 0 && l == 1) EACH(c[k] = a[k] operator y) \
        else if (i == 0 && j == 1 && l == 1) EACH(c[k] = x operator b[k]) \
        else if (i == 1 && j == -1 && l == 1) EACH(c[k] = a[k] operator b[-k]) \
        else if (i == -1 && j == 0 && l == 1) EACH(c[k] = a[-k] operator y) \
        else if (i == 0 && j == -1 && l == 1) EACH(c[k] = x operator b[-k]) \
        else EACH(c[k * l] = a[k * i] operator b[k * j]) \
    }
#define ENTRY(name, type, last, operator) \
    if (!strcmp(wanted, #name)) return name##_##type;
#define RING(X, type) X(add, type, 2, +) X(subtract, type, 2, -) X(multiply, type, 2, *) X(square, type, 1, *)
#define FIELD(X, type) RING(X, type) X(divide, type, 2, /)

FIELD(LOOP, double)
FIELD(LOOP, float)
RING(LOOP, int64)

static ArithmeticLoop arithmetic_loop(const char* wanted, int type) {
    if (type == NPY_DOUBLE) { FIELD(ENTRY, double) }
    if (type == NPY_FLOAT) { FIELD(ENTRY, float) }
    if (type == NPY_INT64) { RING(ENTRY, int64) }
    return NULL;
}
