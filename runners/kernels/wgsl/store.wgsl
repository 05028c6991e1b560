let bits = to_bits(value);
    if STORAGE == FLOAT32 {
        atomicStore(&OUTPUT[at], bits);
        return;
    }
    // The other half of the word belongs to another invocation, so each half is changed atomically.
    let narrow = select(narrow_f16(bits), narrow_bf16(bits), STORAGE == BFLOAT16);
    let shift = 16u * u32(at & 1);
    atomicAnd(&OUTPUT[at >> 1u], ~(0xffffu << shift));
    atomicOr(&OUTPUT[at >> 1u], narrow << shift);
