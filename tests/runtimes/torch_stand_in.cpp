// As much of PyTorch's RecordFunction as --torch-ops uses, with the same names and layout, and a
// `work` that runs a few operators. -DOLD leaves out what shows that the layout is today's.
#include <array>
#include <cstdlib>
#include <memory>
#include <thread>

namespace at {
enum class RecordScope : unsigned char { Function = 0, Backward = 1, Dtype = 3, User = 7 };
struct ObserverContext {
    virtual ~ObserverContext() = default;
};

struct RecordFunction {
    RecordFunction(const char *name, RecordScope scope = RecordScope::Function, bool is_async = false);
    ~RecordFunction();
    const char *name() const;
    bool isAsync() const;
    const char *label;
    bool is_async, is_observed;
};

struct RecordFunctionCallback {
    std::unique_ptr<ObserverContext> (*start)(const RecordFunction &);
    void (*end)(const RecordFunction &, ObserverContext *);
    double probability;
    std::array<bool, 10> scopes;
    bool needs_inputs, needs_outputs, needs_ids;
};
static RecordFunctionCallback callback;

unsigned long addGlobalCallback(RecordFunctionCallback added) {
    if (callback.start || added.probability != 1 || added.needs_inputs || added.needs_outputs) abort();
    callback = added;
    return 1;
}
#ifndef OLD
void getStepCallbacksUnlessEmpty(RecordScope) {}
#endif

const char *RecordFunction::name() const { return label; }
bool RecordFunction::isAsync() const { return is_async; }

RecordFunction::RecordFunction(const char *name, RecordScope scope, bool is_async)
    : label(name), is_async(is_async), is_observed(callback.scopes[size_t(scope)]) {
    if (is_observed && callback.start(*this)) abort();
}
RecordFunction::~RecordFunction() {
    if (is_observed) callback.end(*this, nullptr);
}
}

extern "C" void work() {
    using namespace at;
    auto user = new RecordFunction("user", RecordScope::User);
    auto collective = new RecordFunction("all_reduce", RecordScope::User, true);
    auto late = new RecordFunction("late", RecordScope::User);
    { RecordFunction linear("linear"), tag("float", RecordScope::Dtype), product("mm"); }
    delete user;
    std::thread([=] {
        RecordFunction node("MmBackward", RecordScope::Backward);
        delete collective;
    }).join();
    RecordFunction last("last");
    delete late;
    RecordFunction inside("inside");
}
