/* Rank 0 sends to rank 1 in every way. Messages of one tag differ in size, so a wrong match shows. */
#include "common.h"
#include <pthread.h>

SCENE blocking(void) {
    MPI_Status status;
    if (rank == 0) {
        MPI_Send(out, 3, MPI_INT, 1, 1, WORLD);
        MPI_Ssend(out, 5, MPI_DOUBLE, 1, 1, WORLD);
        MPI_Send(out, 0, MPI_INT, 1, 2, WORLD);
    } else {
        MPI_Recv(in, 100, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(in, 100, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        CHECK(status.MPI_SOURCE == 0 && status.MPI_TAG == 1);
        MPI_Recv(in, 100, MPI_INT, MPI_ANY_SOURCE, 2, WORLD, MPI_STATUS_IGNORE);
    }
}

SCENE to_nobody(void) {
    MPI_Request requests[2];
    MPI_Send(out, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Recv(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Isend(out, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, requests);
    MPI_Irecv(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, requests + 1);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

/* Each way of completing gets 100 requests. */
SCENE immediate(void) {
    enum { N = 100 };
    MPI_Request requests[N];
    int indices[N], flag, done;
    for (int way = 0; way < 8; way++) {
        for (int i = 0; i < N; i++)
            if (rank == 0) MPI_Isend(out, i + 1, MPI_CHAR, 1, 10 + way, WORLD, requests + i);
            else MPI_Irecv(in + i * N, N, MPI_CHAR, way == 1 ? MPI_ANY_SOURCE : 0, 10 + way, WORLD, requests + i);
        for (int left = N; left > 0; left -= done) switch (done = 1, way) {
            case 0: MPI_Wait(requests + left - 1, MPI_STATUS_IGNORE); break;
            case 1: MPI_Waitall(done = N, requests, MPI_STATUSES_IGNORE); break;
            case 2: MPI_Waitany(N, requests, indices, MPI_STATUS_IGNORE); break;
            case 3: MPI_Waitsome(N, requests, &done, indices, MPI_STATUSES_IGNORE); break;
            case 4: MPI_Test(requests + left - 1, &done, MPI_STATUS_IGNORE); break;
            case 5: MPI_Testall(N, requests, &flag, MPI_STATUSES_IGNORE), done = flag * N; break;
            case 6: MPI_Testany(N, requests, indices, &done, MPI_STATUS_IGNORE); break;
            case 7: MPI_Testsome(N, requests, &done, indices, MPI_STATUSES_IGNORE); break;
        }
    }
}

SCENE persistent(void) {
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++)
        if (rank == 0) MPI_Send_init(out, 7 + i, MPI_INT, 1, 20, WORLD, requests + i);
        else MPI_Recv_init(in + 400 * i, 100, MPI_INT, MPI_ANY_SOURCE, 20, WORLD, requests + i);
    for (int round = 0; round < 3; round++) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Start(requests);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 2; i++) MPI_Request_free(requests + i);
}

SCENE matched(void) {
    MPI_Message first, second;
    MPI_Request request;
    if (rank == 0) {
        for (int bytes = 31; bytes <= 33; bytes++) MPI_Send(out, bytes, MPI_CHAR, 1, 30, WORLD);
        return;
    }
    MPI_Mprobe(MPI_ANY_SOURCE, 30, WORLD, &first, MPI_STATUS_IGNORE);
    for (int found = 0; !found;) MPI_Improbe(0, 30, WORLD, &found, &second, MPI_STATUS_IGNORE);
    MPI_Probe(0, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(in, 99, MPI_CHAR, 0, 30, WORLD, MPI_STATUS_IGNORE);
    MPI_Imrecv(in, 99, MPI_CHAR, &second, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Mrecv(in, 99, MPI_CHAR, &first, MPI_STATUS_IGNORE);
}

SCENE cancelled(void) {
    MPI_Request requests[2];
    if (rank == 1) {
        for (int i = 0; i < 2; i++) MPI_Irecv(in + 99 * i, 99, MPI_CHAR, 0, 40, WORLD, requests + i);
        MPI_Cancel(requests);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(WORLD);
    if (rank == 0) MPI_Send(out, 41, MPI_CHAR, 1, 40, WORLD);
    else MPI_Wait(requests + 1, MPI_STATUS_IGNORE);
}

SCENE derived(void) {
    MPI_Datatype strided;
    MPI_Request request;
    MPI_Type_vector(3, 2, 5, MPI_DOUBLE, &strided);
    MPI_Type_commit(&strided);
    if (rank == 0) MPI_Isend(out, 2, strided, 1, 50, WORLD, &request);
    else MPI_Irecv(in, 4, strided, 0, 50, WORLD, &request);
    MPI_Type_free(&strided);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

SCENE exchanged(void) {
    MPI_Sendrecv(out, 60 + rank, MPI_CHAR, !rank, 60, in, 99, MPI_CHAR, MPI_ANY_SOURCE, 60, WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(in, 62, MPI_CHAR, !rank, 60, !rank, 60, WORLD, MPI_STATUS_IGNORE);
}

SCENE large(void) {
#if MPI_VERSION >= 4
    if (rank == 0) MPI_Send_c(out, 70, MPI_CHAR, 1, 70, WORLD);
    else MPI_Recv_c(in, 99, MPI_CHAR, 0, 70, WORLD, MPI_STATUS_IGNORE);
#endif
}

SCENE refused(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 0) {
        CHECK(MPI_Send(out, 1, MPI_DATATYPE_NULL, 1, 80, WORLD) != MPI_SUCCESS);
        CHECK(MPI_Send(out, 1, MPI_INT, 99, 80, WORLD) != MPI_SUCCESS);
        MPI_Send(out, 80, MPI_CHAR, 1, 80, WORLD);
    } else {
        CHECK(MPI_Recv(in, -1, MPI_CHAR, 0, 80, WORLD, MPI_STATUS_IGNORE) != MPI_SUCCESS);
        MPI_Recv(in, 99, MPI_CHAR, 0, 80, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

SCENE polling(void) {
    int found;
    for (int i = 0; i < 20000; i++) MPI_Iprobe(MPI_ANY_SOURCE, 90, WORLD, &found, MPI_STATUS_IGNORE);
}

static void *threaded(void *tag) {
    MPI_Request requests[50];
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < 50; i++)
            if (rank == 0) MPI_Isend(out, 1 + round * 50 + i, MPI_CHAR, 1, (long)tag, WORLD, requests + i);
            else MPI_Irecv(in + 200 * i, 200, MPI_CHAR, 0, (long)tag, WORLD, requests + i);
        MPI_Waitall(50, requests, MPI_STATUSES_IGNORE);
    }
    return NULL;
}

static void *finish(void *request) {
    MPI_Wait(request, MPI_STATUS_IGNORE);
    return NULL;
}

SCENE handed_over(void) {
    MPI_Request request;
    pthread_t threads[4];
    for (long i = 0; i < 3; i++) pthread_create(threads + i, NULL, threaded, (void *)(100 + i));
    if (rank == 0) MPI_Issend(out, 110, MPI_CHAR, 1, 110, WORLD, &request);
    else MPI_Irecv(in, 999, MPI_CHAR, MPI_ANY_SOURCE, 110, WORLD, &request);
    pthread_create(threads + 3, NULL, finish, &request);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}

int main(int argc, char **argv) {
    start(argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    if (argc > 1) handed_over();
    else {
        blocking(), to_nobody(), immediate(), persistent(), matched(), cancelled();
        derived(), exchanged(), large(), refused();
        if (rank == 0) polling();
    }
    MPI_Finalize();
}
