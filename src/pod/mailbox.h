// Messages that one device has sent and another has yet to receive, in order of sending.
#pragma once

#include "pod/across.h"

typedef struct Message Message;

typedef struct {
  Message *first, *last;
} Messages;

// One with only its ownership set is empty.
typedef struct {
  Ownership ownership;
  Messages arrived;
  Messages outgoing, awaited; // To and from other ranks.
} Mailbox;

// Keeps a copy of `data`, unless the device has no peer.
MUST_USE sy_status mailbox_send(Mailbox *mailbox, const Exchange *send, int device,
                                const void *data);
// Takes the oldest message for `device` on the channel, if there is one. A device that has no peer
// receives zeros.
MUST_USE sy_status mailbox_receive(Mailbox *mailbox, const Exchange *receive, int device,
                                   void *data, bool *out_received);
// Waits until one of the awaited messages has arrived.
MUST_USE sy_status mailbox_await(Mailbox *mailbox);
// Waits until the outgoing messages have left.
MUST_USE sy_status mailbox_flush(Mailbox *mailbox);
void mailbox_clear(Mailbox *mailbox);
