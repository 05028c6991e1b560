fn apply(left: f32, right: f32) -> f32 { return f_add(left, right); }
