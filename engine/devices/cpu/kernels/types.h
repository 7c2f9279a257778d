/* Converting between float32 and the other storage types, which are rare on this device. */
#pragma once

#include "vector.h"

/* In the order of ITEM_BYTES in graph/core.py. */
enum { FLOAT32, BFLOAT16, FLOAT16, INT32, UINT16, UINT8 };

/* Both touch `count` items from item `start` on. Only 16-bit floats are narrowed to. */
void widen(const void *items, Index type, Index start, Index count, float *to);
void narrow(void *items, Index type, Index start, Index count, const float *from);
