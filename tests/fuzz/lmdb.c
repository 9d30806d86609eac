/* The input damages a small LMDB file. If base_lmdb_verify passes it, LMDB must be able to read
 * and rewrite all of it, and leave a file that passes again. */
#include <lmdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/hash.h"
#include "base/lmdb_verify.h"
#include "tests/fuzz/fuzz.h"

enum {
    KEYS = 40,
    LARGEST = 5000 /* takes overflow pages */
};

static struct base_buffer sound;

static MDB_env *open_file(void)
{
    MDB_env *env;
    require(mdb_env_create(&env) == 0 && mdb_env_set_mapsize(env, 256 << 20) == 0);
    require(mdb_env_set_maxdbs(env, 1) == 0);
    require(mdb_env_open(env, "data", MDB_NOSUBDIR | MDB_NOLOCK | MDB_NOSYNC, 0600) == 0);
    return env;
}

static void read_all(MDB_txn *txn, MDB_dbi table)
{
    MDB_cursor *cursor;
    MDB_val key, value;
    require(mdb_cursor_open(txn, table, &cursor) == 0);
    int error;
    while ((error = mdb_cursor_get(cursor, &key, &value, MDB_NEXT)) == 0) {
        base_hash(value.mv_data, value.mv_size, 0);
        require(mdb_get(txn, table, &key, &value) == 0);
    }
    require(error == MDB_NOTFOUND);
    mdb_cursor_close(cursor);
}

static void rewrite(MDB_env *env, uint64_t round)
{
    static char filler[LARGEST];
    MDB_txn *txn;
    MDB_dbi table;
    require(mdb_txn_begin(env, NULL, 0, &txn) == 0);
    /* The damage may have made an ordinary value of the table's entry. */
    if (mdb_dbi_open(txn, "table", MDB_CREATE | MDB_INTEGERKEY, &table) == 0) {
        read_all(txn, table);
        for (uint64_t number = 0; number < KEYS; number++) {
            MDB_val key = {sizeof number, &number};
            MDB_val value = {(number + round) % 20 ? 150 : LARGEST, filler};
            int error = (number + round) % 3 == 1 ? mdb_del(txn, table, &key, NULL)
                                                  : mdb_put(txn, table, &key, &value, 0);
            require(error == 0 || error == MDB_NOTFOUND);
        }
    }
    require(mdb_txn_commit(txn) == 0);
}

static void use_file(void)
{
    MDB_env *env = open_file();
    for (uint64_t round = 0; round < 3; round++)
        rewrite(env, round);
    mdb_env_close(env);
    uint64_t txn_id;
    require(base_lmdb_verify("data", &txn_id) == TIERCE_OK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!sound.size) {
        fuzz_enter_scratch_directory();
        use_file();
        require(base_buffer_read_file(&sound, "data", SIZE_MAX) == 0);
    }
    char *file = malloc(sound.size);
    require(file);
    memcpy(file, sound.data, sound.size);
    struct fuzz_input input = {(const char *)data, size};
    size_t page_size = (size_t)sysconf(_SC_PAGESIZE), pages = sound.size / page_size;
    size_t cut = fuzz_take_number(&input, 2);
    while (input.size)
        fuzz_damage(&input, file + fuzz_take_number(&input, 1) % pages * page_size, page_size);
    fuzz_write_file("data", file, sound.size - cut % sound.size);
    free(file);

    uint64_t txn_id;
    tierce_status status = base_lmdb_verify("data", &txn_id);
    require(status == TIERCE_OK || status == TIERCE_INVALID);
    if (status == TIERCE_OK)
        use_file();
    return 0;
}
