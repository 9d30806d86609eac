/* Usage: silent_host ENDPOINT NAME
 * Sends one change, takes a lease of an hour, says so, and reads nothing more from the broker. */
#include <stdio.h>

#include "bus/bus.h"

static struct bus_position position;

static struct bus_position cursor(void *arg)
{
    (void)arg;
    return position;
}

static void lost(void *arg, struct bus_position from, struct bus_position to)
{
    (void)arg, (void)from;
    position = to;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    struct base_bus_config config = {argv[1], argv[2], 3600000};
    struct bus *bus = NULL;
    struct bus_link *link = NULL;
    if (bus_open(&config, &bus) != TIERCE_OK ||
        bus_send(bus, &(struct bus_message){BUS_KEY, 0, 1, "c", "k", 1, 1}, 1, 20000, NULL) !=
            TIERCE_OK ||
        bus_link_open(bus, 1, &(struct bus_link_hooks){cursor, .lost = lost}, NULL, &link) !=
            TIERCE_OK)
        return 3;
    while (!position.epoch)
        bus_link_step(link, -1, 100);
    puts("joined");
    fflush(stdout);
    getchar();
    bus_link_close(link, false);
    bus_close(bus);
    return 0;
}
