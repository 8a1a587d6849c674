// job SCENE: a program that uses NCCL.
#include "nccl.h"
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wakeline.h>

static const cudaStream_t stream = (cudaStream_t)0x5eed;

// They differ only in their last byte.
static ncclUniqueId id(char last) {
    ncclUniqueId id;
    memset(id.internal, 'x', sizeof id);
    id.internal[sizeof id - 1] = last;
    return id;
}

static ncclComm_t join(char name, int rank) {
    ncclComm_t comm;
    ncclCommInitRank(&comm, 4, id(name), rank);
    return comm;
}

static void reduce(ncclComm_t comm, size_t bytes) {
    printf("%d\n", ncclAllReduce(NULL, NULL, bytes, ncclInt8, ncclSum, comm, stream));
}

static void every_call(void) {
    ncclComm_t comm = join('a', 1);
    ncclAllReduce(NULL, NULL, 1L << 32, ncclFloat32, ncclMax, comm, stream);
    ncclReduceScatter(NULL, NULL, 11, ncclFloat32, ncclMax, comm, stream);
    ncclAllGather(NULL, NULL, 12, ncclFloat32, comm, stream);
    ncclAlltoAll(NULL, NULL, 13, ncclFloat32, comm, stream);
    ncclReduce(NULL, NULL, 14, ncclFloat32, ncclMax, 3, comm, stream);
    ncclBroadcast(NULL, NULL, 15, ncclFloat32, 2, comm, stream);
    ncclGather(NULL, NULL, 16, ncclFloat32, 1, comm, stream);
    ncclScatter(NULL, NULL, 17, ncclFloat32, 0, comm, stream);
    ncclGroupStart();
    ncclSend(NULL, 18, ncclFloat32, 2, comm, stream);
    ncclRecv(NULL, 0, ncclFloat32, 3, comm, stream);
    ncclGroupEnd();
    ncclBcast(NULL, 19, ncclFloat32, 3, comm, stream);
    reduce(NULL, 20);
    ncclCommFinalize(comm);
    ncclCommDestroy(comm);
}

static void every_type(void) {
    ncclComm_t comm = join('a', 0);
    ncclDataType_t types[] = {ncclInt8, ncclUint8, ncclFloat8e4m3, ncclFloat8e5m2, ncclFloat16, ncclBfloat16, ncclInt32,
                              ncclUint32, ncclFloat32, ncclInt64, ncclUint64, ncclFloat64, 99, -1};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) ncclSend(NULL, 1, types[i], 1, comm, stream);
}

// Each communicator's members reduce a number of bytes that is theirs alone.
static void be_rank(int rank) {
    ncclComm_t world = join('a', rank), other, half, late, few;
    reduce(world, 1);
    ncclCommSplit(world, rank % 2, rank, &half, NULL);
    reduce(half, 2 + rank % 2);
    ncclCommSplit(world, rank ? 0 : NCCL_SPLIT_NOCOLOR, rank, &few, NULL);
    if (few) reduce(few, 4);
    if (rank < 2) ncclCommShrink(world, (int[]){2, 3}, 2, &few, NULL, 0), reduce(few, 5);
    ncclGroupStart();
    ncclCommSplit(world, 0, rank, &late, NULL);
    ncclGroupEnd();
    other = late, late = NULL;
    reduce(other, 6);
    ncclCommDestroy(other);
    ncclCommInitRankConfig(&other, 4, id('b'), rank, NULL);
    reduce(other, 7);
    ncclCommInitRankScalable(&other, 4, rank, 2, (ncclUniqueId[]){id('c'), id('d')}, NULL);
    reduce(other, 8);
    ncclComm_t local[2];
    ncclCommInitAll(local, 2, NULL);
    reduce(local[0], 10 + rank), reduce(local[1], 10 + rank);
    reduce(world, 1);
}

int main(int count, char **arguments) {
    const char *scene = arguments[1];
    if (!strcmp(scene, "calls")) every_call();
    if (!strcmp(scene, "types")) every_type();
    if (!strcmp(scene, "killed")) reduce(join('a', 0), FATAL_COUNT);
    if (!strcmp(scene, "ranks")) {
        for (int rank = 0; rank < 4; rank++)
            if (!fork()) return be_rank(rank), 0;
        while (wait(NULL) > 0) {}
    }
    if (!strcmp(scene, "late")) {
        ncclComm_t comm = join('a', 0);
        reduce(comm, 1), reduce(comm, 2);
        wakeline_start();
        reduce(comm, 3);
    }
    if (!strcmp(scene, "many")) {
        ncclComm_t comm = join('a', 0);
        for (int i = 0; i < 5000; i++) reduce(comm, i), ncclSend(NULL, 1, ncclInt8, i % 2, comm, stream);
    }
}
