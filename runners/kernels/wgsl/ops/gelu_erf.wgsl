fn apply(value: f32) -> f32 { return f_gelu_erf(value); }
