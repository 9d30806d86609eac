/* Stands in for bridge_run.c in a build without libpq. */
#include "base/status.h"
#include "cli/bridge.h"

tierce_status cli_bridge_run(const struct cli_bridge_options *options,
                             const struct cli_connection *broker)
{
    (void)options;
    (void)broker;
    return base_fail(TIERCE_INVALID, "this tierce was built without libpq; install libpq-dev and "
                                     "build it again with -Dpostgres=enabled");
}
