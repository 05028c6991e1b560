// One invocation per row: its peak, its shifted exponentials, then their shares.

struct Params { rows: u32, cols: u32, mask_len: u32 }

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> mask: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<uniform> p: Params;

fn logit(at: u32) -> f32 {
    if p.mask_len == 0u {
        return x[at];
    }
    return f_add(x[at], mask[at % p.mask_len]);
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= p.rows {
        return;
    }
    let first = id.x * p.cols;
    let end = first + p.cols;
    var peak = logit(first);
    for (var at = first + 1u; at < end; at++) {
        peak = f_max(peak, logit(at));
    }
    var total = 0.0;
    for (var at = first; at < end; at++) {
        let weight = f_exp(f_sub(logit(at), peak));
        out[at] = weight;
        total = f_add(total, weight);
    }
    for (var at = first; at < end; at++) {
        out[at] = f_div(out[at], total);
    }
    confirm_loops();
}
