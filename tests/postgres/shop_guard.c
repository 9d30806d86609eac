/* Linked into the test's copy of the shop, which forks while the cache's threads are starting. */
#include "tests/support/support.h"

__attribute__((constructor)) static void guard_forks(void)
{
    support_guard_forks();
}
