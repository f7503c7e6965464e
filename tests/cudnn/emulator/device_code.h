// What CUDA C++ takes for granted, so that g++ can build kernels for the host.
#include <math.h>

#include <type_traits>
#include <utility>

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) alignas(bytes)
#define __shared__ static  // Blocks run one after another.

struct uint3 { unsigned x, y, z; };
struct alignas(8) float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(16) double2 { double x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
inline float2 make_float2(float x, float y) { return {x, y}; }
// cuda_fp16.h and cuda_bf16.h are to use these types, and not to bring in the runtime's.
#define __VECTOR_TYPES_H__
#define __VECTOR_FUNCTIONS_H__

extern uint3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

namespace emulator {

// Runs body(arguments) once for each thread. Returns null, or what went wrong.
const char* run_grid(const unsigned* extents, void (*body)(void**), void** arguments);
int lane();
// Waits for the warp, and returns the bits that the given lane passed.
unsigned long long exchange(unsigned long long bits, int source_lane);

template <class To, class From> To reinterpret(From value) {
    To result{};
    __builtin_memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return result;
}

template <class T> T shuffle(T value, int source_lane) {
    return reinterpret<T>(exchange(reinterpret<unsigned long long>(value), source_lane));
}

template <class... Parameters, size_t... position>
void call(void (*kernel)(Parameters...), void** arguments, std::index_sequence<position...>) {
    kernel(*static_cast<Parameters*>(arguments[position])...);
}

template <class... Parameters> void call(void (*kernel)(Parameters...), void** arguments) {
    call(kernel, arguments, std::index_sequence_for<Parameters...>());
}

// For each parameter: 4 * size + (0 for a value, 1 for a pointer to const, 2 for other pointers).
template <class... Parameters> int describe(void (*)(Parameters...), int* codes) {
    ((*codes++ = 4 * sizeof(Parameters) +
                 std::is_pointer_v<Parameters> *
                     (2 - std::is_const_v<std::remove_pointer_t<Parameters>>)),
     ...);
    return sizeof...(Parameters);
}

}  // namespace emulator

#define EXPORT_KERNEL(name)                                                                    \
    extern "C" const char* emulator_launch_##name(const unsigned* extents, void** arguments) { \
        auto body = [](void** values) { emulator::call(device::name, values); };               \
        return emulator::run_grid(extents, body, arguments);                                   \
    }                                                                                          \
    extern "C" int emulator_describe_##name(int* codes) {                                      \
        return emulator::describe(device::name, codes);                                        \
    }

// Warp functions ignore their mask: every thread of the warp that is still running takes part.
void __syncthreads();
inline void __syncwarp(unsigned = ~0u) { emulator::exchange(0, 0); }
inline void __threadfence() {}

template <class T> T __shfl_sync(unsigned, T value, int source, int width = 32) {
    return emulator::shuffle(value, emulator::lane() / width * width + source % width);
}
template <class T> T __shfl_down_sync(unsigned, T value, unsigned delta, int width = 32) {
    int lane = emulator::lane();
    return emulator::shuffle(value, lane % width + delta < width ? lane + delta : lane);
}
template <class T> T __shfl_xor_sync(unsigned, T value, int bits) {
    return emulator::shuffle(value, emulator::lane() ^ bits);
}

template <class T, class U> T atomicExch(T* at, U value) { return std::exchange(*at, value); }
template <class T, class U> T atomicAdd(T* at, U value) { return atomicExch(at, *at + T(value)); }
template <class T, class U> T atomicOr(T* at, U value) { return atomicExch(at, *at | T(value)); }
template <class T, class U, class V> T atomicCAS(T* at, U expected, V value) {
    return atomicExch(at, *at == T(expected) ? T(value) : *at);
}

// As on the device, these pass over a NaN.
template <class A, class B> auto min(A a, B b) { return b < a || a != a ? +b : +a; }
template <class A, class B> auto max(A a, B b) { return b > a || a != a ? +b : +a; }
template <class T, class U> T atomicMin(T* at, U value) { return atomicExch(at, min(*at, value)); }
template <class T, class U> T atomicMax(T* at, U value) { return atomicExch(at, max(*at, value)); }

template <class T> T __ldg(const T* at) { return *at; }
template <class T> T rsqrt(T x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return rsqrt(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}
inline float __int_as_float(int bits) { return emulator::reinterpret<float>(bits); }
inline int __float_as_int(float x) { return emulator::reinterpret<int>(x); }
inline double __longlong_as_double(long long bits) { return emulator::reinterpret<double>(bits); }
inline long long __double_as_longlong(double x) { return emulator::reinterpret<long long>(x); }
