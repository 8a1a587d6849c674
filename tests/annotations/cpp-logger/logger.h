// DFTracer's C++ header names these, and its wheel lacks the header that has them.
#include <cstdint>
#include <cstring>

namespace cpplogger {
enum LoggerType { CPP_LOGGER_ERROR, CPP_LOGGER_WARN, CPP_LOGGER_INFO, CPP_LOGGER_DEBUG };
}
