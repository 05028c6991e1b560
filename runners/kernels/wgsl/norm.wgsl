// One invocation per row. The op's file supplies `centre`.

struct Params { rows: u32, cols: u32, weight_len: u32, bias_len: u32, eps: f32 }

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> weight: array<f32>;
@group(0) @binding(2) var<storage, read> bias: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;
@group(0) @binding(4) var<uniform> p: Params;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= p.rows {
        return;
    }
    let first = id.x * p.cols;
    let middle = centre(first);
    var squares = 0.0;
    for (var col = 0u; col < p.cols; col++) {
        let deviation = f_sub(x[first + col], middle);
        squares = f_add(squares, f_mul(deviation, deviation));
    }
    let spread = f_sqrt(f_add(f_div(squares, f32(p.cols)), p.eps));
    for (var col = 0u; col < p.cols; col++) {
        var y = f_div(f_sub(x[first + col], middle), spread);
        if p.weight_len > 0u {
            y = f_mul(y, weight[col]);
        }
        if p.bias_len > 0u {
            y = f_add(y, bias[col]);
        }
        out[first + col] = y;
    }
    confirm_loops();
}
