// The shared dialect on OpenCL 1.2. It needs no extension: 16-bit floats are only loaded and stored.

typedef long Wide;

#define KERNEL __kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define THREAD ((int)get_local_id(0))
#define GROUP ((int)get_group_id(0))
#define GROUPS ((int)get_num_groups(0))
// A tensor is a block and an offset, because overlapping sub-buffers are not defined.
#define IN(name) __global const uchar* name, ulong name##_offset
#define OUT(name) __global uchar* name, ulong name##_offset
#define AT(name) (name + name##_offset)
#define BIND(name, address) __global uchar* name = address; const ulong name##_offset = 0
#define ZEROS(type) (type)(0)

typedef float8 Vector;
#define LANE(vector, k) ((float*)&(vector))[k]

FUNCTION Vector splat(float a) { return (float8)(a); }
FUNCTION Vector if_greater(Vector a, Vector b, Vector yes, Vector no) { return a > b ? yes : no; }
FUNCTION Vector if_equal(Vector a, Vector b, Vector yes, Vector no) { return a == b ? yes : no; }
FUNCTION Vector masked(Vector a, int bits) { return (bits & (int8)(1, 2, 4, 8, 16, 32, 64, 128)) != 0 ? a : splat(0); }

// PoCL's vector forms are wrong for a tiny angle that shares its vector with a huge one.
#define BY_LANE(name, a) (float8)(name(a.s0), name(a.s1), name(a.s2), name(a.s3), name(a.s4), name(a.s5), name(a.s6), name(a.s7))
FUNCTION Vector sine(Vector a) { return BY_LANE(sin, a); }
FUNCTION Vector cosine(Vector a) { return BY_LANE(cos, a); }
FUNCTION Vector arctangent(Vector a) { return BY_LANE(atan, a); }
FUNCTION Vector rounded_down(Vector a) { return floor(a); }

FUNCTION ushort8 to_bfloat(Vector a) {
  uint8 bits = as_uint8(a);
  return convert_ushort8(a != a ? (uint8)(0x7FC0u) : (bits + 0x7FFFu + (bits >> 16 & 1u)) >> 16);
}

FUNCTION Vector load_float32(__global const uchar* p, int i) { return ((__global const float8*)p)[i]; }
FUNCTION Vector load_int32(__global const uchar* p, int i) { return convert_float8(((__global const int8*)p)[i]); }
FUNCTION Vector load_uint16(__global const uchar* p, int i) { return convert_float8(((__global const ushort8*)p)[i]); }
FUNCTION Vector load_float16(__global const uchar* p, int i) { return vloada_half8(i, (__global const half*)p); }
FUNCTION Vector load_bfloat16(__global const uchar* p, int i) {
  return as_float8(convert_uint8(((__global const ushort8*)p)[i]) << 16);
}
FUNCTION void store_float32(__global uchar* p, int i, Vector a) { ((__global float8*)p)[i] = a; }
FUNCTION void store_int32(__global uchar* p, int i, Vector a) { ((__global int8*)p)[i] = convert_int8(a); }
FUNCTION void store_uint16(__global uchar* p, int i, Vector a) { ((__global ushort8*)p)[i] = convert_ushort8(a); }
FUNCTION void store_float16(__global uchar* p, int i, Vector a) { vstorea_half8_rte(a, i, (__global half*)p); }
FUNCTION void store_bfloat16(__global uchar* p, int i, Vector a) { ((__global ushort8*)p)[i] = to_bfloat(a); }

FUNCTION float get_float16(__global const uchar* p, Wide i) { return vload_half(i, (__global const half*)p); }
FUNCTION void put_float16(__global uchar* p, int i, float a) { vstore_half_rte(a, i, (__global half*)p); }
FUNCTION void put_bfloat16(__global uchar* p, int i, float a) { ((__global ushort*)p)[i] = to_bfloat(splat(a)).s0; }
