// The shared dialect on CUDA. It includes no header, so NVRTC alone compiles it, and quickly.

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef long long Wide;

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)
#define FUNCTION __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define BARRIER __syncthreads()
#define THREAD ((int)threadIdx.x)
#define GROUP ((int)blockIdx.x)
#define GROUPS ((int)gridDim.x)
#define IN(name) const uchar* name
#define OUT(name) uchar* name
#define AT(name) name
#define BIND(name, address) uchar* name = address
#define ZEROS(type) type()
#define as_float __uint_as_float
#define mul_hi __umulhi

// What OpenCL's float8 has built in.
struct Vector { float lane[8]; };
#define LANE(vector, k) (vector).lane[k]
#define LANEWISE(formula) { Vector r; EACH(k, 8) r.lane[k] = formula; return r; }
#define OPERATOR(sign) \
  FUNCTION Vector operator sign(Vector a, Vector b) LANEWISE(a.lane[k] sign b.lane[k]) \
  FUNCTION Vector operator sign(Vector a, float b) LANEWISE(a.lane[k] sign b) \
  FUNCTION Vector operator sign(float a, Vector b) LANEWISE(a sign b.lane[k])
#define UNARY(name) FUNCTION Vector name(Vector a) LANEWISE(name##f(a.lane[k]))
OPERATOR(+) OPERATOR(-) OPERATOR(*) OPERATOR(/)
UNARY(fabs) UNARY(sqrt) UNARY(rsqrt) UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(tanh) UNARY(erf)
FUNCTION Vector sine(Vector a) LANEWISE(sinf(a.lane[k]))
FUNCTION Vector cosine(Vector a) LANEWISE(cosf(a.lane[k]))
FUNCTION Vector arctangent(Vector a) LANEWISE(atanf(a.lane[k]))
FUNCTION Vector rounded_down(Vector a) LANEWISE(floorf(a.lane[k]))
FUNCTION Vector pow(Vector a, Vector b) LANEWISE(powf(a.lane[k], b.lane[k]))
FUNCTION void operator+=(Vector& a, Vector b) { a = a + b; }

FUNCTION Vector splat(float a) LANEWISE(a)
FUNCTION Vector if_greater(Vector a, Vector b, Vector yes, Vector no) LANEWISE(a.lane[k] > b.lane[k] ? yes.lane[k] : no.lane[k])
FUNCTION Vector if_equal(Vector a, Vector b, Vector yes, Vector no) LANEWISE(a.lane[k] == b.lane[k] ? yes.lane[k] : no.lane[k])
FUNCTION Vector masked(Vector a, int bits) LANEWISE(bits >> k & 1 ? a.lane[k] : 0.0f)

FUNCTION float from_half(ushort bits) { float a; asm("cvt.f32.f16 %0, %1;" : "=f"(a) : "h"(bits)); return a; }
FUNCTION uint to_half(float a) { ushort bits; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(a)); return bits; }
FUNCTION uint to_bfloat(float a) {
  uint bits = __float_as_uint(a);
  return a != a ? 0x7FC0u : (bits + 0x7FFFu + (bits >> 16 & 1)) >> 16;
}

// Two 16-bit elements in a word, the first in its low half.
FUNCTION float low_bfloat16(uint word) { return as_float(word << 16); }
FUNCTION float high_bfloat16(uint word) { return as_float(word & 0xFFFF0000u); }
FUNCTION uint pair_bfloat16(float low, float high) {
#if __CUDA_ARCH__ >= 800
  uint word;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
#else
  return to_bfloat(low) | to_bfloat(high) << 16;
#endif
}
FUNCTION float low_float16(uint word) { return from_half((ushort)word); }
FUNCTION float high_float16(uint word) { return from_half((ushort)(word >> 16)); }
FUNCTION uint pair_float16(float low, float high) { return to_half(low) | to_half(high) << 16; }
FUNCTION float low_uint16(uint word) { return (float)(word & 0xFFFFu); }
FUNCTION float high_uint16(uint word) { return (float)(word >> 16); }
FUNCTION uint pair_uint16(float low, float high) { return (uint)low | (uint)high << 16; }

#define NARROW_TYPE(type) \
  FUNCTION Vector load_##type(const uchar* p, int i) { \
    uint4 w = ((const uint4*)p)[i]; \
    return {{low_##type(w.x), high_##type(w.x), low_##type(w.y), high_##type(w.y), \
             low_##type(w.z), high_##type(w.z), low_##type(w.w), high_##type(w.w)}}; \
  } \
  FUNCTION void store_##type(uchar* p, int i, Vector a) { \
    ((uint4*)p)[i] = make_uint4(pair_##type(a.lane[0], a.lane[1]), pair_##type(a.lane[2], a.lane[3]), \
                                pair_##type(a.lane[4], a.lane[5]), pair_##type(a.lane[6], a.lane[7])); \
  }
NARROW_TYPE(bfloat16) NARROW_TYPE(float16) NARROW_TYPE(uint16)

#define WIDE_TYPE(type, element) \
  FUNCTION Vector load_##type(const uchar* p, int i) { \
    element##4 a = ((const element##4*)p)[2 * i], b = ((const element##4*)p)[2 * i + 1]; \
    return {{(float)a.x, (float)a.y, (float)a.z, (float)a.w, (float)b.x, (float)b.y, (float)b.z, (float)b.w}}; \
  } \
  FUNCTION void store_##type(uchar* p, int i, Vector a) { \
    ((element##4*)p)[2 * i] = make_##element##4(a.lane[0], a.lane[1], a.lane[2], a.lane[3]); \
    ((element##4*)p)[2 * i + 1] = make_##element##4(a.lane[4], a.lane[5], a.lane[6], a.lane[7]); \
  }
WIDE_TYPE(float32, float) WIDE_TYPE(int32, int)

FUNCTION float get_float16(const uchar* p, Wide i) { return from_half(((const ushort*)p)[i]); }
FUNCTION void put_float16(uchar* p, int i, float a) { ((ushort*)p)[i] = to_half(a); }
FUNCTION void put_bfloat16(uchar* p, int i, float a) { ((ushort*)p)[i] = to_bfloat(a); }
