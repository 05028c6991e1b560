fn start(first: f32) -> f32 { return first; }
fn combine(total: f32, next: f32) -> f32 { return f_max(total, next); }
fn finish(total: f32) -> f32 { return total; }
