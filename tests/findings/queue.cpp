// A consumer starves on a condition variable, behind a producer that sleeps. Main only joins them.
// build: -pthread
// finds: input_starvation fetch_record
#include "work.h"
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

static std::mutex mutex;
static std::condition_variable changed;
static std::deque<int> queue;
static const int RECORDS = 80;

FUNCTION void fetch_record() { SLEEP(is_fixed ? 0 : 8); }
FUNCTION void use_record() { COMPUTE(3); }

int main(int argc, char **argv) {
    read_switch(argc, argv);
    std::thread producer([] {
        for (int record = 0; record < RECORDS; record++) {
            fetch_record();
            std::unique_lock lock(mutex);
            changed.wait(lock, [] { return queue.size() < 4; });
            queue.push_back(record);
            changed.notify_all();
        }
    });
    std::thread consumer([] {
        for (int record = 0; record < RECORDS; record++) {
            {
                std::unique_lock lock(mutex);
                changed.wait(lock, [] { return !queue.empty(); });
                queue.pop_front();
                changed.notify_all();
            }
            use_record();
        }
    });
    producer.join();
    consumer.join();
}
