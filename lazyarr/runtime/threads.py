"""The persistent threads that help the caller through a launch. They run no Python, and so never wait for the GIL.

Each worker has a mailbox, whose state is `IDLE` while it polls, `ASLEEP` once it has given that up, the address of a
launch that is on offer, or that address plus one when it has accepted. The caller takes back what has not been
accepted, so it never waits for a thread that is slow to wake, and no thread touches a launch that has ended.
"""

from __future__ import annotations

import ctypes
import os
from typing import Any

from lazyarr.codegen.llvm import YIELD
from lazyarr.codegen.target import Target

IDLE, ASLEEP = 0, 2
# A thread that waits offers its core to others after this many polls, which take about a microsecond.
POLLS = 32
# An idle worker goes to sleep after about 1 ms. To wake it costs the caller 5 us, and it arrives 50 us or more later.
PATIENCE = 700

_SOURCE = f"""
%Mailbox = type {{ i64, ptr, ptr, i64 }}  ; the state, the lock to sleep on, the next mailbox, the worker's number

declare i32 @{YIELD}()
declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)

; What the word has become, or the same if it has not changed within a moment.
define private i64 @watch(ptr %word, i64 %old) nounwind {{
start:
  br label %poll
poll:
  %polls = phi i32 [0, %start], [%more, %again]
  %seen = load atomic i64, ptr %word acquire, align 8
  %same = icmp eq i64 %seen, %old
  br i1 %same, label %again, label %end
again:
  PAUSE
  %more = add i32 %polls, 1
  %patient = icmp slt i32 %more, {POLLS}
  br i1 %patient, label %poll, label %yield
yield:
  call i32 @{YIELD}()
  br label %end
end:
  ret i64 %seen
}}

define private void @serve(ptr %box) nounwind {{
start:
  %lock.at = getelementptr %Mailbox, ptr %box, i32 0, i32 1
  %lock = load ptr, ptr %lock.at
  %number.at = getelementptr %Mailbox, ptr %box, i32 0, i32 3
  %number = load i64, ptr %number.at
  br label %idle
idle:
  br label %poll
poll:
  %rounds = phi i32 [0, %idle], [%more, %again]
  %state = call i64 @watch(ptr %box, i64 {IDLE})
  %empty = icmp eq i64 %state, {IDLE}
  br i1 %empty, label %again, label %accept
again:
  %more = add i32 %rounds, 1
  %patient = icmp slt i32 %more, {PATIENCE}
  br i1 %patient, label %poll, label %tire
tire:
  %tired = cmpxchg ptr %box, i64 {IDLE}, i64 {ASLEEP} acq_rel acquire
  %sleeps = extractvalue {{ i64, i1 }} %tired, 1
  br i1 %sleeps, label %sleep, label %idle
sleep:
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  br label %idle
accept:
  %accepted = add i64 %state, 1
  %taken = cmpxchg ptr %box, i64 %state, i64 %accepted acq_rel acquire
  %works = extractvalue {{ i64, i1 }} %taken, 1
  br i1 %works, label %work, label %idle
work:
  %launch = inttoptr i64 %state to ptr
  call i1 @work(ptr %launch, i64 %number, i64 -1)
  store atomic i64 {IDLE}, ptr %box release, align 8
  br label %idle
}}

; A worker is busy only if a signal handler has started this launch inside another. It is passed over.
define private void @offer(ptr %box, i64 %launch) nounwind {{
start:
  %idle = cmpxchg ptr %box, i64 {IDLE}, i64 %launch acq_rel acquire
  %state = extractvalue {{ i64, i1 }} %idle, 0
  %asleep = icmp eq i64 %state, {ASLEEP}
  br i1 %asleep, label %take, label %end
take:
  %taken = cmpxchg ptr %box, i64 {ASLEEP}, i64 %launch acq_rel acquire
  %wakes = extractvalue {{ i64, i1 }} %taken, 1
  br i1 %wakes, label %wake, label %end
wake:
  %lock.at = getelementptr %Mailbox, ptr %box, i32 0, i32 1
  %lock = load ptr, ptr %lock.at
  call void @PyThread_release_lock(ptr %lock)
  br label %end
end:
  ret void
}}

define private void @recall(ptr %box, i64 %launch) nounwind {{
start:
  cmpxchg ptr %box, i64 %launch, i64 {IDLE} acq_rel acquire
  %accepted = add i64 %launch, 1
  br label %poll
poll:
  %state = call i64 @watch(ptr %box, i64 %accepted)
  %works = icmp eq i64 %state, %accepted
  br i1 %works, label %poll, label %end
end:
  ret void
}}

; Calls @offer or @recall for this mailbox and all that follow it.
define private void @each(ptr %action, ptr %first, i64 %launch) nounwind {{
start:
  br label %test
test:
  %box = phi ptr [%first, %start], [%next, %act]
  %none = icmp eq ptr %box, null
  br i1 %none, label %end, label %act
act:
  call void %action(ptr %box, i64 %launch)
  %next.at = getelementptr %Mailbox, ptr %box, i32 0, i32 2
  %next = load ptr, ptr %next.at
  br label %test
end:
  ret void
}}
"""
_Mailbox = ctypes.c_uint64 * 16  # The rest keeps the states of two workers out of one cache line.
# The address of each worker's mailbox, which leads on to those before it. Thread 0 is the caller, and has none.
mailboxes = [0]


def source(target: Target) -> str:
    """The functions above in LLVM IR, for a module that defines @work(launch, thread's number, budget)."""
    return _SOURCE.replace("PAUSE", "call void @llvm.x86.sse2.pause()" * target.triple.startswith("x86"))


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _python_api(name: str, result: Any, *args: Any) -> Any:
    """CPython's own threads and locks are the same on every system, and need no interpreter."""
    return ctypes.PYFUNCTYPE(result, *map(type, args))((name, ctypes.pythonapi))(*args)


def keep_forever(value: object) -> None:
    """Workers outlive the interpreter, and so must their code and their mailboxes."""
    _python_api("Py_IncRef", None, ctypes.py_object(value))


def team(threads: int, serve: int) -> int:
    """The first mailbox of the workers that make `threads` with the caller. New ones start at the address `serve`."""
    while len(mailboxes) < threads:
        lock = _python_api("PyThread_allocate_lock", ctypes.c_void_p)
        _python_api("PyThread_acquire_lock", ctypes.c_int, ctypes.c_void_p(lock), ctypes.c_int(1))
        keep_forever(box := _Mailbox(IDLE, lock, mailboxes[-1], len(mailboxes)))
        address = ctypes.addressof(box)
        if _python_api("PyThread_start_new_thread", ctypes.c_long, *map(ctypes.c_void_p, (serve, address))) == -1:
            _python_api("PyThread_free_lock", None, ctypes.c_void_p(lock))
            return mailboxes[-1]  # The system has no more threads to give.
        mailboxes.append(address)
    return mailboxes[threads - 1]


def _forget_workers() -> None:
    del mailboxes[1:]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
