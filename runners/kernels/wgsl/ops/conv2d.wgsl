// One invocation per output: over channel, kernel row and kernel column, then the bias.

struct Params {
    count: u32,
    channels: u32,
    height: u32,
    width: u32,
    out_channels: u32,
    out_height: u32,
    out_width: u32,
    kernel_height: u32,
    kernel_width: u32,
    stride: u32,
    padding: u32,
    bias_len: u32,
}

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> weight: array<f32>;
@group(0) @binding(2) var<storage, read> bias: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;
@group(0) @binding(4) var<uniform> p: Params;

fn pixel(plane: u32, row: u32, col: u32) -> f32 {
    if row >= p.height || col >= p.width {
        return 0.0;
    }
    return x[(plane * p.height + row) * p.width + col];
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= p.count {
        return;
    }
    let plane = id.x / (p.out_height * p.out_width);
    let out_channel = plane % p.out_channels;
    let first_plane = plane / p.out_channels * p.channels;
    // Above or left of the image wraps around, and so is past its end too.
    let top = id.x / p.out_width % p.out_height * p.stride - p.padding;
    let left = id.x % p.out_width * p.stride - p.padding;
    var tap = out_channel * p.channels * p.kernel_height * p.kernel_width;
    var total = 0.0;
    for (var channel = 0u; channel < p.channels; channel++) {
        for (var down = 0u; down < p.kernel_height; down++) {
            for (var across = 0u; across < p.kernel_width; across++) {
                let value = pixel(first_plane + channel, top + down, left + across);
                total = f_add(total, f_mul(value, weight[tap]));
                tap++;
            }
        }
    }
    if p.bias_len > 0u {
        total = f_add(total, bias[out_channel]);
    }
    out[id.x] = total;
    confirm_loops();
}
