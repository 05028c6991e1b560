// The rest of the word may belong to other invocations.
    let size = size_of(CODE);
    let shift = 8u * ((u32(at) * size) & 3u);
    let mask = 0xffffffffu >> (32u - 8u * size);
    atomicAnd(&OUTPUT[(u32(at) * size) >> 2u], ~(mask << shift));
    atomicOr(&OUTPUT[(u32(at) * size) >> 2u], (BITS & mask) << shift);
