// Every kind of mutex gives its own results, and refuses what it should, with errno left alone.
// build: -pthread
// expect: kinds.dat write 6
#include "waiting.h"

static pthread_mutex_t mutex;

static void make(int type, int robust, int protocol) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, type);
    pthread_mutexattr_setrobust(&attributes, robust);
    pthread_mutexattr_setprotocol(&attributes, protocol);
    CHECK(pthread_mutex_init(&mutex, &attributes) == 0);
}

static void take_and_die(void) { CHECK(pthread_mutex_lock(&mutex) == 0); }
static void is_refused(void) { CHECK(pthread_mutex_trylock(&mutex) == EBUSY && pthread_mutex_unlock(&mutex) == EPERM); }

static void contend(void) {
    lock_often();
    errno = 77;
    CHECK(pthread_mutex_lock(&mutex) == 0 && pthread_mutex_unlock(&mutex) == 0 && errno == 77);
}

static void check_owned(int robust, int protocol) {
    for (int recursive = 0; recursive < 2; recursive++) {
        make(recursive ? PTHREAD_MUTEX_RECURSIVE : PTHREAD_MUTEX_ERRORCHECK, robust, protocol);
        CHECK(pthread_mutex_lock(&mutex) == 0);
        finish(launch(is_refused));
        struct task *waiter = blocked(contend);
        lock_often();
        errno = 78;
        CHECK(pthread_mutex_lock(&mutex) == (recursive ? 0 : EDEADLK));
        CHECK(pthread_mutex_unlock(&mutex) == 0 && (!recursive || pthread_mutex_unlock(&mutex) == 0));
        CHECK(errno == 78);
        finish(waiter);
        CHECK(pthread_mutex_unlock(&mutex) == EPERM && pthread_mutex_destroy(&mutex) == 0);
        append("kinds.dat", 1);
    }
}

static pthread_rwlock_t counting = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t spin;
static long counts[3];

static void count(void) {
    for (int i = 0; i < 50000; i++) {
        pthread_mutex_lock(&mutex), counts[0]++, pthread_mutex_unlock(&mutex);
        pthread_rwlock_wrlock(&counting), counts[1]++, pthread_rwlock_unlock(&counting);
        pthread_spin_lock(&spin), counts[2]++, pthread_spin_unlock(&spin);
    }
}

int main(void) {
    pthread_spin_init(&spin, 0);
    struct task *other = launch(count);
    count();
    finish(other);
    CHECK(counts[0] == 100000 && counts[1] == 100000 && counts[2] == 100000);

    check_owned(PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_NONE);
    check_owned(PTHREAD_MUTEX_ROBUST, PTHREAD_PRIO_NONE);
    check_owned(PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_INHERIT);

    make(PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_ROBUST, PTHREAD_PRIO_NONE);
    finish(launch(take_and_die));
    lock_often();
    CHECK(pthread_mutex_lock(&mutex) == EOWNERDEAD && pthread_mutex_unlock(&mutex) == 0);
    CHECK(pthread_mutex_lock(&mutex) == ENOTRECOVERABLE && pthread_mutex_lock(&mutex) == ENOTRECOVERABLE);

    // Whether a bad deadline matters on a free lock is glibc's to say.
    struct timespec bad = {0, -1};
    pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
    sem_t semaphore;
    sem_init(&semaphore, 0, 2);
    make(PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_NONE);
    printf("%d\n", pthread_mutex_clocklock(&mutex, CLOCK_BOOTTIME, in_an_hour(CLOCK_BOOTTIME)));
    printf("%d\n", pthread_mutex_timedlock(&mutex, &bad));
    printf("%d\n", pthread_rwlock_timedrdlock(&rwlock, &bad));
    printf("%d\n", sem_timedwait(&semaphore, &bad));

    // More at once than are kept track of, let go in the order of their taking.
    static pthread_mutex_t many[100];
    for (int i = 0; i < 100; i++) CHECK(pthread_mutex_lock(&many[i]) == 0);
    for (int i = 0; i < 100; i++) CHECK(pthread_mutex_unlock(&many[i]) == 0);
    return 0;
}
