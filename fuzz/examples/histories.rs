//! libFuzzer's way into `lonca_fuzz::histories`.

#![no_main]

use lonca_fuzz::{histories, plant};

libfuzzer_sys::fuzz_target!(init: plant(histories::seeds()), |bytes: &[u8]| {
    histories::run(bytes, |_| {});
});
