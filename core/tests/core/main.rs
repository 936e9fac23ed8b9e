//! The rules, without a daemon or a store.
#![cfg(test)]

mod children;
mod entries;
mod laws;
mod model;
mod policy;
mod record;
mod values;
