//! libFuzzer's way into `lonca_fuzz::parsers`.

#![no_main]

use lonca_fuzz::{parsers, plant};

libfuzzer_sys::fuzz_target!(init: plant(parsers::seeds()), |bytes: &[u8]| {
    parsers::run(bytes);
});
