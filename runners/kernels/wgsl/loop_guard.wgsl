// Some drivers silently leave every loop once a shader has run 65,535 iterations in all. A kernel
// with loops ends on one more, whose length the compiler cannot know, and raises a flag if that
// one was cut. The host then reports a fault of the device instead of judging the output.

struct LoopGuard { turns: u32, cut: atomic<u32> }

@group(1) @binding(0) var<storage, read_write> loop_guard: LoopGuard;

fn confirm_loops() {
    let turns = loop_guard.turns;
    var taken = 0u;
    while taken < turns {
        taken++;
    }
    if taken != turns {
        atomicStore(&loop_guard.cut, 1u);
    }
}
