/* For the sweep, as it removes a copy: keeps what tierce_explain could have read from it. */
#pragma once

#include "core/view.h"
#include "l1/l1.h"

void core_bury_item(const struct core_view *view, const struct l1_item *item, bool expired);
void core_bury_record(const struct core_view *view, uint64_t id, const struct l2_record *record,
                      bool expired);
