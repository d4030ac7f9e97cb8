/*
 * How `railfab` hands a live run to the player: as files in the run's private folder, which is
 * where all three processes run. The player answers in JSON lines on its standard output, each with
 * one of "progress", "result" and "error".
 */
#pragma once

#include "run/run.h"

#define HANDOVER_SCENARIO "scenario.yaml"
#define HANDOVER_HOSTS "hosts.csv"
#define HANDOVER_FLOWS "flows.csv"
#define HANDOVER_SOCKET "switch.sock"
#define HANDOVER_DOORBELL "doorbell"
#define HANDOVER_TRUNK "net_memif0"

/* Enough for each side's pool; frames beyond that wait on the heap. */
static inline uint32_t handover_mbufs(uint32_t lcores)
{
    return 1024 + 2048 * lcores;
}

bool handover_write(const struct run_request *request, const char *folder, struct error *error);

/* A request as the player gets it, with all that it points to. */
struct handover {
    struct run_request request;
    char *folder;
    struct scenario *scenario;
    struct topology *topology;
    struct recording *recording;
    struct placement placement;
    ARRAY(uint32_t) captured;
};

/* Reads from the working folder. The handover is to be freed also when this fails. */
bool handover_read(struct handover *handover, struct error *error);
void handover_free(struct handover *handover);
