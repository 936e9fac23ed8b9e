//! libFuzzer's way into `lonca_fuzz::replay`.

#![no_main]

use lonca_fuzz::{plant, replay};

libfuzzer_sys::fuzz_target!(init: plant(replay::seeds()), |bytes: &[u8]| {
    replay::run(bytes);
});
