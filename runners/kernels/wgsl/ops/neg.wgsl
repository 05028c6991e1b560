fn apply(value: f32) -> f32 { return f_neg(value); }
