//! Lays the optimised program out so that it starts sooner.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is = |name, value| env::var(name).is_ok_and(|it| it == value);
    // On this target Rust links with lld, which has the second option.
    if is("TARGET", "x86_64-unknown-linux-gnu") && is("PROFILE", "release") {
        // With each segment on a boundary of 2 MiB, in the file as in memory, Linux can map the
        // code in a few large pages and not in hundreds of small steps.
        println!("cargo::rustc-link-arg-bin=lonca=-Wl,-z,max-page-size=0x200000");
        println!("cargo::rustc-link-arg-bin=lonca=-Wl,-z,separate-loadable-segments");
    }
}
