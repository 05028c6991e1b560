//! `sqlx::migrate!` embeds the migrations, and cargo does not otherwise notice a new one.

fn main() {
    println!("cargo::rerun-if-changed=migrations");
}
