/* TUTTI_RECORD: a device keeps one recording for good, of all its communicators. */
#pragma once

#include "exec/api/communicator.h"

/* These two take the device's lock. */
gboolean tutti_record_begin (TuttiSession *session, GError **error);
void tutti_record_flush (TuttiDevice *device);

/* For a call that has just ended, on a device that has a recorder. */
void tutti_record_call (const TuttiCommunicator *comm, const TuttiCall *call, double start);
