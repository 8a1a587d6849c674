/* Main prepares a little, hands it to a team, and waits for all of it.
 * build: -pthread */
#include "work.h"
#include <semaphore.h>

enum { ROUNDS = 40, WORKERS = 2 };
static sem_t go[WORKERS], done;

static void *work(void *own) {
    for (int round = 0; round < ROUNDS; round++) {
        sem_wait(own);
        COMPUTE(10);
        sem_post(&done);
    }
    return NULL;
}

int main(void) {
    pthread_t threads[WORKERS];
    sem_init(&done, 0, 0);
    for (int i = 0; i < WORKERS; i++) {
        sem_init(&go[i], 0, 0);
        pthread_create(&threads[i], NULL, work, &go[i]);
    }
    for (int round = 0; round < ROUNDS; round++) {
        COMPUTE(2);
        for (int i = 0; i < WORKERS; i++)
            sem_post(&go[i]);
        for (int i = 0; i < WORKERS; i++)
            sem_wait(&done);
    }
    for (int i = 0; i < WORKERS; i++)
        pthread_join(threads[i], NULL);
}
