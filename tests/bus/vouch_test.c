/* What a link may conclude from an answer, against a broker whose every frame the test writes. */
#include <stdio.h>

#include "bus/socket.h"
#include "tests/bus/rig.h"

enum {
    OLD = 11,
    NEW = 22
};

static void *context, *router;
static zmq_msg_t request[2]; /* the last ping's route and frame */
static struct bus_ping ping;
static struct rig_host host;

static void await_ping(void)
{
    step_until(&host, bus_receive_parts(router, request, 2) == 2);
    struct bus_frame frame;
    assert_ok(bus_wire_decode(zmq_msg_data(&request[1]), zmq_msg_size(&request[1]), &frame));
    ping = frame.ping;
}

/* Sends the feed's messages, and steps until the link has handled them. */
static void deliver(enum bus_frame_type type, struct bus_feed feed)
{
    struct base_buffer payload = {0};
    for (uint64_t i = feed.from.sequence; !feed.lost && i < feed.to.sequence; i++)
        bus_wire_pack(&payload, &(struct bus_message){BUS_CLEAR, .name = "c", .name_size = 1});
    feed.ping_ns = ping.sent_ns;
    zmq_msg_t part;
    ck_assert(bus_frame_to_part(&(struct bus_frame){type, .feed = feed, .payload = payload.data,
                                                    .payload_size = payload.size},
                                &part));
    base_buffer_free(&payload);
    bus_send_part(router, zmq_msg_data(&request[0]), zmq_msg_size(&request[0]), true);
    bus_send_message(router, &part, false);
    uint64_t handled = host.notes[BUS_NOTE_NEWEST];
    step_until(&host, host.notes[BUS_NOTE_NEWEST] > handled);
}

static void start(void)
{
    static char endpoint[TEST_ENDPOINT_SIZE];
    support_freeze_clock();
    snprintf(endpoint, sizeof endpoint, "tcp://127.0.0.1:%u", test_free_ports());
    context = zmq_ctx_new();
    router = bus_socket_open(context, ZMQ_ROUTER, endpoint);
    ck_assert_int_eq(zmq_bind(router, endpoint), 0);
    zmq_msg_init(&request[0]);
    zmq_msg_init(&request[1]);
    rig_connect(&host, endpoint, "web", 3600000);
    host.cursor = (struct bus_position){OLD, 10};
    rig_follow(&host, 0);
    await_ping();
}

static void stop(void)
{
    rig_close(&host, false);
    zmq_msg_close(&request[0]);
    zmq_msg_close(&request[1]);
    bus_socket_close(router, NULL);
    zmq_ctx_term(context);
}

START_TEST(late_pong_vouches_for_when_its_ping_was_sent)
{
    uint64_t sent_ms = base_now_ms();
    support_advance_ms(60000);
    deliver(BUS_FRAME_PONG, (struct bus_feed){{OLD, 10}, {OLD, 10}, .newest = 10});
    ck_assert(host.syncs == 1 && host.synced_ms == sent_ms);
}
END_TEST

START_TEST(pong_ahead_of_the_cursor_asks_for_a_replay)
{
    deliver(BUS_FRAME_PONG, (struct bus_feed){{OLD, 11}, {OLD, 11}, .newest = 11});
    await_ping();
    ck_assert(host.syncs == 0 && ping.purpose == BUS_PING_REPLAY && ping.cursor.sequence == 10);
}
END_TEST

START_TEST(pong_of_another_history_vouches_for_nothing)
{
    host.cursor = (struct bus_position){NEW, 500};
    deliver(BUS_FRAME_PONG, (struct bus_feed){{OLD, 10}, {OLD, 12}, .newest = 12});
    ck_assert(host.syncs == 0 && host.apply_calls == 0);
}
END_TEST

START_TEST(replay_into_a_new_epoch_needs_the_very_cursor_that_was_checked)
{
    host.cursor.sequence = 11;
    deliver(BUS_FRAME_PONG, (struct bus_feed){{OLD, 10}, {NEW, 20}, .newest = 20});
    ck_assert(host.syncs == 0 && host.apply_calls == 0);
}
END_TEST

START_TEST(loss_that_the_owner_could_not_take_vouches_for_nothing)
{
    host.stuck = true;
    deliver(BUS_FRAME_PONG, (struct bus_feed){{OLD, 10}, {OLD, 5}, .lost = true, .newest = 5});
    ck_assert(host.syncs == 0 && host.losses == 1);
}
END_TEST

START_TEST(feed_skips_what_another_link_applied_and_stops_at_a_gap)
{
    deliver(BUS_FRAME_PONG, (struct bus_feed){{OLD, 10}, {OLD, 10}, .newest = 10});
    host.cursor.sequence = 13;
    deliver(BUS_FRAME_FEED, (struct bus_feed){{OLD, 10}, {OLD, 15}});
    deliver(BUS_FRAME_FEED, (struct bus_feed){{OLD, 16}, {OLD, 17}});
    await_ping();
    ck_assert(host.applied == 2 && ping.purpose == BUS_PING_REPLAY && ping.cursor.sequence == 15);
}
END_TEST

START_TEST(link_that_chases_a_growing_log_keeps_syncing)
{
    for (uint64_t at = 10; at < 100; at += 10) {
        deliver(BUS_FRAME_PONG, (struct bus_feed){{OLD, at}, {OLD, at + 10}, .newest = at + 25});
        await_ping();
    }
    ck_assert_uint_eq(host.syncs, 4);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests;
    Suite *suite = support_suite("vouch", &tests);
    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, late_pong_vouches_for_when_its_ping_was_sent);
    tcase_add_test(tests, pong_ahead_of_the_cursor_asks_for_a_replay);
    tcase_add_test(tests, pong_of_another_history_vouches_for_nothing);
    tcase_add_test(tests, replay_into_a_new_epoch_needs_the_very_cursor_that_was_checked);
    tcase_add_test(tests, loss_that_the_owner_could_not_take_vouches_for_nothing);
    tcase_add_test(tests, feed_skips_what_another_link_applied_and_stops_at_a_gap);
    tcase_add_test(tests, link_that_chases_a_growing_log_keeps_syncing);
    return suite;
}
