// Stands in for libnccl. It moves no data, but prints what it is given, so a changed argument shows.
#include "nccl.h"
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int is_in_group;
static ncclComm_t *awaited;

static ncclResult_t show(const char *name, size_t count, int type, ncclComm_t comm, cudaStream_t stream) {
    if (count == FATAL_COUNT) raise(SIGKILL);
    printf("%s %zu %d %d %p\n", name, count, type, comm ? *(int *)comm : -1, stream);
    return comm ? ncclSuccess : ncclInvalidArgument;
}

static ncclResult_t create(ncclComm_t *comm, int rank, const ncclUniqueId *id) {
    if (id) printf("%d %.128s\n", rank, id->internal);
    *comm = malloc(sizeof rank);
    *(int *)*comm = rank;
    return ncclSuccess;
}

#define DEFINE(name, ...) COLLECTIVE(name, __VA_ARGS__) { return show(#name, count, type, comm, stream); }
COLLECTIVES(DEFINE)

// As in NCCL, this goes through the library's own import slot.
ncclResult_t ncclBcast(void *data, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream) {
    return ncclBroadcast(data, data, count, type, root, comm, stream);
}

ncclResult_t ncclSend(const void *data, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
    return show("send", count, type, comm, stream);
}

ncclResult_t ncclRecv(void *data, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
    return show("receive", count, type, comm, stream);
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank) { return create(comm, rank, &id); }

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank, ncclConfig_t *config) {
    create(comm, rank, &id);
    return ncclInProgress;
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t *comm, int ranks, int rank, int count, ncclUniqueId *ids, ncclConfig_t *config) {
    return create(comm, rank, ids);
}

ncclResult_t ncclCommInitAll(ncclComm_t *comms, int count, const int *devices) {
    for (int rank = 0; rank < count; rank++) create(comms + rank, rank, NULL);
    return ncclSuccess;
}

// As in NCCL, a split in a group stores its handle only at the group's end.
ncclResult_t ncclCommSplit(ncclComm_t parent, int color, int key, ncclComm_t *comm, ncclConfig_t *config) {
    *comm = NULL;
    if (color == NCCL_SPLIT_NOCOLOR) return ncclSuccess;
    if (is_in_group) return awaited = comm, ncclSuccess;
    return create(comm, key, NULL);
}

ncclResult_t ncclCommShrink(ncclComm_t parent, int *excluded, int count, ncclComm_t *comm, ncclConfig_t *config, int flags) {
    return create(comm, 0, NULL);
}

ncclResult_t ncclGroupStart(void) { return is_in_group = 1, ncclSuccess; }

ncclResult_t ncclGroupEnd(void) {
    if (awaited) create(awaited, 0, NULL);
    return is_in_group = 0, awaited = NULL, ncclSuccess;
}

// With no communicator, it is slow enough to be sampled.
ncclResult_t ncclCommFinalize(ncclComm_t comm) { return usleep(comm ? 0 : 500000), ncclSuccess; }
ncclResult_t ncclCommDestroy(ncclComm_t comm) { return free(comm), ncclSuccess; }
