fn finish(total: f32) -> f32 { return f_relu(total); }
