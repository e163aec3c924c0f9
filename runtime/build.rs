//! Tells dependents where this crate lies: the command embeds its sources, to build firmware where
//! there is no checkout.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=root={}", std::env::var("CARGO_MANIFEST_DIR").unwrap_or_default());
}
