/* A stand-in for NVIDIA's driver, which the real cuda-bindings and pycuda load as libcuda.so.1.
 *
 * Work is queued on a stream and happens only at a synchronise, so a missing wait gives stale bytes. A call that would
 * fail or misbehave on a real GPU returns an error and is counted in `misuse`. Device memory is host memory.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { INVALID_VALUE = 1, NO_DEVICE = 100, NOT_SUPPORTED = 801, CAPTURE_INVALIDATED = 901, MOST = 256 };
typedef struct { void (*call)(void *); void *to; const void *from; size_t size; } Work;
typedef struct { Work works[MOST]; int count, capturing; } Queue; /* a stream or a graph */
typedef struct { char *start; size_t size; int pinned; } Block;

/* Settings and counts, which the tests reach through ctypes. */
volatile int alive = 1, version = 13000, sm = 86, hang, capturable = 1;
_Atomic int misuse, retained, held, allocations, copies, launches, waits;

static int context;
static __thread int depth, capturing;
static Block blocks[MOST];
static pthread_mutex_t blocks_lock = PTHREAD_MUTEX_INITIALIZER;

#define REQUIRE(condition) \
    if (!(condition)) return fprintf(stderr, "stand-in driver: %s needs %s\n", __func__, #condition), misuse++, INVALID_VALUE

__attribute__((constructor)) static void read_settings(void) {
    if (getenv("STAND_IN_CUDA")) version = atoi(getenv("STAND_IN_CUDA"));
}
int context_depth(void) { return depth; }
int unsupported(void) { return NOT_SUPPORTED; }

int cuGetProcAddress_v2(const char *name, void **function, int wanted, unsigned long flags, int *status) {
    char versioned[128];
    void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    snprintf(versioned, sizeof versioned, "%s_v2", name);
    *function = dlsym(self, versioned) ?: dlsym(self, name);
    if (status) *status = !*function;
    return 0;
}
int cuGetErrorString(int code, const char **text) { return *text = "an error of the stand-in driver", 0; }
int cuInit(unsigned flags) { return alive ? 0 : NO_DEVICE; }
int cuDriverGetVersion(int *out) { return *out = version, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char *name, int size, int device) { return strncpy(name, "Stand-in GPU", size), 0; }
int cuDeviceGetAttribute(int *out, int attribute, int device) { return *out = attribute == 75 ? sm / 10 : sm % 10, 0; }
int cuDeviceComputeCapability(int *major, int *minor, int device) { return *major = sm / 10, *minor = sm % 10, 0; }

int cuDevicePrimaryCtxRetain(void **out, int device) { return retained++, *out = &context, 0; }
int cuDevicePrimaryCtxRelease_v2(int device) { return retained--, 0; }
int cuCtxPushCurrent_v2(void *pushed) { REQUIRE(pushed == &context && retained > 0); return depth++, 0; }
int cuCtxPopCurrent_v2(void **out) { REQUIRE(depth > 0); if (out) *out = &context; return depth--, 0; }

static int allocate(void **out, size_t size, int pinned) {
    REQUIRE(depth > 0 && !capturing);
    Block *block = blocks;
    pthread_mutex_lock(&blocks_lock);
    while (block->start) block++;
    *block = (Block){memset(malloc(size), 0xAB, size), size, pinned};
    pthread_mutex_unlock(&blocks_lock);
    return held++, allocations++, *out = block->start, 0;
}
static Block *find(const void *start, size_t size, int pinned) {
    for (Block *block = blocks; block < blocks + MOST; block++)
        if (block->start == start && block->size >= size && block->pinned == pinned) return block;
    return NULL;
}
static int release(void *start, int pinned) {
    REQUIRE(depth > 0 && find(start, 0, pinned));
    find(start, 0, pinned)->start = NULL;
    return free(start), held--, 0;
}
int cuMemAlloc_v2(void **out, size_t size) { return allocate(out, size, 0); }
int cuMemHostAlloc(void **out, size_t size, unsigned flags) { return allocate(out, size, 1); }
int cuMemFree_v2(void *start) { return release(start, 0); }
int cuMemFreeHost(void *start) { return release(start, 1); }

static int new_queue(Queue **out, const Queue *like) {
    REQUIRE(depth > 0);
    *out = calloc(1, sizeof(Queue));
    if (like) **out = *like;
    return held++, 0;
}
static int free_queue(Queue *queue) { REQUIRE(depth > 0 && queue); return free(queue), held--, 0; }
static int add(Queue *stream, Work work) {
    REQUIRE(depth > 0 && stream && stream->count < MOST);
    return stream->works[stream->count++] = work, 0;
}
/* A blocking stream would wait for every other user of the default stream. */
int cuStreamCreate(Queue **out, unsigned non_blocking) { REQUIRE(non_blocking); return new_queue(out, NULL); }
int cuStreamDestroy_v2(Queue *stream) { REQUIRE(!stream->count); return free_queue(stream); }
int cuLaunchHostFunc(Queue *stream, void (*call)(void *), void *data) { return add(stream, (Work){call, data}); }
int cuMemcpyHtoDAsync_v2(void *device, const void *host, size_t size, Queue *stream) {
    REQUIRE(find(device, size, 0) && find(host, size, 1));
    return copies++, add(stream, (Work){NULL, device, host, size});
}
int cuMemcpyDtoHAsync_v2(void *host, const void *device, size_t size, Queue *stream) {
    REQUIRE(find(device, size, 0) && find(host, size, 1));
    return copies++, add(stream, (Work){NULL, host, device, size});
}
int cuStreamSynchronize(Queue *stream) {
    REQUIRE(depth > 0 && !stream->capturing);
    while (hang) usleep(1000);
    for (Work *work = stream->works; work < stream->works + stream->count; work++)
        work->call ? work->call(work->to) : (void)memcpy(work->to, work->from, work->size);
    return stream->count = 0, waits++, 0;
}

int cuStreamIsCapturing(Queue *stream, int *out) { return *out = stream->capturing, 0; }
int cuStreamBeginCapture_v2(Queue *stream, int mode) {
    REQUIRE(depth > 0 && !stream->count && mode == 1); /* thread-local; a global capture breaks other threads' calls */
    return stream->capturing = capturing = 1, 0;
}
int cuStreamEndCapture(Queue *stream, Queue **graph) {
    stream->capturing = capturing = 0;
    int code = capturable ? new_queue(graph, stream) : CAPTURE_INVALIDATED;
    return stream->count = 0, code;
}
int cuGraphInstantiateWithFlags(Queue **out, Queue *graph, unsigned long flags) { return new_queue(out, graph); }
int cuGraphDestroy(Queue *graph) { return free_queue(graph); }
int cuGraphExecDestroy(Queue *graph) { return free_queue(graph); }
int cuGraphLaunch(Queue *graph, Queue *stream) {
    for (int index = 0; index < graph->count; index++) REQUIRE(!add(stream, graph->works[index]));
    return launches++, 0;
}
