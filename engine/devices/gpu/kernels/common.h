// What every kernel may use. A Vector is 8 neighbouring channels as float32, whatever their storage type, and a
// tensor is rows of `columns` vectors. Kernels write zeros to the lanes past the last channel, and count on them.

#define ITEM (GROUP * THREADS + THREAD)
#define JOIN_NOW(a, b) a##b
#define JOIN(a, b) JOIN_NOW(a, b)

// Each tensor parameter comes with macros NAME_type and NAME_given. An absent one reads as zeros.
#define HAS(name) name##_given
#define LOAD(name, i) JOIN(load_, name##_type)(AT(name), i)
#define STORE(name, i, vector) JOIN(store_, name##_type)(AT(name), i, vector)
#define GET(name, i) JOIN(get_, name##_type)(AT(name), i)
#define PUT(name, i, number) JOIN(put_, name##_type)(AT(name), i, number)
#define AS(type, name) ((GLOBAL type*)AT(name))

// A table of jobs names a tensor by its offset, with the lowest bit choosing one of two blocks.
#define ADDRESS(entry) (((entry) & 1 ? AT(block1) : AT(block0)) + ((entry) & ~(Wide)1))

FUNCTION Vector load_none(GLOBAL const uchar* p, int i) { return splat(0); }
FUNCTION void store_none(GLOBAL uchar* p, int i, Vector a) {}
FUNCTION float get_float32(GLOBAL const uchar* p, Wide i) { return ((GLOBAL const float*)p)[i]; }
FUNCTION float get_int32(GLOBAL const uchar* p, Wide i) { return (float)((GLOBAL const int*)p)[i]; }
FUNCTION float get_uint8(GLOBAL const uchar* p, Wide i) { return (float)p[i]; }
FUNCTION float get_bfloat16(GLOBAL const uchar* p, Wide i) { return as_float((uint)((GLOBAL const ushort*)p)[i] << 16); }
FUNCTION void put_float32(GLOBAL uchar* p, int i, float a) { ((GLOBAL float*)p)[i] = a; }

// The bits of the first `count` lanes, for any count.
FUNCTION int first_lanes(int count) { return (1 << max(0, min(count, 8))) - 1; }
FUNCTION Vector maximum(Vector a, Vector b) { return if_greater(b, a, b, a); }
FUNCTION Vector minimum(Vector a, Vector b) { return if_greater(a, b, b, a); }
