/* A strided loop for each conversion between numbers. NumPy's own are reached only through its dispatch. */

#include <numpy/ndarraytypes.h>

typedef void (*CastLoop)(char** data, const npy_intp* count, const npy_intp* steps, void* unused);

#define REALS(X, from) \
    X(from, BYTE, byte) X(from, UBYTE, ubyte) X(from, SHORT, short) X(from, USHORT, ushort) X(from, INT, int) \
    X(from, UINT, uint) X(from, LONG, long) X(from, ULONG, ulong) X(from, LONGLONG, longlong) \
    X(from, ULONGLONG, ulonglong) X(from, FLOAT, float) X(from, DOUBLE, double)
/* A macro cannot be used inside itself, hence this second list. */
#define SOURCES(X) \
    X(BOOL, bool) X(BYTE, byte) X(UBYTE, ubyte) X(SHORT, short) X(USHORT, ushort) X(INT, int) X(UINT, uint) \
    X(LONG, long) X(ULONG, ulong) X(LONGLONG, longlong) X(ULONGLONG, ulonglong) X(FLOAT, float) X(DOUBLE, double)

#define LOOP(name, from, to, statement) \
    static void name(char** data, const npy_intp* count, const npy_intp* steps, void* unused) { \
        const npy_intp n = count[0], read = steps[0], write = steps[1]; \
        char *source = data[0], *target = data[1]; \
        for (npy_intp k = 0; k < n; k++, source += read, target += write) { \
            const from x = read_##from(*(const from*)source); \
            to* y = (to*)target; \
            statement; \
        } \
    }
#define TO_REAL(from, NUMBER, to) LOOP(from##_to_##NUMBER, from, npy_##to, y[0] = (npy_##to)x)
#define DEFINE(NUMBER, name) \
    typedef npy_##name from_##NUMBER; \
    /* Any byte but 0 is true. */ \
    static inline npy_##name read_from_##NUMBER(npy_##name x) { return NPY_##NUMBER == NPY_BOOL ? x != 0 : x; } \
    REALS(TO_REAL, from_##NUMBER) \
    LOOP(from_##NUMBER##_to_BOOL, from_##NUMBER, npy_bool, y[0] = x != 0) \
    LOOP(from_##NUMBER##_to_CFLOAT, from_##NUMBER, float, y[0] = (float)x; y[1] = 0) \
    LOOP(from_##NUMBER##_to_CDOUBLE, from_##NUMBER, double, y[0] = (double)x; y[1] = 0)
SOURCES(DEFINE)

#define ENTRY(from, NUMBER, to) [NPY_##NUMBER] = from##_to_##NUMBER,
#define ROW(NUMBER, name) \
    [NPY_##NUMBER] = { \
        REALS(ENTRY, from_##NUMBER) ENTRY(from_##NUMBER, BOOL, ) \
        ENTRY(from_##NUMBER, CFLOAT, ) ENTRY(from_##NUMBER, CDOUBLE, ) \
    },

/* By NumPy's numbers for the two dtypes. There are none for float16, nor from complex numbers. */
static const CastLoop CAST_LOOPS[NPY_NTYPES_LEGACY][NPY_NTYPES_LEGACY] = {SOURCES(ROW)};
