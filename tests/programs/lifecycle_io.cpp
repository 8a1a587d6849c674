// Writes files before main starts and after it ends: from a pre-initialiser, constructors,
// thread-local and key destructors, an atexit handler and static destructors.
// build: -pthread
// expect: preinit.dat write 10
// expect: constructor.dat write 20
// expect: thread-local.dat write 60
// expect: key.dat write 120
// expect: atexit.dat write 50
// expect: static.dat write 60
// expect: finaliser.dat write 70
// expect: unclosed.dat write 80
#include "common.h"
#include <pthread.h>
#include <thread>

// Runs before the initialisers of every shared library.
static void earliest(int, char **, char **) { append("preinit.dat", 10); }
__attribute__((section(".preinit_array"), used)) static auto *earliest_entry = earliest;

__attribute__((constructor)) static void first() { append("constructor.dat", 20); }
__attribute__((destructor)) static void last() { append("finaliser.dat", 70); }

struct AppendsWhenDestroyed {
    const char *path;
    size_t n;
    ~AppendsWhenDestroyed() { append(path, n); }
};

static AppendsWhenDestroyed global{"static.dat", 60};
static pthread_key_t key;

// Sets the key again so that it runs in three rounds of key destruction.
static void drop_key(void *value) {
    append("key.dat", 40);
    long left = reinterpret_cast<long>(value) - 1;
    pthread_setspecific(key, reinterpret_cast<void *>(left));
}

static void touch_local() { thread_local AppendsWhenDestroyed local{"thread-local.dat", 30}; }

int main() {
    CHECK(pthread_key_create(&key, drop_key) == 0);
    atexit([] { append("atexit.dat", 50); });
    std::thread([] {
        touch_local();
        pthread_setspecific(key, reinterpret_cast<void *>(3L));
    }).join();
    touch_local();
    static char buf[80];
    FILE *unclosed = fopen("unclosed.dat", "w");
    CHECK(unclosed && fwrite(buf, 1, sizeof buf, unclosed) == sizeof buf);
    puts("main done");
    return 0;
}
