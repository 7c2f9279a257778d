/* Finding an element of a tensor that is crossed in another order than it is stored in. See graph/strides.py. */
#pragma once

#include "vector.h"

typedef struct {
    Index size, stride;
} Run;

/* The innermost run comes first. */
typedef struct {
    Index count;
    const Run *runs;
} Walk;

INLINE Index offset_of(Walk walk, Index element) {
    Index offset = 0;
    for (const Run *run = walk.runs; run < walk.runs + walk.count; element /= run->size, run++)
        offset += element % run->size * run->stride;
    return offset;
}
