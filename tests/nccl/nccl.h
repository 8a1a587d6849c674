// The part of NCCL's interface that the tests use. Its values and declarations are those of NCCL 2.32.
#include <stddef.h>

typedef struct ncclComm *ncclComm_t;
typedef struct { char internal[128]; } ncclUniqueId;
typedef void *cudaStream_t, ncclConfig_t;
typedef enum { ncclSuccess, ncclInvalidArgument = 4, ncclInProgress = 7 } ncclResult_t;
typedef enum { ncclSum, ncclProd, ncclMax } ncclRedOp_t;
typedef enum {
    ncclInt8, ncclUint8, ncclInt32, ncclUint32, ncclInt64, ncclUint64, ncclFloat16, ncclFloat32, ncclFloat64,
    ncclBfloat16, ncclFloat8e4m3, ncclFloat8e5m2, ncclNumTypes
} ncclDataType_t;
#define NCCL_SPLIT_NOCOLOR -1

// The stand-in kills a process that passes this.
#define FATAL_COUNT 666666

// X(name, what comes between the datatype and the communicator)
#define COLLECTIVES(X)                                                                                      \
    X(ncclAllReduce, ncclRedOp_t op,) X(ncclReduceScatter, ncclRedOp_t op,) X(ncclAllGather,) X(ncclAlltoAll,) \
    X(ncclReduce, ncclRedOp_t op, int root,) X(ncclBroadcast, int root,) X(ncclGather, int root,)            \
    X(ncclScatter, int root,)
#define COLLECTIVE(name, ...) \
    ncclResult_t name(const void *from, void *to, size_t count, ncclDataType_t type, __VA_ARGS__ ncclComm_t comm, cudaStream_t stream)
#define DECLARE(...) COLLECTIVE(__VA_ARGS__);
COLLECTIVES(DECLARE)

ncclResult_t ncclBcast(void *, size_t, ncclDataType_t, int root, ncclComm_t, cudaStream_t);
ncclResult_t ncclSend(const void *, size_t, ncclDataType_t, int peer, ncclComm_t, cudaStream_t);
ncclResult_t ncclRecv(void *, size_t, ncclDataType_t, int peer, ncclComm_t, cudaStream_t);
ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);
ncclResult_t ncclCommInitRank(ncclComm_t *, int ranks, ncclUniqueId, int rank);
ncclResult_t ncclCommInitRankConfig(ncclComm_t *, int ranks, ncclUniqueId, int rank, ncclConfig_t *);
ncclResult_t ncclCommInitRankScalable(ncclComm_t *, int ranks, int rank, int ids, ncclUniqueId *, ncclConfig_t *);
ncclResult_t ncclCommInitAll(ncclComm_t *, int count, const int *devices);
ncclResult_t ncclCommSplit(ncclComm_t, int color, int key, ncclComm_t *, ncclConfig_t *);
ncclResult_t ncclCommShrink(ncclComm_t, int *excluded, int count, ncclComm_t *, ncclConfig_t *, int flags);
ncclResult_t ncclCommFinalize(ncclComm_t);
ncclResult_t ncclCommDestroy(ncclComm_t);
