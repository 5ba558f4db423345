"""The native loop that every thread runs during a launch: claim a task, wait for the pass before it, make its calls.

    driver(passes, arguments, control, scratch, budget, mode)

`passes` is a list of integers. For each pass it has the number of its first task, that of the next
pass's first, the length of the entry, and then the address of each function and of its table.
It ends with a pass of no tasks. The control block has the next task to claim and the count of
those done, each on a cache line of its own.

A worker runs tasks until there are none. The caller, who is to `FINISH`, then waits until all are
done; it returns 1 early when it has run `budget` tasks, so that Python can see a Ctrl-C. To `CANCEL`
is to claim all tasks that are left without running them, and to wait for the others.

A thread that comes late finds no task and touches nothing but `passes` and `control`, so nobody waits for it.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable

from lazyarr.codegen.llvm import ENTRY, YIELD
from lazyarr.runtime import cache, jit

WORK, FINISH, CANCEL = range(3)
UNLIMITED = -1

END = 1 << 62

_AWAIT = f"""declare i32 @{YIELD}()

define private void @await(ptr %counter, i64 %least) nounwind {{
start:
  br label %poll
poll:
  %polls = phi i32 [0, %start], [%more, %again], [0, %idle]
  %seen = load atomic i64, ptr %counter acquire, align 8
  %ready = icmp sge i64 %seen, %least
  br i1 %ready, label %end, label %again
again:
  %more = add i32 %polls, 1
  %patient = icmp slt i32 %more, 2000
  br i1 %patient, label %poll, label %idle
idle:
  call i32 @{YIELD}()
  br label %poll
end:
  ret void
}}
"""

_SOURCE = f"""{_AWAIT}
declare i64 @llvm.smin.i64(i64, i64)

define i64 @{ENTRY}(ptr %passes, ptr %arguments, ptr %control, ptr %scratch, i64 %budget, i64 %mode) nounwind {{
start:
  %done = getelementptr i64, ptr %control, i64 8
  %cancels = icmp eq i64 %mode, {CANCEL}
  br i1 %cancels, label %cancel, label %claim
cancel:  ; Here `budget` is the number of all tasks.
  %claimed = atomicrmw max ptr %control, i64 %budget monotonic
  %started = call i64 @llvm.smin.i64(i64 %claimed, i64 %budget)
  call void @await(ptr %done, i64 %started)
  ret i64 0
claim:
  %from = phi ptr [%passes, %start], [%pass, %count]
  %left = phi i64 [%budget, %start], [%fewer, %count]
  %task = atomicrmw add ptr %control, i64 1 monotonic
  br label %find
find:
  %pass = phi ptr [%from, %claim], [%next, %skip]
  %first = load i64, ptr %pass
  %stop.at = getelementptr i64, ptr %pass, i64 1
  %stop = load i64, ptr %stop.at
  %length.at = getelementptr i64, ptr %pass, i64 2
  %length = load i64, ptr %length.at
  %next = getelementptr i64, ptr %pass, i64 %length
  %mine = icmp slt i64 %task, %stop
  br i1 %mine, label %run, label %skip
skip:
  %last = icmp eq i64 %first, %stop
  br i1 %last, label %leave, label %find
run:
  call void @await(ptr %done, i64 %first)
  %number = sub i64 %task, %first
  %calls = getelementptr i64, ptr %pass, i64 3
  br label %call
call:
  %entry = phi ptr [%calls, %run], [%following, %call]
  %function = load ptr, ptr %entry
  %table.at = getelementptr i64, ptr %entry, i64 1
  %table = load ptr, ptr %table.at
  call void %function(ptr %table, ptr %arguments, i64 %number, ptr %scratch)
  %following = getelementptr i64, ptr %entry, i64 2
  %all = icmp eq ptr %following, %next
  br i1 %all, label %count, label %call
count:
  fence seq_cst  ; Streaming stores are not ordered by a release.
  atomicrmw add ptr %done, i64 1 release
  %fewer = sub i64 %left, 1
  %spent = icmp eq i64 %fewer, 0
  br i1 %spent, label %pause, label %claim
pause:
  ret i64 1
leave:
  %least = mul i64 %stop, %mode
  call void @await(ptr %done, i64 %least)
  ret i64 0
}}
"""

# One turn of a wave, called like any task's function. Its table has the place of the progress counters in the control
# block, and for each turn the address of a list: (number, tasks, function, table) for each slice, and then END.
_WAVE = f"""{_AWAIT}
define void @{ENTRY}(ptr %wave, ptr %arguments, i64 %turn, ptr %scratch) nounwind {{
start:
  %control = load ptr, ptr %arguments
  %place = load i64, ptr %wave
  %counters = getelementptr i64, ptr %control, i64 %place
  %own = getelementptr [8 x i64], ptr %counters, i64 %turn
  %ahead = getelementptr [8 x i64], ptr %own, i64 -1
  %lists = getelementptr i64, ptr %wave, i64 1
  %list.at = getelementptr i64, ptr %lists, i64 %turn
  %list = load ptr, ptr %list.at
  %leads = icmp eq i64 %turn, 0
  br label %slice
slice:
  %entry = phi ptr [%list, %start], [%following, %task]
  %number = load i64, ptr %entry
  br i1 %leads, label %reached, label %follow
follow:
  call void @await(ptr %ahead, i64 %number)
  br label %reached
reached:
  fence seq_cst
  store atomic i64 %number, ptr %own release, align 8
  %ended = icmp eq i64 %number, {END}
  br i1 %ended, label %leave, label %task
task:
  %k = phi i64 [0, %reached], [%next, %task]
  %tasks.at = getelementptr i64, ptr %entry, i64 1
  %function.at = getelementptr i64, ptr %entry, i64 2
  %table.at = getelementptr i64, ptr %entry, i64 3
  %following = getelementptr i64, ptr %entry, i64 4
  %function = load ptr, ptr %function.at
  %table = load ptr, ptr %table.at
  call void %function(ptr %table, ptr %arguments, i64 %k, ptr %scratch)
  %next = add i64 %k, 1
  %tasks = load i64, ptr %tasks.at
  %all = icmp eq i64 %next, %tasks
  br i1 %all, label %slice, label %task
leave:
  ret void
}}
"""


@functools.cache
def wave_function() -> jit.Code:
    return cache.machine_code("wave", jit.host(), lambda: _WAVE)[0]


Driver = Callable[[int, bytes, object, int, int, int], int]


@functools.cache
def driver() -> Driver:
    """Calling it releases the GIL."""
    code, _ = cache.machine_code("driver", jit.host(), lambda: _SOURCE)
    pointer, number = ctypes.c_void_p, ctypes.c_int64
    function = ctypes.CFUNCTYPE(number, pointer, ctypes.c_char_p, pointer, pointer, number, number)(code.address)
    function.code = code  # type: ignore[attr-defined]
    return function
