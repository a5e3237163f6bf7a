/* The network of scripts/rigs/softroce/vm.sh: its cables, and what its ports have seen. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Rank r has the devices 2r and 2r + 1. */
#define FABRIC_FIRST_NICS "rxe0;rxe2;rxe4"
#define FABRIC_SECOND_NICS "rxe1;rxe3;rxe5"
#define FABRIC_BOTH_NICS "rxe0,rxe1;rxe2,rxe3;rxe4,rxe5"
#define FABRIC_N_DEVICES 6

/* Ends the program unless it runs in that machine, since these tests pull cables. */
void fabric_require (void);

/* Sets TUTTI_RDMA_NICS and TUTTI_STANDBY_NICS. NULL unsets. */
void fabric_name_nics (const char *primary, const char *standby);

typedef enum { FABRIC_CABLE, FABRIC_NIC, FABRIC_SILENCE } FabricFault;

void fabric_break (FabricFault fault, int device);
/* Returns once the port works again. */
void fabric_mend (FabricFault fault, int device);

/* Bytes that each device has put on its wire. */
typedef struct {
  uint64_t sent[FABRIC_N_DEVICES];
} FabricCounters;

FabricCounters fabric_counters (void);
FabricCounters fabric_sent_since (const FabricCounters *before);
