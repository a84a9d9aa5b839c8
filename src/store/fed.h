/* Moving messages between the sprint's table and the record of what the plugin holds. */
#ifndef DELAYD_STORE_FED_H
#define DELAYD_STORE_FED_H

#include "store/job.h"

/* Names the rows that one receipt vouches for. One route's receipts in a hand-off share an `id`. */
struct receipt {
    int64_t fire_ms;
    int64_t id;
};

struct candidate {
    int route;
    struct position position;
    int64_t size_bytes;
};

/* The next rows of several routes, soonest first. `routes` has one rows_number() in each row. */
void fed_scan(struct job *job, struct rows *routes, struct position after, int64_t until_ms,
              int64_t most);
struct answer fed_scan_answer(const struct job *job);

/* `plain`: it has no key and no group, and has never been attempted. */
bool fed_next_scanned(struct answer *answer, struct candidate *candidate, bool *plain);

void fed_add_move(struct rows *moves, const struct candidate *candidate, struct receipt receipt);

/* The answer has those that were still there, with each receipt's rows together. */
void fed_move(struct job *job, struct rows *moves, const char *node);
struct answer fed_move_answer(const struct job *job);
bool fed_next_moved(struct answer *answer, int *route, struct receipt *receipt,
                    struct message *view);

void fed_add_receipt(struct rows *receipts, struct receipt receipt);

/* A hand-off is in doubt until its closing note and then its opening note have been heard. */
void fed_add_note(struct rows *notes, int64_t receipt_id, bool closing);
void fed_hear(struct job *job, struct rows *notes);

/* Forgets hand-offs that stayed in doubt, once their rows have been given back. */
void fed_forget_hand_offs(struct job *job);

/* Deletes the rows of receipts that came back, except those of hand-offs in doubt and those on the
 * `doubted` nodes, which are given as labels with a space after each. */
void fed_vouch(struct job *job, struct rows *receipts, struct bytes doubted);

/* Makes receipts that fire by `until_ms` vouch for nothing, on one node or, for "", on all. */
void fed_disown(struct job *job, const char *node, int64_t until_ms);

/* Gives back to the sprint the rows of receipts that were never sent. */
void fed_recall(struct job *job, struct rows *receipts);

/* Gives back up to `most` rows whose receipts were to fire from `from_ms` to `until_ms`. */
void fed_recall_overdue(struct job *job, int64_t from_ms, int64_t until_ms, int64_t most);

/* Counts the rows of each node. */
void fed_count(struct job *job);

/* Rows of one node and route that any of the last four counted or removed. */
struct fed_tally {
    const char *node;
    int route;
    int64_t change; /* in the node's load */
    bool recalled;
    bool overdue;
    int64_t first_fire_ms;
};

void fed_each_tally(const struct job *job, void (*each)(void *owner, const struct fed_tally *tally),
                    void *owner);

#endif
