#include "server/cli/redis_source.h"

#include <inttypes.h>
#include <stdlib.h>

#include "server/cli/connect.h"
#include "server/cli/interrupt.h"
#include "server/cli/messages.h"
#include "server/cli/replies.h"
#include "server/util/numbers.h"

enum { SCAN_COUNT = 1000 };

/* Nodes */

enum node_kind { NODE_PRIMARY, NODE_REPLICA, NODE_CUT_OFF, NODE_UNVERIFIED, NODE_OF_CLUSTER };

static enum node_kind kind_in_info(const redisReply *info)
{
    if (bytes_is(info_field(info, "cluster_enabled"), "1"))
        return NODE_OF_CLUSTER;
    const struct bytes link = info_field(info, "master_link_status");
    return link.size == 0 ? NODE_PRIMARY : bytes_is(link, "up") ? NODE_REPLICA : NODE_CUT_OFF;
}

static bool has_value(const redisReply *map, const char *name, const char *value)
{
    const redisReply *const field = map_field(map, name, REDIS_REPLY_STRING);
    return field != NULL && strcmp(field->str, value) == 0;
}

/* A cluster has only database 0, except in Valkey from version 9. */
static bool has_one_database(const redisReply *hello)
{
    const redisReply *const version = map_field(hello, "version", REDIS_REPLY_STRING);
    return has_value(hello, "mode", "cluster") && version != NULL &&
           (!has_value(hello, "server", "valkey") || strtoul(version->str, NULL, 10) < 9);
}

/* Every user may send HELLO, which tells the mode and the role but nothing of a replica's link. */
static bool identify_node(struct redis_source *source, enum node_kind *kind)
{
    struct client *const client = source->client;
    freeReplyObject(source->info);
    struct error error;
    bool ok = client_call(client, REDIS_REPLY_STRING, &source->info, &error, "INFO");
    *kind = kind_in_info(source->info);
    if (ok || error.status != STATUS_DECLINED || was_told(client, "NOAUTH"))
        return may_go_on(ok, &error);

    redisReply *hello = NULL;
    ok = client_call(client, REDIS_REPLY_ARRAY, &hello, &error, "HELLO 2");
    *kind = has_value(hello, "mode", "cluster")  ? NODE_OF_CLUSTER
            : has_value(hello, "role", "master") ? NODE_PRIMARY
                                                 : NODE_UNVERIFIED;
    source->has_one_database = has_one_database(hello);
    freeReplyObject(hello);
    if (!ok && error.status == STATUS_DECLINED)
        return COMPLAIN(
            "cannot tell whether the source holds every key, since it refuses both INFO "
            "and HELLO (%s)",
            error.text);
    return may_go_on(ok, &error);
}

static bool check_kind(const struct redis_source *source, enum node_kind kind)
{
    const struct url_label label = url_label(&source->url);
    if (kind == NODE_CUT_OFF)
        return COMPLAIN("%s is a replica whose link to its primary is down, so it may lack data; "
                        "read the primary",
                        label.text);
    if (kind == NODE_UNVERIFIED)
        return COMPLAIN("%s is a replica, and without INFO there is no telling whether its link to "
                        "its primary is up; read the primary, or grant the user +info",
                        label.text);
    return true;
}

/* Whether the node holds all of its keys. It is asked both before and after its scan. */
static bool check_node(struct redis_source *source)
{
    enum node_kind kind = NODE_PRIMARY;
    return identify_node(source, &kind) && check_kind(source, kind) &&
           (source->cluster == NULL ||
            cluster_confirm(source->cluster, source->primary, source->client));
}

static bool connect_to_node(struct redis_source *source, struct url url)
{
    waits.source = NULL;
    client_destroy(source->client);
    source->url = url;
    waits.source = source->client = connect_to(&url, source->options.reply_timeout_ms);
    return source->client != NULL;
}

static bool go_to_primary(struct redis_source *source, size_t primary)
{
    const struct url url = cluster_url(source->cluster, primary);
    const bool is_there = strcmp(url_label(&url).text, url_label(&source->url).text) == 0;
    source->primary = primary;
    return (is_there || connect_to_node(source, url)) && check_node(source);
}

bool redis_source_open(struct redis_source *source, const struct url *url,
                       struct redis_source_options options)
{
    *source = (struct redis_source){.options = options};
    enum node_kind kind = NODE_PRIMARY;
    if (!connect_to_node(source, *url) || !identify_node(source, &kind))
        return false;
    if (kind != NODE_OF_CLUSTER)
        return check_kind(source, kind);
    source->cluster = cluster_discover(source->client, url, options.pattern);
    return source->cluster != NULL && go_to_primary(source, 0);
}

void redis_source_close(struct redis_source *source)
{
    waits.source = NULL;
    client_destroy(source->client);
    freeReplyObject(source->info);
    freeReplyObject(source->page);
    free(source->cluster);
}

/* Databases */

/* The first database after `db` that holds keys, or 0. INFO lists them in ascending order. */
static uint32_t next_in_info(const redisReply *info, uint32_t db)
{
    static const char label[] = "\ndb";
    for (const char *line = info->str; (line = strstr(line, label)) != NULL; line++) {
        const unsigned long number = strtoul(line + strlen(label), NULL, 10);
        if (number > db)
            return (uint32_t)number;
    }
    return 0;
}

/* Without INFO it tries each number until the server knows no more. */
static bool select_next_database(struct redis_source *source, bool *found)
{
    struct client *const client = source->client;
    const bool is_listed = source->info != NULL;
    const uint32_t db = is_listed ? next_in_info(source->info, source->url.db) : source->url.db + 1;
    *found = false;
    if (!source->options.all_databases || source->has_one_database || db == 0 || db > UINT16_MAX)
        return true;
    struct error error;
    const bool ok = client_call(client, REDIS_REPLY_STATUS, NULL, &error, "SELECT %" PRIu32, db);
    *found = ok;
    if (*found)
        source->url.db = db;
    if (ok || error.status != STATUS_DECLINED)
        return may_go_on(ok, &error);
    if (!is_listed && !was_told(client, "NOPERM"))
        return true;
    return COMPLAIN("cannot look in database %" PRIu32 " (%s); grant the user +select, or name "
                    "database 0 in the URL to read only that one",
                    db, error.text);
}

/* Pages */

static bool request_page(struct redis_source *source)
{
    client_appendf(source->client, "SCAN %" PRIu64 " MATCH %s COUNT %d", source->cursor,
                   source->options.pattern, SCAN_COUNT);
    source->is_requested = true;
    struct error error;
    return may_go_on(client_flush(source->client, &error), &error);
}

static bool parse_page(const redisReply *page, uint64_t *cursor)
{
    bool fit = page->elements == 2 && page->element[0]->type == REDIS_REPLY_STRING &&
               page->element[1]->type == REDIS_REPLY_ARRAY &&
               parse_u64((struct bytes){page->element[0]->str, page->element[0]->len}, cursor);
    for (size_t i = 0; fit && i < page->element[1]->elements; i++)
        fit = page->element[1]->element[i]->type == REDIS_REPLY_STRING;
    return fit || COMPLAIN("the source did not answer SCAN with a cursor and keys");
}

static bool read_page(struct redis_source *source)
{
    if (!source->is_requested && !request_page(source))
        return false;
    source->is_requested = false;
    freeReplyObject(source->page);
    struct error error;
    return may_go_on(client_expect(source->client, REDIS_REPLY_ARRAY, &source->page, &error),
                     &error) &&
           parse_page(source->page, &source->cursor) &&
           (source->cursor == 0 || !source->options.reads_ahead || request_page(source));
}

/* After a database's last page: moves to the next database, or else to the next primary. */
static bool move_on(struct redis_source *source, bool *has_more)
{
    if (!select_next_database(source, has_more))
        return false;
    if (*has_more)
        return true;
    if (!check_node(source))
        return false;
    *has_more = source->cluster != NULL && source->primary + 1 < cluster_size(source->cluster);
    return !*has_more || go_to_primary(source, source->primary + 1);
}

bool redis_source_next(struct redis_source *source, redisReply **keys)
{
    bool has_more = true;
    *keys = NULL;
    if (source->page != NULL && source->cursor == 0 && !move_on(source, &has_more))
        return false;
    if (!has_more)
        return true;
    if (!read_page(source))
        return false;
    *keys = source->page->element[1];
    return true;
}
