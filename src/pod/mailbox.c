#include "pod/mailbox.h"

#include "base/table.h"
#include "pod/ranks.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct Message {
  Message *next;
  const Exchange *exchange; // The send; or the receive, if the sender is another rank's.
  int sender, receiver;     // The second may be ANY_PEER.
  Pending pending;
  char data[];
};

static Message *make_message(const Exchange *exchange, int sender, int receiver) {
  Message *message = malloc(sizeof *message + (size_t)exchange->piece_bytes);
  if (message) *message = (Message){NULL, exchange, sender, receiver};
  return message;
}

static void append(Messages *list, Message *message) {
  message->next = NULL;
  *(list->last ? &list->last->next : &list->first) = message;
  list->last = message;
}

static bool names(int peer, int device) { return peer == ANY_PEER || peer == device; }

static bool is_for(const Message *message, const Exchange *receive, int device) {
  return message->exchange->channel == receive->channel && names(message->receiver, device) &&
         names(receive->seats[device].peer, message->sender);
}

static Message *find(const Messages *list, const Exchange *receive, int device) {
  Message *it = list->first;
  while (it && !is_for(it, receive, device)) it = it->next;
  return it;
}

static void take(Messages *list, const Message *message) {
  Message *before = NULL;
  for (Message *it = list->first; it != message; it = it->next) before = it;
  *(before ? &before->next : &list->first) = message->next;
  if (list->last == message) list->last = before;
}

static bool is_remote(const Mailbox *mailbox, int peer) {
  const int *owners = mailbox->ownership.owners;
  return owners && peer >= 0 && owners[peer] != mailbox->ownership.rank;
}

static sy_status check_peer(const Mailbox *mailbox, const Exchange *exchange, int device) {
  if (!mailbox->ownership.owners || exchange->seats[device].peer != ANY_PEER) return NULL;
  return sy_status_make(SY_UNIMPLEMENTED, "on several ranks, the %s needs source-target pairs",
                        exchange_name(exchange));
}

static sy_status post(Mailbox *mailbox, Message *message, bool is_send) {
  const Exchange *e = message->exchange;
  const int64_t identity[] = {e->channel, message->sender, message->receiver, e->piece_bytes};
  int rank = mailbox->ownership.owners[is_send ? message->receiver : message->sender];
  append(is_send ? &mailbox->outgoing : &mailbox->awaited, message);
  return ranks_post((Transfer){is_send, rank, hash_bytes(identity, sizeof identity, 0),
                               message->data, (size_t)e->piece_bytes},
                    exchange_name(e), &message->pending);
}

sy_status mailbox_send(Mailbox *mailbox, const Exchange *send, int device, const void *data) {
  int peer = send->seats[device].peer;
  if (peer == NO_PEER) return NULL;
  TRY(check_peer(mailbox, send, device));
  Message *message = make_message(send, device, peer);
  if (!message) return status_out_of_memory();
  if (send->piece_bytes) memcpy(message->data, data, (size_t)send->piece_bytes);
  if (is_remote(mailbox, peer)) return post(mailbox, message, true);
  append(&mailbox->arrived, message);
  return NULL;
}

static sy_status expect(Mailbox *mailbox, const Exchange *receive, int device) {
  int peer = receive->seats[device].peer;
  if (!is_remote(mailbox, peer) || find(&mailbox->awaited, receive, device)) return NULL;
  Message *message = make_message(receive, peer, device);
  return message ? post(mailbox, message, false) : status_out_of_memory();
}

sy_status mailbox_receive(Mailbox *mailbox, const Exchange *receive, int device, void *data,
                          bool *out_received) {
  TRY(check_peer(mailbox, receive, device));
  size_t size = (size_t)receive->piece_bytes;
  bool is_alone = receive->seats[device].peer == NO_PEER;
  if (is_alone && size) memset(data, 0, size);
  Message *message = is_alone ? NULL : find(&mailbox->arrived, receive, device);
  *out_received = is_alone || message;
  if (!message) return expect(mailbox, receive, device);
  take(&mailbox->arrived, message);
  sy_status status = NULL;
  if (message->exchange->piece_bytes != receive->piece_bytes)
    status = sy_status_make(SY_INVALID_ARGUMENT, "%s expects %zu bytes, but %s sends %" PRId64,
                            exchange_name(receive), size, exchange_name(message->exchange),
                            message->exchange->piece_bytes);
  else if (size)
    memcpy(data, message->data, size);
  free(message);
  return status;
}

sy_status mailbox_await(Mailbox *mailbox) {
  Message *message = mailbox->awaited.first;
  if (!message) return NULL;
  int count = 0, index = 0;
  for (const Message *it = message; it; it = it->next) count++;
  Pending *pending = calloc((size_t)count, sizeof *pending);
  if (!pending) return status_out_of_memory();
  for (const Message *it = message; it; it = it->next) pending[index++] = it->pending;
  sy_status status = ranks_await_any(pending, count, exchange_name(message->exchange), &index);
  free(pending);
  TRY(status);
  while (index-- && message->next) message = message->next;
  take(&mailbox->awaited, message);
  append(&mailbox->arrived, message);
  return NULL;
}

sy_status mailbox_flush(Mailbox *mailbox) {
  for (Message *message; (message = mailbox->outgoing.first); free(message)) {
    TRY(ranks_await_any(&message->pending, 1, exchange_name(message->exchange), &(int){0}));
    take(&mailbox->outgoing, message);
  }
  return NULL;
}

static void free_messages(Messages *list) {
  for (Message *it = list->first, *next; it; it = next) {
    next = it->next;
    free(it);
  }
  *list = (Messages){0};
}

void mailbox_clear(Mailbox *mailbox) {
  if (mailbox->outgoing.first || mailbox->awaited.first) ranks_abandon();
  free_messages(&mailbox->arrived);
  free_messages(&mailbox->outgoing);
  free_messages(&mailbox->awaited);
}
