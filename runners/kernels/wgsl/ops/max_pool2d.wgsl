// One invocation per output, over the part of its window that lies inside the image.

struct Params {
    count: u32,
    height: u32,
    width: u32,
    out_height: u32,
    out_width: u32,
    size: u32,
    stride: u32,
    padding: u32,
}

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<uniform> p: Params;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= p.count {
        return;
    }
    let plane = id.x / (p.out_height * p.out_width);
    let corner = vec2(id.x / p.out_width % p.out_height, id.x % p.out_width) * p.stride;
    let first = max(corner, vec2(p.padding)) - p.padding;
    let end = min(corner + p.size - p.padding, vec2(p.height, p.width));
    var best = x[(plane * p.height + first[0]) * p.width + first[1]];
    for (var row = first[0]; row < end[0]; row++) {
        for (var col = first[1]; col < end[1]; col++) {
            best = f_max(best, x[(plane * p.height + row) * p.width + col]);
        }
    }
    out[id.x] = best;
    confirm_loops();
}
