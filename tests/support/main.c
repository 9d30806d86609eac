/* The start of every test program that has no main of its own. */
#include "tests/support/support.h"

int main(void)
{
    return support_run(test_suite());
}
