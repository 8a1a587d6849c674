// One thread computes and logs. A logger, a heartbeat and spare workers wait all the while.
// build: -pthread
#include "work.h"
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

static std::mutex mutex;
static std::condition_variable logged, ended;
static std::atomic<bool> is_over;

int main() {
    std::vector<std::thread> threads;
    threads.emplace_back([] {
        for (std::unique_lock lock(mutex); !is_over; logged.wait(lock))
            puts("a step");
    });
    threads.emplace_back([] {
        while (!is_over)
            SLEEP(5);
    });
    for (int i = 0; i < 3; i++)
        threads.emplace_back([] {
            std::unique_lock lock(mutex);
            ended.wait(lock, [] { return is_over.load(); });
        });
    for (int step = 0; step < 50; step++) {
        COMPUTE(10);
        logged.notify_one();
    }
    mutex.lock();
    is_over = true;
    mutex.unlock();
    logged.notify_all();
    ended.notify_all();
    for (auto &thread : threads)
        thread.join();
}
