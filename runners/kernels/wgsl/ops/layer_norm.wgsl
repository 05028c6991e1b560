fn centre(first: u32) -> f32 {
    var total = 0.0;
    for (var col = 0u; col < p.cols; col++) {
        total = f_add(total, x[first + col]);
    }
    return f_div(total, f32(p.cols));
}
