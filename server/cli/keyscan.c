#include "server/cli/keyscan.h"

#include "server/cli/connect.h"
#include "server/cli/interrupt.h"
#include "server/cli/messages.h"
#include "server/util/log.h"

static bool request_page(const struct keyscan *scan, const char *cursor)
{
    client_appendf(scan->client, "SCAN %s MATCH %s COUNT 1000", cursor, scan->match);
    return may_go_on(scan->client, client_flush(scan->client));
}

/* A filter of some of the keys would deny all the others. */
static bool holds_every_key(struct client *client, const struct url *url)
{
    redisReply *info = NULL;
    const enum status status = client_call(client, REDIS_REPLY_STRING, &info, "INFO");
    if (status != STATUS_OK) /* A user may be allowed SCAN and nothing else. */
        return status == STATUS_DECLINED || may_go_on(client, status);
    const char *problem = NULL;
    if (strstr(info->str, "\ncluster_enabled:1") != NULL)
        problem = "is one node of a cluster; list the keys of all its nodes with --exec";
    else if (strstr(info->str, "\nmaster_link_status:down") != NULL)
        problem = "is a replica that is out of touch with its master, and may lack keys";
    freeReplyObject(info);
    return problem == NULL || COMPLAIN("%s %s", url_label(url).text, problem);
}

bool keyscan_open(struct keyscan *scan, const struct url *url)
{
    waits.source = scan->client = connect_to(url);
    return scan->client != NULL && holds_every_key(scan->client, url) && request_page(scan, "0");
}

void keyscan_close(struct keyscan *scan)
{
    waits.source = NULL;
    freeReplyObject(scan->page);
    client_destroy(scan->client);
}

/* Also asks for the page after, which Redis prepares while this one is sent on. */
static bool turn_page(struct keyscan *scan)
{
    freeReplyObject(scan->page);
    scan->n_taken = 0;
    if (!may_go_on(scan->client, client_expect(scan->client, REDIS_REPLY_ARRAY, &scan->page)))
        return false;
    redisReply *const *const parts = scan->page->element;
    if (scan->page->elements != 2 || parts[0]->type != REDIS_REPLY_STRING ||
        parts[1]->type != REDIS_REPLY_ARRAY)
        return COMPLAIN("--from: the reply to SCAN is not a cursor and a list of keys");
    scan->is_last = strcmp(parts[0]->str, "0") == 0;
    return scan->is_last || request_page(scan, parts[0]->str);
}

static size_t keys_left(const struct keyscan *scan)
{
    return scan->page != NULL ? scan->page->element[1]->elements - scan->n_taken : 0;
}

bool keyscan_next(struct keyscan *scan, struct bytes items[FILTER_BATCH], size_t *n_items)
{
    while (keys_left(scan) == 0 && !scan->is_last) {
        if (!turn_page(scan))
            return false;
    }
    const size_t prefix_size = strlen(scan->strip);
    *n_items = min_u64(keys_left(scan), FILTER_BATCH);
    for (size_t i = 0; i < *n_items; i++) {
        const redisReply *const key = scan->page->element[1]->element[scan->n_taken++];
        if (key->type != REDIS_REPLY_STRING)
            return COMPLAIN("--from: the reply to SCAN holds something other than keys");
        if (strncmp(key->str, scan->strip, prefix_size) != 0)
            return COMPLAIN("the key %s does not begin with %s, which --strip is to remove; "
                            "narrow --match",
                            printable((struct bytes){key->str, key->len}).text,
                            printable(bytes_of(scan->strip)).text);
        items[i] = (struct bytes){key->str + prefix_size, key->len - prefix_size};
    }
    return true;
}
