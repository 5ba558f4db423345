/* The processor time of the process and of its threads. Where a system does not tell the latter, both are 0. */

#if defined(__linux__)
#include <pthread.h>
#include <time.h>

static inline double seconds_on(long clock) {
    struct timespec time;
    return clock_gettime((clockid_t)clock, &time) ? 0 : time.tv_sec + 1e-9 * time.tv_nsec;
}
static inline long own_clock(void) {
    clockid_t clock;
    return pthread_getcpuclockid(pthread_self(), &clock) ? CLOCK_THREAD_CPUTIME_ID : clock;
}
#define process_seconds() seconds_on(CLOCK_PROCESS_CPUTIME_ID)
#else
#define seconds_on(clock) 0.0
#define own_clock() 1L
#define process_seconds() 0.0
#endif
