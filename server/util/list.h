/* An intrusive, circular, doubly linked list. The head is a link that belongs to no element. */
#ifndef SERVER_UTIL_LIST_H
#define SERVER_UTIL_LIST_H

#include <stdbool.h>

struct link {
    struct link *previous, *next;
};

/* Makes an empty list, or an element's link that is in none. */
static inline void list_init(struct link *link)
{
    link->previous = link->next = link;
}

static inline bool list_is_empty(const struct link *head)
{
    return head->next == head;
}

/* Harmless on a link that is in no list. */
static inline void list_remove(struct link *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    list_init(link);
}

static inline void list_append(struct link *head, struct link *link)
{
    link->previous = head->previous;
    link->next = head;
    head->previous->next = link;
    head->previous = link;
}

/* Removes and returns the first link of a list that is not empty. */
static inline struct link *list_pop(struct link *head)
{
    struct link *const first = head->next;
    head->next = first->next;
    head->next->previous = head;
    list_init(first);
    return first;
}

/* Moves all of `from` into the new list `to`. */
static inline void list_take(struct link *to, struct link *from)
{
    list_append(from, to);
    list_remove(from);
}

#endif
