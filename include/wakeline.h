/* Markers for Wakeline. C99 or C++11, with nothing to link. MIT licence.
 *
 * In a program that is not being recorded, each call is a load and a branch. All of them may be
 * called from any thread and from signal handlers, and leave errno alone. Names are copied, so a
 * buffer may be reused at once; they are cut at 32 KiB.
 */
#ifndef WAKELINE_H
#define WAKELINE_H

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#define WAKELINE_NULL_ nullptr
#else
#define WAKELINE_NULL_ NULL
#endif

/* Internal. Members are only ever added, at the end. */
struct wakeline_markers_ {
    size_t size;
    void (*begin)(const char *);
    void (*end)(void);
    void (*mark)(const char *);
    void (*counter)(const char *, double);
    void (*step)(void);
    void (*start)(void);
    void (*stop)(void);
};

/* Internal. Asks through a call that Wakeline hooks and that the kernel would merely refuse.
 * Unlike a weak symbol, this works with every linker, and unlike dlsym it needs no library. */
static inline const struct wakeline_markers_ *wakeline_find_(void) {
    static const struct wakeline_markers_ *known;
    static int asked;
    if (__builtin_expect(!__atomic_load_n(&asked, __ATOMIC_ACQUIRE), 0)) {
        const struct wakeline_markers_ *found = WAKELINE_NULL_;
        int saved = errno;
        (void)fcntl(-1, 0x57414b45, &found);
        errno = saved;
        __atomic_store_n(&known, found, __ATOMIC_RELAXED);
        __atomic_store_n(&asked, 1, __ATOMIC_RELEASE);
    }
    return __atomic_load_n(&known, __ATOMIC_RELAXED);
}

#define WAKELINE_CALL_(call) \
    const struct wakeline_markers_ *wakeline_ = wakeline_find_(); \
    if (wakeline_) wakeline_->call

/* Opens a region on this thread. Regions nest. */
static inline void wakeline_begin(const char *name) { WAKELINE_CALL_(begin(name)); }

/* Closes this thread's innermost region. With none open, it does nothing. */
static inline void wakeline_end(void) { WAKELINE_CALL_(end()); }

/* Marks an instant. */
static inline void wakeline_mark(const char *name) { WAKELINE_CALL_(mark(name)); }

/* Records a value, such as a residual or the length of a queue. */
static inline void wakeline_counter(const char *name, double value) { WAKELINE_CALL_(counter(name, value)); }

/* Marks the boundary between two steps of the main loop. */
static inline void wakeline_step(void) { WAKELINE_CALL_(step()); }

/* Start and stop recording, for the whole job on this host. */
static inline void wakeline_start(void) { WAKELINE_CALL_(start()); }
static inline void wakeline_stop(void) { WAKELINE_CALL_(stop()); }

#undef WAKELINE_CALL_
#undef WAKELINE_NULL_

#ifdef __cplusplus
}

extern "C++" {
namespace wakeline {

/* A region that ends with its scope, however that is left: `wakeline::region solving("solve");` */
class region {
public:
/* An unnamed one would end at once. */
#if __cplusplus >= 202002L
    [[nodiscard]]
#endif
    explicit region(const char *name) noexcept { wakeline_begin(name); }
    ~region() { wakeline_end(); }
    region(const region &) = delete;
    region &operator=(const region &) = delete;
};

}
}
#endif

#endif
