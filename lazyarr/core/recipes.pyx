"""Remembers what a routine in Python has recorded, so that the next turn of a loop can record it without Python.

A call that only records is a function of its line, its settings, its plain arguments and the form of its arrays: its
*key*. The second call with a key is watched. If it has looked at no values, the nodes that it has made become a recipe.
"""

cimport cython
cimport numpy as cnp
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.string cimport memcpy

from lazyarr.core cimport context
from lazyarr.core.api cimport WORD_BYTES, value_of
from lazyarr.core.array cimport View, has_kernels, is_numpy, laid_out, scalar_number, types, view_of
from lazyarr.core.buffer cimport Buffer
from lazyarr.core.context cimport Settings, current, errors_raise, lock
from lazyarr.core.layout cimport Layout
from lazyarr.core.limits cimport is_fresh
from lazyarr.core.lines cimport call_from_here, find_line
from lazyarr.core.node cimport BUFFER, RESULT, SCALAR, Node, constant_at, make, next_serial
from lazyarr.core.storage cimport SHARED, Storage, watch

from lazyarr.core.array import selection
from lazyarr.core.recording import REMEMBERED_BYTES, snapshot

cnp.import_array()

cdef enum:
    MAX_ITEMS = 32  # of a sequence in a key
    MAX_BYTES = 256  # of a small array that is spelled out in a key
    MAX_NODES = 256
    MAX_RECIPES = 2048

cdef dict recipes = {}  # with None for a key that has come once, and False for one that can have no recipe


cdef bint spell(value, list key, list arrays, list tables, int depth) except -1:
    """False if it cannot be part of a key. The values of `tables` are left for `spell_tables`."""
    kind = type(value)
    key.append(<size_t><void*>kind)
    if kind is int or kind is bool or kind is str or kind is type or value is None or value is Ellipsis:
        key.append(value)
    elif kind is types.lazy:
        if (<View>value)._deferred is not None:
            key.append((<View>value)._writeable)
            return spell((<View>value)._deferred, key, arrays, tables, 0)
        return spell_array(<View>value, key, arrays)
    elif kind is tuple or kind is list:
        if depth > 2 or len(value) > MAX_ITEMS:
            return False
        key.append(len(value))
        for item in value:
            if not spell(item, key, arrays, tables, depth + 1):
                return False
    elif kind is slice:
        return spell((value.start, value.stop, value.step), key, arrays, tables, depth)
    elif kind is float or scalar_number(value) >= 0:
        key.append(value_of(value)[:8 if kind is float else value.itemsize])
    elif is_numpy(value) and cnp.PyArray_NBYTES(value) <= REMEMBERED_BYTES and has_kernels((<cnp.ndarray>value).descr):
        key += [value.shape, value.strides, value.dtype.num, cnp.PyArray_FLAGS(value)]
        if cnp.PyArray_NBYTES(value) <= MAX_BYTES:
            key.append(value.tobytes())
        else:
            tables.append(value)
    elif isinstance(value, cnp.dtype) and value.isbuiltin == 1:
        key.append(value.num)
    else:
        return False
    return True


cdef bint spell_tables(list tables, list key) except -1:
    """A remembered snapshot stands for its values. To record the call would take the same one."""
    for table in tables:
        node = snapshot(table, True)[0]
        if not is_snapshot(node):
            return False
        key.append((<Node>node).serial)
    return True


cdef bint spell_array(View array, list key, list arrays) except -1:
    cdef Storage storage = array.storage
    if storage is None or not storage.on_cpu or array._part:
        return False
    if array.layout.size < current().eager_size and not is_fresh(array):  # NumPy will do it.
        return False
    cdef size_t state = storage.find_state()
    if state > SHARED or not has_kernels(array.type):
        return False
    for other in arrays:
        same = (<View>other).storage
        key.append((other is array) + (same is storage) + (same.node is storage.node))
    state = state << 1 | (storage.node.compactions > storage.compactions)
    state = state << 2 | is_fresh(array) << 1 | array._writeable
    key += [array.layout, storage.node.nest, storage.streak << 16 | state << 8 | array.type.type_num]
    arrays.append(array)
    return True


cdef object call_or_replay(function, PyObject** args, intp count, PyObject* names):
    cdef list arrays = [], tables = []
    cdef int offset = 0
    cdef Settings now = current()
    if not now.eager_size or errors_raise():
        return call_from_here(function, args, count, names)
    cdef list words = [function, <object>names if names else None]
    words += [now.device, now.eager_size, now.mode, now.plain_scalars, now.fixed]  # Each `with config` makes new ones.
    for k in range(count + (len(<tuple>names) if names else 0)):
        if not spell(<object>args[k], words, arrays, tables, 0):
            return call_from_here(function, args, count, names)
    if tables and not (arrays and spell_tables(tables, words)):
        return call_from_here(function, args, count, names)
    code = find_line(&offset)
    words.append(<size_t><void*>code + offset)  # A recipe keeps the code alive, which takes long to hash.
    key = tuple(words)
    recipe = recipes.get(key, recipes)
    if recipe is recipes:
        if len(recipes) >= MAX_RECIPES:
            recipes.clear()
        recipes[key] = None
    cdef intp operations = watch.operations
    watch.calls += 1  # A replay is never cut in the middle, so neither is the call that it stands for.
    try:
        if type(recipe) is Recipe:
            value = (<Recipe>recipe).replay(arrays, args)
        elif recipe is None:
            with lock:  # Or else another thread's write would pass for the call's own.
                recipe = Recipe(code, arrays, selections_among(args, count))
                value = call_from_here(function, args, count, names)
                recipes[key] = (<Recipe>recipe).learn(value, arrays, args, count) and recipe
        else:
            value = call_from_here(function, args, count, names)
    finally:
        watch.calls -= 1
    if watch.operations > operations:
        watch.check(value is not None)
    return value


@cython.final
@cython.no_gc
cdef class Ingredient:
    """A node. If it has no `kind` it is the `given` one, which is looked up again if it `is_constant`."""

    cdef str kind
    cdef object attr, fault
    cdef list args  # their numbers. Those of the operands' nodes come first.
    cdef Layout nest
    cdef cnp.dtype type
    cdef Node given
    cdef bint is_constant

    cdef Node made(self, list nodes):
        if self.is_constant:
            return constant_at(<char*>self.given.value, self.type)
        if self.kind is None:
            return self.given
        cdef tuple args = PyTuple_New(len(self.args))
        for k in range(len(self.args)):
            Py_INCREF(arg := nodes[<intp>self.args[k]])
            PyTuple_SET_ITEM(args, k, arg)
        cdef Node node = make(self.kind, self.attr, args, self.nest, self.type)
        node.fault = self.fault
        if self.kind is SCALAR:
            memcpy(node.value, self.given.value, WORD_BYTES)
            node.is_blank = self.given.is_blank
        return node


@cython.final
@cython.no_gc
cdef class Recipe:
    """It is made before the call that it watches. It refers to no operand, as that would make memory look shared."""

    cdef object code
    cdef size_t first, looks, site
    cdef intp operations
    cdef list serials, selections  # of the operands, while it watches
    cdef list ingredients, writes, streaks, results
    cdef intp returned  # the argument that the call returns, or -1
    cdef bint is_tuple  # Otherwise two results are the values and the mask of a selection.

    def __init__(self, code, list arrays, list selections):
        self.code, self.first, self.looks = code, next_serial(), context.looks
        self.operations, self.site = watch.operations, watch.site
        self.serials = [(<View>array).storage.node.serial for array in arrays]
        self.selections = selections

    cdef bint learn(self, value, list arrays, PyObject** args, intp count) except -1:
        cdef View array
        cdef list made = []
        self.operations, self.returned = watch.operations - self.operations, -1
        if context.looks != self.looks or not 0 <= self.operations <= MAX_NODES:
            return False
        if any([a is not b for a, b in zip(self.selections, selections_among(args, count))]):
            return False
        self.site, self.selections = watch.site ^ shifted(self.site, self.operations), None
        for k in range(count):
            if args[k] == <PyObject*>value and value is not None:
                self.returned = k
        if value is not None and self.returned < 0:
            self.is_tuple = type(value) is tuple
            is_selection = isinstance(value, View) and (<View>value)._deferred is not None
            made = list(value if self.is_tuple else (<View>value)._deferred if is_selection else [value])
        for k in range(len(made)):
            if not isinstance(made[k], View):
                return False
            array = made[k]
            if array._deferred is not None or array._value is not None or array._part or array.storage.pinned:
                return False
            if any([array.storage is (<View>other).storage for other in arrays + made[:k]]):
                return False
        changed = [k for k in range(len(arrays)) if (<View>arrays[k]).storage.node.serial != self.serials[k]]
        outputs = [*made, *[arrays[k] for k in changed]]
        if any([each.dtype.kind == "c" for each in arrays]) and any([each.dtype.kind != "c" for each in outputs]):
            return False  # It may have warned of the imaginary parts, which a replay would not.
        numbers = self.take_nodes([(<View>each).storage.node for each in outputs])
        if numbers is None or not (made or changed or self.returned >= 0):
            return False
        self.writes = [(k, numbers[(<View>arrays[k]).storage.node.serial]) for k in changed]
        self.streaks, self.results = [(<View>each).storage.streak for each in arrays], []
        for array in made:
            whole = None if array._owner is None else (<View?>array._owner).layout
            form = type(array), array.layout, whole, array._writeable, array.storage.streak
            self.results.append((numbers[array.storage.node.serial], *form))
        return True

    cdef dict take_nodes(self, list outputs):
        """The number of each by its serial, or None if they depend on anything but the operands and constants."""
        cdef dict numbers = {serial: k for k, serial in enumerate(self.serials)}, found = {}
        cdef Ingredient ingredient
        cdef Node node
        for node in outputs:  # It grows meanwhile.
            if node.serial not in numbers and node.serial not in found:
                is_fixed = node.kind is SCALAR or is_snapshot(node)
                if not is_fixed and (node.serial < self.first or node.kind is BUFFER or node.kind is RESULT):
                    return None
                found[node.serial] = node
                outputs += node.args
        if len(found) > MAX_NODES:
            return None
        self.ingredients = []
        for serial in sorted(found):
            node, ingredient, numbers[serial] = found[serial], Ingredient(), len(self.serials) + len(self.ingredients)
            ingredient.kind, ingredient.attr = None if node.kind is BUFFER else node.kind, node.attr
            ingredient.nest, ingredient.type, ingredient.fault = node.nest, node.dtype, node.fault
            ingredient.args = [numbers[(<Node>arg).serial] for arg in node.args]
            ingredient.given = node if node.kind is BUFFER or node.kind is SCALAR else None
            ingredient.is_constant = node.kind is SCALAR and constant_at(<char*>node.value, node.dtype) is node
            self.ingredients.append(ingredient)
        return numbers

    cdef object replay(self, list arrays, PyObject** args):
        cdef View array = None
        cdef list nodes, made = []
        cdef size_t site = shifted(watch.site, self.operations) ^ self.site
        cdef intp operations = watch.operations + self.operations
        if self.writes:
            lock.acquire()
        try:
            nodes = [(<View>each).storage.node for each in arrays]
            for ingredient in self.ingredients:
                nodes.append((<Ingredient>ingredient).made(nodes))
            for k, number in self.writes:
                (<View>arrays[k]).storage.assign(nodes[number])
        finally:
            if self.writes:
                lock.release()
        for k in range(len(arrays)):
            (<View>arrays[k]).storage.streak = self.streaks[k]
        for number, kind, layout, whole, writeable, streak in self.results:
            array = laid_out(nodes[number], layout if whole is None else whole, kind)
            array = array if whole is None else view_of(array, layout)
            array._writeable, array.storage.streak = writeable, streak
            made.append(array)
        watch.operations, watch.site = operations, site
        if self.returned >= 0:
            return <object>args[self.returned]
        return tuple(made) if self.is_tuple else selection(*made) if len(made) == 2 else array


cdef inline size_t shifted(size_t site, intp operations) noexcept:
    """What is left of a site after so many operations."""
    return site << 2 * operations if operations < 32 else 0


cdef bint is_snapshot(Node node) except -1:
    """Of a small array, whose values are in the key or follow from it. Nothing writes to one."""
    return type(node.buffer) is Buffer and (<Buffer>node.buffer).lasting and not (<Buffer>node.buffer).borrowed


cdef list selections_among(PyObject** args, intp count):
    return [(<View>args[k])._deferred for k in range(count) if isinstance(<object>args[k], View)]
