/* Checks an LMDB data file before LMDB opens it, because LMDB crashes on damaged pages. */
#pragma once

#include "tierce.h"

/* Walks every page of the latest snapshot, named databases included, and gives that snapshot's
 * transaction id. TIERCE_INVALID, with the reason, unless LMDB can safely read and write the file.
 *
 * Nothing may write the file meanwhile. Values are not checked, and a file that has gone back to an
 * earlier transaction is sound. Databases must have the default order or integer keys, and no
 * duplicates. */
tierce_status base_lmdb_verify(const char *path, uint64_t *txn_id);
