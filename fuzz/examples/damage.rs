//! libFuzzer's way into `lonca_fuzz::damage`.

#![no_main]

use lonca_fuzz::{damage, plant};

libfuzzer_sys::fuzz_target!(init: plant(damage::seeds()), |bytes: &[u8]| {
    damage::run(bytes);
});
