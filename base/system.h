/* What a store of files needs to know of the machine. */
#pragma once

#include <stdint.h>

/* A hash of the start of a small file, or `seed` if it cannot be read. */
uint64_t base_hash_file(const char *path, uint64_t seed);

/* Differs after each boot. Zero if it cannot be read. */
uint64_t base_boot_id(void);

/* Makes the directory and its parents if need be, and returns a descriptor, or -1 with errno set.
 * It gets mode 0700 if it is empty; one that holds other things keeps its mode. */
int base_open_private_directory(const char *path);
