//! Tests of the public API. Most are data, in `cases/`.

mod cases;
mod compare;
mod lists;
mod merge;
mod outline;
mod properties;
mod samples;
mod secrets;
mod take_back;
mod test_code;
