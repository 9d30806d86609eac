/* Frames, packed messages and key files. */
#include <stdlib.h>
#include <string.h>

#include "bus/keys.h"
#include "bus/wire.h"
#include "tests/support/command.h"

#define KEY "rq:rM>}U?@Lns47E1%kR.o@n%FcmmsL/@{H8]yf7"

START_TEST(frame_survives_the_wire_but_not_a_changed_or_missing_byte)
{
    struct bus_frame sent = {_i, .words = {1, 2, UINT64_MAX}, .payload = "abc", .payload_size = 3};
    struct bus_frame got;
    char data[256];
    size_t size = bus_wire_size(&sent);
    bus_wire_encode(&sent, data);
    assert_ok(bus_wire_decode(data, size, &got));
    ck_assert_int_eq(got.type, _i);
    ck_assert_uint_eq(got.payload_size, 3);
    ck_assert_mem_eq(got.payload, "abc", 3);
    if (_i == BUS_FRAME_PING)
        ck_assert_mem_eq(got.words, sent.words, sizeof got.words);

    for (size_t at = 0; at < size; at++) {
        ck_assert_int_eq(bus_wire_decode(data, at, &got), TIERCE_INVALID);
        data[at] ^= 1;
        ck_assert_int_eq(bus_wire_decode(data, size, &got), TIERCE_INVALID);
        data[at] ^= 1;
    }
    data[1] = 2;
    ck_assert_int_eq(bus_wire_decode(data, size, &got), TIERCE_INVALID);
    assert_contains(tierce_last_error(), "version 2");
}
END_TEST

START_TEST(message_keeps_its_bytes_and_a_cut_one_is_refused)
{
    struct base_buffer payload = {0};
    ck_assert(bus_wire_pack(&payload, &(struct bus_message){BUS_KEY, 0, 7, "pages", "a\0b", 5, 3}));
    const char *at = payload.data, *end = at + payload.size;
    struct bus_message got;
    for (const char *cut = at; cut < end; cut++)
        ck_assert(!bus_wire_unpack(&at, cut, &got) && at == payload.data);
    ck_assert(bus_wire_unpack(&at, end, &got) && at == end);
    ck_assert(got.kind == BUS_KEY && got.host == 7 && got.name_size == 5 && got.body_size == 3);
    ck_assert_mem_eq(got.body, "a\0b", 3);

    at = payload.data;
    payload.data[0] = BUS_CLEAR + 1;
    ck_assert(!bus_wire_unpack(&at, end, &got));
    base_buffer_free(&payload);
}
END_TEST

START_TEST(key_file_may_have_a_bom_crlf_blank_lines_and_comments)
{
    const char *path = command_file("allowed", "\xEF\xBB\xBF# web\r\n\r\n" BUS_PUBLIC_LABEL " " KEY
                                               " web1\r\n" BUS_PUBLIC_LABEL " " KEY);
    struct base_buffer keys = {0};
    assert_ok(bus_keys_read(path, BUS_PUBLIC_LABEL, &keys));
    ck_assert_uint_eq(keys.size, 2 * BUS_KEY_SIZE);
    ck_assert_mem_eq(keys.data, keys.data + BUS_KEY_SIZE, BUS_KEY_SIZE);
    base_buffer_free(&keys);
}
END_TEST

START_TEST(secret_key_is_refused_as_a_public_one_and_not_quoted)
{
    uint8_t key[BUS_KEY_SIZE];
    const char *path = command_file("key", "\n" BUS_SECRET_LABEL " " KEY "\n");
    ck_assert_int_eq(bus_key_read(path, BUS_PUBLIC_LABEL, key), TIERCE_INVALID);
    assert_contains(tierce_last_error(), "line 2");
    ck_assert_ptr_null(strstr(tierce_last_error(), KEY));
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("wire", &tests);
    tcase_add_loop_test(tests, frame_survives_the_wire_but_not_a_changed_or_missing_byte, 0,
                        BUS_FRAME_TYPES);
    tcase_add_test(tests, message_keeps_its_bytes_and_a_cut_one_is_refused);
    tcase_add_test(tests, key_file_may_have_a_bom_crlf_blank_lines_and_comments);
    tcase_add_test(tests, secret_key_is_refused_as_a_public_one_and_not_quoted);
    return suite;
}
