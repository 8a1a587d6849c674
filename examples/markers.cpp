// Adds up the words that are numbers. A region ends with its scope, even by an exception.
//
//     c++ -Iinclude examples/markers.cpp -o markers && wakeline run -- ./markers
#include <cstdio>
#include <stdexcept>
#include <string>
#include <wakeline.h>

static double parse(const std::string &word) {
    wakeline::region parsing("parse");
    return std::stod(word);
}

int main() {
    wakeline::region summing("sum");
    double sum = 0;
    for (const char *word : {"1.5", "two", "3"}) {
        wakeline_step();
        try {
            wakeline_counter("sum", sum += parse(word));
        } catch (const std::invalid_argument &) {
            wakeline_mark("not a number");
        }
    }
    std::printf("%g\n", sum);
}
