/*
 * shield PROGRAM [ARGUMENT...]
 *
 * Becomes the program, after forbidding it and all its descendants to change how PID 1 is scheduled or limited.
 * A pod's agent has the user of its first process, and the kernel would let it starve the process that is to end it.
 */

#include <errno.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#define CANNOT_START 125

/* The kernel reads these arguments as ints, whatever is in the upper half of the register. */
#define IS(argument, value) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, 0xFFFFFFFF, value)
#define REFUSE(call, count, ...) \
    require(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(call), count, __VA_ARGS__))

static void require(int result)
{
    if (result < 0) {
        fputs("The runtime refuses the seccomp filter that shields the agent's first process.\n", stderr);
        _exit(CANNOT_START);
    }
}

int main(int count, char **words)
{
    if (count < 2) {
        fputs("usage: shield PROGRAM [ARGUMENT...]\n", stderr);
        return CANNOT_START;
    }
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    require(filter ? 0 : -ENOMEM);
    /* 32-bit programs get the same rules. A call by any other convention kills its thread. */
#if defined(__x86_64__)
    require(seccomp_arch_add(filter, SCMP_ARCH_X86));
    require(seccomp_arch_add(filter, SCMP_ARCH_X32));
#elif defined(__aarch64__)
    require(seccomp_arch_add(filter, SCMP_ARCH_ARM));
#endif

    REFUSE(sched_setaffinity, 1, IS(0, 1));
    REFUSE(sched_setattr, 1, IS(0, 1));
    REFUSE(sched_setparam, 1, IS(0, 1));
    REFUSE(sched_setscheduler, 1, IS(0, 1));
    REFUSE(prlimit64, 2, IS(0, 1), SCMP_CMP(2, SCMP_CMP_NE, 0));
    REFUSE(setpriority, 2, IS(0, PRIO_PROCESS), IS(1, 1));
    /* The caller's own group may be that of PID 1, and its user is. */
    REFUSE(setpriority, 2, IS(0, PRIO_PGRP), IS(1, 1));
    REFUSE(setpriority, 2, IS(0, PRIO_PGRP), IS(1, 0));
    REFUSE(setpriority, 1, IS(0, PRIO_USER));
    require(seccomp_load(filter));

    execv(words[1], words + 1);
    perror(words[1]);
    return CANNOT_START;
}
