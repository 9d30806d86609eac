/* Runs a fuzz target over its corpus, as a plain test. */
#include <glob.h>
#include <stdio.h>

#include "base/buffer.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/support.h"

START_TEST(every_input_of_the_corpus_passes)
{
    glob_t files;
    ck_assert_int_eq(glob(FUZZ_CORPUS "/*", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        struct base_buffer input = {0};
        ck_assert_int_eq(base_buffer_read_file(&input, files.gl_pathv[i], SIZE_MAX), 0);
        fprintf(stderr, "%s\n", files.gl_pathv[i]);
        LLVMFuzzerTestOneInput((const uint8_t *)input.data, input.size);
        base_buffer_free(&input);
    }
    globfree(&files);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("fuzz corpus", &tests);
    tcase_add_test(tests, every_input_of_the_corpus_passes);
    return suite;
}
