/* tierce explain: whether a key is cached on this host, or what removed it. */
#include <math.h>
#include <string.h>

#include "base/status.h"
#include "cli/fields.h"
#include "cli/request.h"
#include "core/handle.h"

static void print_duration(double ms)
{
    if (ms < 120e3)
        printf("%.1fs", ms / 1e3);
    else if (ms < 7200e3)
        printf("%.0fm", ms / 60e3);
    else
        printf("%.1fh", ms / 3600e3);
}

static void print_text(const char *before, const cJSON *text)
{
    if (!cJSON_IsString(text))
        return;
    fputs(before, stdout);
    cli_print_quoted(text->valuestring, strlen(text->valuestring));
}

static const char *describe(const char *cause)
{
    static const char *const descriptions[][2] = {
        {"invalidation", "an invalidation"},
        {"put", "a put"},
        {"tag", "an invalidation of the tag"},
        {"clear", "a clear"},
        {"expiry", "its deadline"},
        {"soft_expiry", "a soft expiry"},
        {"lease", "the end of the lease, with no word from the broker"},
    };
    for (size_t i = 0; i < BASE_COUNT(descriptions); i++)
        if (strcmp(cause, descriptions[i][0]) == 0)
            return descriptions[i][1];
    return "not known";
}

static void print_change(const char *label, const cJSON *change)
{
    printf("%-12s %s", label, describe(cli_string(change, "cause")));
    print_text(" ", cli_member(change, "tag"));
    print_text(", caused by ", cli_member(change, "by"));
    print_text(", for the event ", cli_member(change, "topic"));
    if (cli_member(change, "sequence"))
        printf(", from the bus at sequence %.0f", cli_number(change, "sequence"));
    if (cli_member(change, "pid"))
        printf(", by process %.0f", cli_number(change, "pid"));
    if (cli_member(change, "ago_ms")) {
        fputs(", ", stdout);
        print_duration(cli_number(change, "ago_ms"));
        fputs(" ago", stdout);
    } else if (strcmp(cli_string(change, "cause"), "unknown") != 0) {
        fputs(", too old for the journal to say more", stdout);
    }
    putchar('\n');
}

static void print_copy(const cJSON *copy)
{
    if (cJSON_IsTrue(cli_member(copy, "not_found")))
        puts("value        none: the origin did not have the key");
    else
        printf("value        %.0f bytes\n", cli_number(copy, "size"));
    fputs("age          ", stdout);
    print_duration(cli_number(copy, "age_ms"));
    fputs("\ndeadline     ", stdout);
    if (cli_member(copy, "ttl_ms")) {
        print_duration(fabs(cli_number(copy, "ttl_ms")));
        fputs(cli_number(copy, "ttl_ms") > 0 ? " from now" : " ago", stdout);
    } else {
        fputs("none", stdout);
    }
    if (cli_member(copy, "idle_ttl_ms"))
        fputs(", which reads push back", stdout);
    fputs(cli_number(copy, "tag_count") > 0 ? "\ntags        " : "\ntags         none", stdout);
    const cJSON *tag = NULL;
    cJSON_ArrayForEach (tag, cli_member(copy, "tags"))
        print_text(" ", tag);
    const char *lease = cli_string(copy, "lease");
    printf("\nlease        %s\n", strcmp(lease, "none") == 0      ? "does not apply"
                                  : strcmp(lease, "vouches") == 0 ? "vouches for it"
                                                                  : "has lapsed");
}

static void print_account(const cJSON *account, bool has_l2)
{
    const cJSON *copy = cli_member(account, "copy"), *removal = cli_member(account, "removed_by");
    const cJSON *last = cli_member(account, "last_change");
    bool stale = cJSON_IsTrue(cli_member(copy, "stale"));
    printf("cached       %s\n", !removal ? "yes, in L2"
                                : stale  ? "only as a stale value"
                                : has_l2 ? "not in L2"
                                         : "not known: each process keeps this cache to itself");
    if (!removal || stale)
        print_copy(copy);
    if (removal)
        print_change(stale ? "ended by" : "removed by", removal);
    if (last && !cJSON_Compare(last, removal, true))
        print_change("last change", last);
    if (!removal || cJSON_IsTrue(cli_member(account, "certain")))
        return;
    puts(strcmp(cli_string(removal, "cause"), "unknown") == 0
             ? "\nIt was never cached, was evicted for room, or left too long ago to tell."
             : "\nThat is the latest known change to cover it. No copy is left to show whether it\n"
               "was cached then, or has come and gone since.");
}

static tierce_status explain(const struct cli_request *request, tierce *t)
{
    tierce_cache *cache = tierce_cache_named(t, request->words[0]);
    const char *key = request->words[1];
    tierce_value json = {0};
    tierce_status status = tierce_explain(cache, key, strlen(key), &json);
    cJSON *account = status == TIERCE_OK ? cJSON_Parse(json.data) : NULL;
    if (account && request->json)
        fputs(json.data, stdout);
    else if (account)
        print_account(account, cache->config.l2);
    else if (status == TIERCE_OK)
        status = base_no_memory();
    if (account && !cJSON_IsTrue(cli_member(account, "cached")))
        status = TIERCE_NOT_FOUND;
    cJSON_Delete(account);
    tierce_value_free(&json);
    return status;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {CLI_OPTION_CONFIG, CLI_OPTION_JSON, {0}};
    struct cli_request request;
    if (cli_request_parse(argc, argv, options, 2, &request) != CLI_DONE)
        return CLI_USAGE;
    if (!request.words[1])
        return cli_usage("give a CACHE and a KEY");
    return cli_request_observe(&request, explain);
}

const struct cli_command cli_explain_command = {
    .name = "explain",
    .summary = "Say whether a key is cached, or what removed it",
    .help = "Usage: tierce explain --config FILE [--json] CACHE KEY\n"
            "\n"
            "Shows the key's age, deadline and tags, or the change or event that removed it.\n"
            "It sees this host's L2 and journal, but not the L1 of other processes. It loads\n"
            "nothing and keeps nothing alive. Exits with 1 if the key is not cached.\n"
            "\n"
            "  --config FILE  the configuration\n"
            "  --json         print it as JSON\n",
    .run = run,
};
