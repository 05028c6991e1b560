fn start(first: f32) -> f32 { return f_add(0.0, first); }
fn combine(total: f32, next: f32) -> f32 { return f_add(total, next); }
fn finish(total: f32) -> f32 { return total; }
