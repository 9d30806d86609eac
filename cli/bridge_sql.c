/* The SQL that sets a database up for the bridge. It is one DO statement, so that it is atomic
 * with or without a migration tool's transaction around it. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/event.h"
#include "base/hash.h"
#include "base/status.h"
#include "base/text.h"
#include "base/util.h"
#include "cli/bridge.h"

enum {
    MAX_NAME_SIZE = 63 /* PostgreSQL's */
};

/* A second run must not lock the outbox, or it could deadlock with a writer. The outbox is always
 * nearly empty, so it is vacuumed by count, and without the lock that shrinking it would take. */
static const char outbox_sql[] =
    "IF to_regclass('tierce.outbox') IS NULL THEN\n"
    "    CREATE SCHEMA IF NOT EXISTS tierce;\n"
    "    CREATE TABLE tierce.format AS SELECT " CLI_BRIDGE_FORMAT " AS version;\n"
    "    CREATE TABLE tierce.outbox (\n"
    "        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,\n"
    "        topic text NOT NULL,\n"
    "        event text NOT NULL,\n"
    "        written timestamptz NOT NULL DEFAULT clock_timestamp()\n"
    "    ) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000,\n"
    "            vacuum_truncate = false);\n"
    "    CREATE TABLE tierce.refused (LIKE tierce.outbox, reason text NOT NULL);\n"
    "    CREATE VIEW tierce.status AS SELECT\n"
    "        (SELECT count(*) FROM pg_locks JOIN pg_database d ON d.oid = database\n"
    "         WHERE datname = current_database() AND locktype = 'advisory'\n"
    "         AND (classid, objid) = (" CLI_BRIDGE_PRESENCE_LOCK ")) AS bridges,\n"
    "        count(*) AS waiting,\n"
    "        coalesce(clock_timestamp() - min(written), '0') AS delay,\n"
    "        (SELECT count(*) FROM tierce.refused) AS refused\n"
    "        FROM tierce.outbox;\n"
    "    CREATE FUNCTION tierce.wake() RETURNS trigger LANGUAGE plpgsql AS '\n"
    "    BEGIN\n"
    "        IF NOT pg_try_advisory_xact_lock_shared(" CLI_BRIDGE_SLEEP_LOCK ") THEN\n"
    "            NOTIFY " CLI_BRIDGE_CHANNEL "; -- A bridge is asleep.\n"
    "        END IF;\n"
    "        RETURN NULL;\n"
    "    END';\n"
    "    CREATE TRIGGER wake AFTER INSERT ON tierce.outbox EXECUTE FUNCTION tierce.wake();\n"
    "END IF;\n";

/* ---- Quoting. A buffer's failure is sticky, and is checked at the end. ---- */

static void add(struct base_buffer *sql, const char *text)
{
    base_buffer_append(sql, text, strlen(text));
}

static void add_name(struct base_buffer *sql, const char *name, size_t size)
{
    add(sql, "\"");
    for (size_t i = 0; i < size; i++)
        base_buffer_printf(sql, "%c%s", name[i], name[i] == '"' ? "\"" : "");
    add(sql, "\"");
}

/* The E form means the same whatever standard_conforming_strings is. */
static void add_literal(struct base_buffer *sql, const char *text)
{
    add(sql, strchr(text, '\\') ? "E'" : "'");
    for (; *text; text++)
        base_buffer_printf(sql, "%c%.*s", *text, *text == '\'' || *text == '\\', text);
    add(sql, "'");
}

/* Between dollar quotes whose tag the code does not contain. */
static void add_code(struct base_buffer *sql, const char *word, const struct base_buffer *code)
{
    sql->failed |= code->failed;
    if (sql->failed)
        return;
    char tag[32];
    snprintf(tag, sizeof tag, "$%s$", word);
    for (unsigned number = 1; strstr(code->data, tag); number++)
        snprintf(tag, sizeof tag, "$%s%u$", word, number);
    base_buffer_printf(sql, "%s\n%s%s", tag, code->data, tag);
}

static void add_table(struct base_buffer *sql, const char *name)
{
    const char *dot = strchr(name, '.');
    if (dot) {
        add_name(sql, name, (size_t)(dot - name));
        add(sql, ".");
        name = dot + 1;
    }
    add_name(sql, name, strlen(name));
}

/* ---- A table's triggers ---- */

struct own_name {
    char text[MAX_NAME_SIZE + 1];
};

/* Needs no quotes, shows its topic, and differs for each `identity`. */
static struct own_name own_name(const char *topic, const char *identity)
{
    struct own_name name;
    snprintf(name.text, sizeof name.text, "tierce_%.28s_%016" PRIx64, topic,
             base_hash(identity, strlen(identity), 0));
    for (char *c = name.text; *c; c++)
        *c = (char)(isalnum((unsigned char)*c) ? tolower((unsigned char)*c) : '_');
    return name;
}

static void add_event(struct base_buffer *sql, const struct cli_bridge_table *table,
                      const char *row)
{
    add(sql, "json_build_object(");
    for (size_t i = 0; i < table->column_count; i++) {
        add(sql, i ? ", " : "");
        add_literal(sql, table->columns[i]);
        base_buffer_printf(sql, ", %s.", row);
        add_name(sql, table->columns[i], strlen(table->columns[i]));
    }
    add(sql, ")");
}

static void add_function_body(struct base_buffer *sql, const struct cli_bridge_table *table)
{
    add(sql, "DECLARE\n"
             "    new_topic text := ");
    add_literal(sql, table->topic);
    add(sql, ";\n"
             "    old_event text;\n"
             "    new_event text;\n"
             "BEGIN\n"
             "    IF TG_OP IN ('UPDATE', 'DELETE') THEN\n"
             "        old_event := ");
    add_event(sql, table, "OLD");
    add(sql, ";\n"
             "        INSERT INTO tierce.outbox (topic, event) VALUES (new_topic, old_event);\n"
             "    END IF;\n"
             "    IF TG_OP IN ('UPDATE', 'INSERT') THEN\n"
             "        new_event := ");
    add_event(sql, table, "NEW");
    add(sql, ";\n"
             "    ELSIF TG_OP = 'TRUNCATE' THEN\n"
             "        new_event := '{}'; -- With no field, it makes each rule clear its cache.\n"
             "    END IF;\n"
             "    IF new_event <> coalesce(old_event, '') THEN\n"
             "        INSERT INTO tierce.outbox (topic, event) VALUES (new_topic, new_event);\n"
             "    END IF;\n"
             "    RETURN NULL;\n"
             "END\n");
}

/* PostgreSQL would not look for the function's columns until a write, which would then fail. */
static void add_column_check(struct base_buffer *sql, const struct cli_bridge_table *table)
{
    add(sql, "\nPERFORM ");
    add_event(sql, table, "source");
    add(sql, " FROM ");
    add_table(sql, table->name);
    add(sql, " AS source LIMIT 0;\n\n");
}

/* A function is named for its text and a trigger for its topic. So a second run replaces the
 * table's triggers for that topic, and changes nothing for any other table or topic. */
static void add_triggers(struct base_buffer *sql, const struct cli_bridge_table *table)
{
    static const struct {
        const char *suffix, *changes, *unit;
    } triggers[] = {{"rows", "INSERT OR UPDATE OR DELETE", "ROW"},
                    {"truncate", "TRUNCATE", "STATEMENT"}};
    struct base_buffer body = {0};
    add_function_body(&body, table);
    struct own_name function = own_name(table->topic, body.failed ? "" : body.data);
    base_buffer_printf(sql,
                       "CREATE OR REPLACE FUNCTION tierce.%s() RETURNS trigger\n"
                       "LANGUAGE plpgsql SECURITY DEFINER\n"
                       "SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS ",
                       function.text);
    add_code(sql, "trigger", &body);
    base_buffer_free(&body);
    base_buffer_printf(sql, ";\nREVOKE ALL ON FUNCTION tierce.%s() FROM PUBLIC;\n", function.text);
    for (size_t i = 0; i < BASE_COUNT(triggers); i++) {
        base_buffer_printf(sql, "\nCREATE OR REPLACE TRIGGER %s_%s\n    AFTER %s ON ",
                           own_name(table->topic, table->topic).text, triggers[i].suffix,
                           triggers[i].changes);
        add_table(sql, table->name);
        base_buffer_printf(sql, "\n    FOR EACH %s EXECUTE FUNCTION tierce.%s();\n",
                           triggers[i].unit, function.text);
    }
}

/* ---- The whole ---- */

static tierce_status check_name(const char *flag, const char *name, size_t size)
{
    if (size == 0 || size > MAX_NAME_SIZE || !base_is_printable(name, size))
        return base_fail(TIERCE_INVALID,
                         "%s: a name is 1 to %d bytes of UTF-8 without control characters", flag,
                         MAX_NAME_SIZE);
    return TIERCE_OK;
}

static tierce_status check_table(const struct cli_bridge_table *table)
{
    const char *name = table->name, *dot = strchr(name, '.');
    tierce_status status = base_topic_check(table->topic, strlen(table->topic));
    if (status == TIERCE_OK && dot) {
        status = check_name("--table", name, (size_t)(dot - name));
        name = dot + 1;
    }
    if (status == TIERCE_OK)
        status = check_name("--table", name, strlen(name));
    for (size_t i = 0; status == TIERCE_OK && i < table->column_count; i++) {
        const char *column = table->columns[i];
        status = check_name("--column", column, strlen(column));
        for (size_t earlier = 0; status == TIERCE_OK && earlier < i; earlier++)
            if (strcmp(table->columns[earlier], column) == 0)
                status = base_fail(TIERCE_INVALID, "--column %s is given twice", column);
    }
    return status;
}

tierce_status cli_bridge_print_sql(const struct cli_bridge_table *table)
{
    tierce_status status = table->name ? check_table(table) : TIERCE_OK;
    if (status != TIERCE_OK)
        return status;
    struct base_buffer block = {0}, sql = {0};
    base_buffer_printf(&block, "BEGIN\n%s", outbox_sql);
    if (table->name) {
        add_column_check(&block, table);
        add_triggers(&block, table);
    }
    add(&block, "END\n");
    add_code(&sql, "setup", &block);
    if (sql.failed)
        status = base_no_memory();
    else
        printf("-- Printed by \"tierce bridge postgres --print-sql\". It is safe to run again.\n"
               "SET client_encoding = 'UTF8';\n"
               "DO %s;\n",
               sql.data);
    base_buffer_free(&block);
    base_buffer_free(&sql);
    return status;
}
