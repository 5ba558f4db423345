"""The native loop that every thread runs during a launch: wait for the pass before, claim tasks, make their calls.

A launch is a `header` and then the kernels' arguments, the first of which are the control block and the workspace.
The control block starts with the count of the tasks that are done.

Its passes are a list of integers. For each pass that has the number of its first task, that of the next pass's first,
the most shares to cut it into, the length of the entry, and then the address of each function and of its table.
It ends with an entry of zeros.

Each thread has a share of each pass, always at the same place, so it finds in its own cache what it wrote before.
When that is used up it helps with the other shares. A counter for each says which task is the next to claim.
"""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Callable
from typing import NamedTuple

from lazyarr.codegen.llvm import ENTRY
from lazyarr.runtime import cache, jit, threads

CANCEL = 0
END = 1 << 62

# The address of the passes, the team's first mailbox, the number of threads, the address of their counters, where
# scratch space starts in the workspace, the bytes of it for each thread, and the control block's address and size.
header = struct.Struct("8Q").pack
COUNTER_WORDS = 8  # a cache line

_SOURCE = f"""
%Launch = type {{ ptr, ptr, i64, ptr, i64, i64, ptr, i64, ptr }}  ; the header, and the workspace
%Pass = type {{ i64, i64, i64, i64 }}

declare i64 @llvm.smin.i64(i64, i64)
declare i64 @llvm.smax.i64(i64, i64)

@{ENTRY} = constant [3 x ptr] [ptr @drive, ptr @serve, ptr @turn]

define private i64 @drive(ptr %launch, i64 %budget) nounwind {{
start:
  %name = ptrtoint ptr %launch to i64
  %team.at = getelementptr %Launch, ptr %launch, i32 0, i32 1
  %team = load ptr, ptr %team.at
  %cancels = icmp eq i64 %budget, {CANCEL}
  br i1 %cancels, label %cancel, label %run
cancel:
  %done.at = getelementptr %Launch, ptr %launch, i32 0, i32 6
  %done = load ptr, ptr %done.at
  atomicrmw or ptr %done, i64 {END} monotonic
  br label %finish
run:
  call void @each(ptr @offer, ptr %team, i64 %name)
  %spent = call i1 @work(ptr %launch, i64 0, i64 %budget)
  br i1 %spent, label %pause, label %finish
pause:
  ret i64 1
finish:
  call void @each(ptr @recall, ptr %team, i64 %name)
  ret i64 0
}}

define private i64 @await(ptr %counter, i64 %least) nounwind {{
start:
  br label %poll
poll:
  %old = phi i64 [-1, %start], [%seen, %poll]
  %seen = call i64 @watch(ptr %counter, i64 %old)
  %ready = icmp sge i64 %seen, %least
  br i1 %ready, label %end, label %poll
end:
  ret i64 %seen
}}

; The next task from `low` up to `high`, or -1.
define private i64 @claim(ptr %counter, i64 %low, i64 %high) nounwind {{
start:
  br label %look
look:
  %seen = load atomic i64, ptr %counter monotonic, align 8
  %task = call i64 @llvm.smax.i64(i64 %seen, i64 %low)
  %any = icmp slt i64 %task, %high
  br i1 %any, label %take, label %none
take:
  %next = add i64 %task, 1
  %swap = cmpxchg ptr %counter, i64 %seen, i64 %next monotonic monotonic
  %taken = extractvalue {{ i64, i1 }} %swap, 1
  br i1 %taken, label %end, label %look
end:
  ret i64 %task
none:
  ret i64 -1
}}

; Runs tasks of one pass until none is left, or the launch is cancelled, or it has run `budget`. Returns how many.
define private i64 @take_part(ptr %launch, ptr %pass, i64 %thread, i64 %budget) nounwind {{
start:
  %header = load %Launch, ptr %launch
  %threads = extractvalue %Launch %header, 2
  %counters = extractvalue %Launch %header, 3
  %shared = extractvalue %Launch %header, 4
  %private = extractvalue %Launch %header, 5
  %done = extractvalue %Launch %header, 6
  %workspace = extractvalue %Launch %header, 8
  %arguments = getelementptr %Launch, ptr %launch, i32 0, i32 6
  %before = mul i64 %thread, %private
  %offset = add i64 %shared, %before
  %scratch = getelementptr i8, ptr %workspace, i64 %offset
  %entry = load %Pass, ptr %pass
  %first = extractvalue %Pass %entry, 0
  %stop = extractvalue %Pass %entry, 1
  %most = extractvalue %Pass %entry, 2
  %length = extractvalue %Pass %entry, 3
  %calls = getelementptr %Pass, ptr %pass, i64 1
  %calls.end = getelementptr i64, ptr %pass, i64 %length
  %tasks = sub i64 %stop, %first
  %shares = call i64 @llvm.smin.i64(i64 %threads, i64 %most)
  %last = add i64 %thread, %shares
  br label %share
share:
  %visit = phi i64 [%thread, %start], [%visit.next, %used.up]
  %so.far = phi i64 [0, %start], [%count, %used.up]
  %owner = urem i64 %visit, %shares
  %counter = getelementptr [{COUNTER_WORDS} x i64], ptr %counters, i64 %owner
  %low.times = mul i64 %owner, %tasks
  %high.times = add i64 %low.times, %tasks
  %low.within = udiv i64 %low.times, %shares
  %high.within = udiv i64 %high.times, %shares
  %low = add i64 %first, %low.within
  %high = add i64 %first, %high.within
  br label %check
check:
  %count = phi i64 [%so.far, %share], [%more, %call]
  %finished = call i64 @await(ptr %done, i64 %first)
  %cancelled = icmp sge i64 %finished, {END}
  %spent = icmp eq i64 %count, %budget
  %stops = or i1 %cancelled, %spent
  br i1 %stops, label %end, label %claim
claim:
  %task = call i64 @claim(ptr %counter, i64 %low, i64 %high)
  %number = sub i64 %task, %first
  %more = add i64 %count, 1
  %none = icmp slt i64 %task, 0
  br i1 %none, label %used.up, label %call
call:
  %function.at = phi ptr [%calls, %claim], [%following, %call]
  %function = load ptr, ptr %function.at
  %table.at = getelementptr i64, ptr %function.at, i64 1
  %table = load ptr, ptr %table.at
  call void %function(ptr %table, ptr %arguments, i64 %number, ptr %scratch)
  %following = getelementptr i64, ptr %function.at, i64 2
  %called = icmp eq ptr %following, %calls.end
  br i1 %called, label %check, label %call
used.up:
  %visit.next = add i64 %visit, 1
  %visited = icmp eq i64 %visit.next, %last
  br i1 %visited, label %end, label %share
end:
  fence seq_cst  ; Streaming stores are not ordered by a release.
  atomicrmw add ptr %done, i64 %count release
  ret i64 %count
}}

; Takes part in each pass. Returns true if it has stopped after `budget` tasks.
define private i1 @work(ptr %launch, i64 %thread, i64 %budget) nounwind {{
start:
  %passes = load ptr, ptr %launch
  br label %look
look:
  %pass = phi ptr [%passes, %start], [%next, %run]
  %left = phi i64 [%budget, %start], [%fewer, %run]
  %length.at = getelementptr %Pass, ptr %pass, i32 0, i32 3
  %length = load i64, ptr %length.at
  %spent = icmp eq i64 %left, 0
  %last = icmp eq i64 %length, 0
  %stops = or i1 %spent, %last
  br i1 %stops, label %end, label %run
run:
  %count = call i64 @take_part(ptr %launch, ptr %pass, i64 %thread, i64 %left)
  %fewer = sub i64 %left, %count
  %next = getelementptr i64, ptr %pass, i64 %length
  br label %look
end:
  ret i1 %spent
}}

; One turn of a wave, called like any task's function. Its table has the place of the progress counters in the control
; block, and for each turn the address of a list: (number, tasks, function, table) for each slice, and then END.
define private void @turn(ptr %wave, ptr %arguments, i64 %turn, ptr %scratch) nounwind {{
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
  call i64 @await(ptr %ahead, i64 %number)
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


class Driver(NamedTuple):
    """`drive(launch, budget)` works through a launch with its team, without the GIL.

    It returns 1 early when the caller has run `budget` tasks, so that Python can see a Ctrl-C; the team goes on.
    A budget of `CANCEL` drops the tasks that are left. Once it has returned 0, no worker touches the launch.
    """

    drive: Callable[[bytes, int], int]
    serve: int  # the address of a worker's whole life
    turn: int  # the address of the function for a wave's tasks


@functools.cache
def driver() -> Driver:
    code, _ = cache.machine_code("driver", jit.host(), lambda: threads.source(jit.host()) + _SOURCE)
    threads.keep_forever(code)
    drive, serve, turn = (ctypes.c_uint64 * 3).from_address(code.address)
    return Driver(ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_int64)(drive), serve, turn)
