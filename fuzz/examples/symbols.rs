//! libFuzzer's way into `lonca_fuzz::symbols`.

#![no_main]

use lonca_fuzz::{plant, symbols};

libfuzzer_sys::fuzz_target!(init: plant(symbols::seeds()), |bytes: &[u8]| {
    symbols::run(bytes);
});
