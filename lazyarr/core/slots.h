/* One function for each of Python's operator slots, which Cython has no way to generate. */

#include <Python.h>

#define BINARY(X) \
    X(add, add) X(sub, subtract) X(mul, multiply) X(truediv, true_divide) X(floordiv, floor_divide) X(mod, remainder) \
    X(lshift, lshift) X(rshift, rshift) X(and, and) X(or, or) X(xor, xor) X(matmul, matrix_multiply)
#define UNARY(X) X(neg, negative) X(pos, positive) X(abs, absolute) X(invert, invert)
/* The comparisons come first, in the order of Python's own numbers for them. */
#define OTHERS(X) X(lt, ) X(le, ) X(eq, ) X(ne, ) X(gt, ) X(ge, ) X(pow, ) X(ipow, ) X(divmod, )

#define NUMBER(name, slot) OP_##name,
#define NUMBERS(name, slot) OP_##name, OP_i##name,
enum { OTHERS(NUMBER) BINARY(NUMBERS) UNARY(NUMBER) };

#define NAME(name, slot) #name " "
#define NAMES(name, slot) #name " i" #name " "
static const char* OPERATOR_NAMES = OTHERS(NAME) BINARY(NAMES) UNARY(NAME);

#if PY_VERSION_HEX < 0x030E0000
#define PyUnstable_Object_IsUniqueReferencedTemporary(value) (Py_REFCNT(value) == 1)
#endif

static PyObject* (*operate)(int number, PyObject* a, PyObject* b);

#define DEFINE_BINARY(name, slot) \
    static PyObject* slot_##name(PyObject* a, PyObject* b) { return operate(OP_##name, a, b); } \
    static PyObject* slot_i##name(PyObject* a, PyObject* b) { return operate(OP_i##name, a, b); }
#define DEFINE_UNARY(name, slot) static PyObject* slot_##name(PyObject* a) { return operate(OP_##name, a, NULL); }
BINARY(DEFINE_BINARY)
UNARY(DEFINE_UNARY)

static PyObject* slot_compare(PyObject* a, PyObject* b, int how) { return operate(how, a, b); }
static PyObject* slot_divmod(PyObject* a, PyObject* b) { return operate(OP_divmod, a, b); }
static PyObject* slot_ipow(PyObject* a, PyObject* b, PyObject* modulus) { return operate(OP_ipow, a, b); }
static PyObject* slot_pow(PyObject* a, PyObject* b, PyObject* modulus) {
    return modulus == Py_None ? operate(OP_pow, a, b) : Py_NewRef(Py_NotImplemented);
}

/* Adds a word for them to each instance of a new class, which must clear it as it dies. */
static void keep_weak_references(PyObject* kind) {
    PyTypeObject* type = (PyTypeObject*)kind;
    type->tp_weaklistoffset = (type->tp_basicsize + sizeof(void*) - 1) / sizeof(void*) * sizeof(void*);
    type->tp_basicsize = type->tp_weaklistoffset + sizeof(void*);
}

/* Returns how many slots it has filled. */
static int add_operators(PyType_Slot* slots, int in_place) {
    int count = 0;
#define ADD(name, slot) slots[count++] = (PyType_Slot){Py_nb_##slot, (void*)slot_##name};
#define ADD_IN_PLACE(name, slot) slots[count++] = (PyType_Slot){Py_nb_inplace_##slot, (void*)slot_i##name};
    BINARY(ADD) UNARY(ADD) ADD(pow, power) ADD(divmod, divmod)
    if (in_place) {
        BINARY(ADD_IN_PLACE) ADD_IN_PLACE(pow, power)
    }
    slots[count++] = (PyType_Slot){Py_tp_richcompare, (void*)slot_compare};
    return count;
}
