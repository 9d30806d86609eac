/* How far the sweep of one tier of one cache has come. L2's lies in the control file, where the
 * host's processes take turns with it. Any contents are safe: they decide only when to look. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct host_sweep {
    _Atomic uint64_t expiry_ms; /* no entry is past use before this */

    /* Real time. Whoever moves it into the future has the fields below until then. */
    _Atomic uint64_t rest_until_ms;
    _Atomic uint64_t cursor;            /* zero between passes */
    _Atomic uint64_t began_ms, changes; /* as the last pass began */
};
