/* The put that ends an update. */
#pragma once

#include "core/entry.h"

/* A put that happens only if the key is as it was at the ticket; else TIERCE_OVERTAKEN. The view
 * must have an L2 unless its host is one process. */
tierce_status core_put_if_unchanged(const struct core_view *view, struct core_entry *entry,
                                    const struct base_ticket *ticket);
