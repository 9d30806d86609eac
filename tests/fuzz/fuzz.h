/* What the fuzz targets share. Each defines the function below, which libFuzzer calls under
 * `./run fuzz`, and replay.c calls with the files in corpus/ under `./run test`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define require(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* Moves the process into an empty directory, which is removed when it exits. */
void fuzz_enter_scratch_directory(void);

void fuzz_write_file(const char *path, const void *data, size_t size);

/* What is left of an input. Past its end, numbers are zero and bytes are none. */
struct fuzz_input {
    const char *data;
    size_t size;
};

/* Little-endian, of up to eight bytes. */
uint64_t fuzz_take_number(struct fuzz_input *input, size_t size);
struct fuzz_input fuzz_take_bytes(struct fuzz_input *input, size_t size);

/* Takes an offset of two bytes, a count and a mask of one each, and flips the mask's bits in that
 * many bytes of the region, or with a mask of zero clears them. */
void fuzz_damage(struct fuzz_input *input, void *region, size_t size);
